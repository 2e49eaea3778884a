"""A torch module to an ONNX graph."""

import io
import logging
import warnings
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn


class _Fed(nn.Module):
    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, feed: dict[str, Tensor]) -> Any:
        return self.inner(**feed)


def _reorder_gelus(graph: onnx.GraphProto) -> None:
    """torch writes x * (half * (erf + 1)). ONNX Runtime fuses only (x * (erf + 1)) * half."""
    makers = {node.output[0]: node for node in graph.node}

    def maker(node: onnx.NodeProto | None, place: int, operator: str) -> onnx.NodeProto | None:
        found = makers.get(node.input[place]) if node else None
        return found if found and found.op_type == operator else None

    for product in (node for node in graph.node if node.op_type == "Mul"):
        halving = maker(product, 1, "Mul")
        if halving and maker(maker(halving, 1, "Add"), 0, "Erf"):
            product.input[0], halving.input[0] = halving.input[0], product.input[0]


def trace(
    module: nn.Module,
    inputs: dict[str, Tensor],
    axes: dict[int, str],
    outputs: Sequence[str],
    tables: dict[str, Tensor] | None = None,
) -> onnx.ModelProto:
    """`axes` names the dimensions that may vary, the same in every input.

    `tables` are fed like inputs, so that nothing is folded into them, and then become constants.
    They can be replaced later, by ones of any length.
    """
    tables, varying = tables or {}, torch.export.Dim.DYNAMIC
    shapes: Any = {name: dict.fromkeys(axes, varying) for name in inputs}
    shapes |= {name: {0: torch.export.Dim.AUTO} for name in tables}
    chatter = io.StringIO()
    logging.disable(logging.WARNING)
    try:
        with (
            warnings.catch_warnings(),
            redirect_stdout(chatter),
            redirect_stderr(chatter),
            torch.no_grad(),
        ):
            warnings.simplefilter("ignore")
            program = torch.onnx.export(
                _Fed(module).eval(),
                (),
                kwargs={"feed": inputs | tables},
                input_names=[*inputs, *tables],
                output_names=list(outputs),
                dynamic_shapes=(shapes,),
                opset_version=18,
            )
    finally:
        logging.disable(logging.NOTSET)
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    _reorder_gelus(graph)
    del graph.input[len(inputs) :]
    graph.initializer.extend(
        numpy_helper.from_array(values.numpy(), name) for name, values in tables.items()
    )
    found = graph.input[0].type.tensor_type.shape.dim
    names = {found[axis].dim_param: name for axis, name in axes.items()}
    for value in (*graph.input, *graph.output, *graph.value_info):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in names:
                dim.dim_param = names[dim.dim_param]
    # The exporter's notes hold stack traces, with the paths of the machine that ran it.
    noted: list[Any] = [model, graph, *graph.node, *graph.initializer]
    for item in (*noted, *graph.input, *graph.output, *graph.value_info):
        del item.metadata_props[:]
    return model

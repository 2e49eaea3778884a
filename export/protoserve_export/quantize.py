"""Int8 matrix products and embeddings for encoders.

ONNX Runtime's dynamic quantisation takes one scale from the whole batch, so a text's answer would
depend on its neighbours. Here every token gets a scale of its own.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from protoserve_export.writing import TABLE

_WEIGHT_LEVELS = 63  # with more, x86 processors without VNNI overflow their 16-bit sums


def quantize(model: onnx.ModelProto, hidden: int) -> int:
    """Rewrite the encoder's per-token products in place, and return how many there were."""
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in graph.value_info}
    constants = {
        "int8/axis": np.array([-1]),
        "int8/levels": np.array(127, np.float32),
        "int8/tiny": np.array(1e-12, np.float32),
        "int8/one": np.array(1, np.float32),
        "int8/zero": np.array(128, np.uint8),
    }
    nodes, scaled, count = [], set(), 0

    def add(op: str, inputs: list[str], output: str, **attributes: int) -> str:
        nodes.append(helper.make_node(op, inputs, [output], name=f"{output}/node", **attributes))  # type: ignore[arg-type]
        return output

    def look_up_in_int8(node: onnx.NodeProto) -> None:
        """Each row of the table has a scale of its own."""
        (name, rows), out = node.input, node.output[0]
        table = numpy_helper.to_array(weights[name])
        steps = np.abs(table).max(axis=1, keepdims=True).clip(min=1e-12) / 127
        constants[f"{name}/int8"] = (table / steps).round().astype(np.int8)
        constants[f"{name}/step"] = steps.astype(np.float32)
        whole = add("Gather", [f"{name}/int8", rows], f"{out}/int8 row")
        real = add("Cast", [whole], f"{out}/float", to=TensorProto.FLOAT)
        add("Mul", [real, add("Gather", [f"{name}/step", rows], f"{out}/row step")], out)

    for node in graph.node:
        if node.op_type == "Gather" and node.input[0].endswith("_embeddings.weight"):
            look_up_in_int8(node)
            continue
        weight = weights.get(node.input[1]) if node.op_type == "MatMul" else None
        if (
            weight is None
            or len(weight.dims) != 2
            or min(weight.dims) < hidden
            or ranks.get(node.input[0]) != 3
        ):
            nodes.append(node)
            continue
        source, out, matrix = node.input[0], node.output[0], numpy_helper.to_array(weight)
        if source not in scaled:
            scaled.add(source)
            peak = add(
                "ReduceMax", [add("Abs", [source], f"{source}/abs"), "int8/axis"], f"{source}/peak"
            )
            step = add(
                "Div",
                [add("Add", [peak, "int8/tiny"], f"{source}/safe"), "int8/levels"],
                f"{source}/step",
            )
            add(
                "QuantizeLinear",
                [add("Div", [source, step], f"{source}/scaled"), "int8/one", "int8/zero"],
                f"{source}/int8",
            )
        steps = np.abs(matrix).max(axis=0).clip(min=1e-12) / _WEIGHT_LEVELS
        constants[f"{weight.name}/int8"] = (matrix / steps).round().astype(np.int8)
        constants[f"{weight.name}/step"] = steps.astype(np.float32)
        total = add(
            "MatMulInteger", [f"{source}/int8", f"{weight.name}/int8", "int8/zero"], f"{out}/int32"
        )
        real = add("Cast", [total], f"{out}/float", to=TensorProto.FLOAT)
        add(
            "Mul",
            [add("Mul", [real, f"{weight.name}/step"], f"{out}/columns"), f"{source}/step"],
            out,
        )
        count += 1
    needed = {name for node in nodes for name in node.input} | {
        value.name for value in graph.output
    }
    for index in reversed(range(len(graph.initializer))):
        name = graph.initializer[index].name
        if name not in needed and not name.startswith(TABLE):  # `edit` reads every table
            del graph.initializer[index]
    graph.initializer.extend(
        numpy_helper.from_array(value, name) for name, value in constants.items()
    )
    rewritten = [onnx.NodeProto.FromString(node.SerializeToString()) for node in nodes]
    del graph.node[:]
    graph.node.extend(rewritten)
    return count

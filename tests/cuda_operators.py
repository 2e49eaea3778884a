"""Which operators ONNX Runtime can run on a GPU."""

import onnx
from support import ROOT


def assert_cuda_implements(path):
    lines = (ROOT / "tests/export/cuda_kernels.txt").read_text().splitlines()
    groups = [line.split(":") for line in lines if line[0] != "#"]
    implemented = {
        (op, kind) for kinds, ops in groups for op in ops.split() for kind in kinds.split()
    }
    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    graph = model.graph
    kinds = {
        v.name: v.type.tensor_type.elem_type
        for v in (*graph.input, *graph.value_info, *graph.output)
    }
    kinds |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    used = {
        (node.op_type, onnx.TensorProto.DataType.Name(kinds[node.input[node.op_type == "Where"]]))
        for node in graph.node
        if node.op_type != "Constant"
    }
    assert model.opset_import[0].version == 18
    assert not used - implemented, used - implemented

"""Which arithmetic a graph needs of a GPU. It is read from the graph, without the onnx package."""

from typing import Any

# Fields of ONNX's messages, and its code for float16.
_GRAPH, _NODE, _CONSTANT = 7, 1, 5
_NODE_INPUT, _NODE_OPERATOR, _CONSTANT_TYPE, _CONSTANT_NAME = 1, 4, 2, 8
_FLOAT16 = 10


def _fields(message: bytes) -> dict[int, list[Any]]:
    from google.protobuf.empty_pb2 import Empty
    from google.protobuf.unknown_fields import UnknownFieldSet

    found: dict[int, list[Any]] = {}
    for field in UnknownFieldSet(Empty.FromString(message)):
        found.setdefault(field.field_number, []).append(field.data)
    return found


def has_half_convolutions(model: bytes) -> bool:
    """Only those need TF32 switched on, without which cuDNN gives them no tensor cores."""
    graph = _fields(_fields(model)[_GRAPH][0])
    nodes = map(_fields, graph[_NODE])
    convolutions = (node for node in nodes if node[_NODE_OPERATOR] == [b"Conv"])
    operands = {name for node in convolutions for name in node[_NODE_INPUT]}
    constants = map(_fields, graph.get(_CONSTANT, []) if operands else [])
    return any(
        one[_CONSTANT_TYPE] == [_FLOAT16] and one[_CONSTANT_NAME][0] in operands
        for one in constants
    )

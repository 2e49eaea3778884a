"""A model's weights in its bundle, for `train --from`. Those in the graph are not kept twice."""

import hashlib
import json
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from protoserve._core.arrays import Array
from protoserve.bundle.opening import GRAPH, WEIGHTS
from protoserve_training.models.evidence import Classifier


def _key(values: Array) -> tuple[tuple[int, ...], bytes]:
    return values.shape, hashlib.sha256(np.ascontiguousarray(values).tobytes()).digest()


def weights_beside(model: Classifier, graph: onnx.ModelProto) -> bytes:
    """What the graph lacks, and for the rest, which of its constants it is and if transposed."""
    held = {_key(numpy_helper.to_array(one)): one.name for one in graph.graph.initializer}
    places, rest = {}, {}
    for name, tensor in model.state_dict().items():
        if name in model.tables:
            continue
        values = tensor.numpy()
        turns = [(held.get(_key(values.T if turn else values)), turn) for turn in (False, True)]
        if found := [place for place in turns if place[0]]:
            places[name] = found[0]
        else:
            rest[name] = tensor.clone()
    return save(rest, {"in_graph": json.dumps(places)})


def bundled_weights(folder: Path) -> dict[str, Tensor]:
    with safe_open(folder / WEIGHTS, "pt") as file:
        weights = {name: file.get_tensor(name) for name in list(file.keys())}
        places = json.loads((file.metadata() or {}).get("in_graph", "{}"))
    held = {one.name: one for one in onnx.load(folder / GRAPH).graph.initializer}
    for name, (constant, turned) in places.items():
        # Where `edit` has shifted the bias, it has renamed the constant that was an output.
        renamed = (one for name, one in held.items() if name.startswith(f"{constant}_before_"))
        values = numpy_helper.to_array(held.get(constant) or next(renamed))
        weights[name] = torch.tensor(values.T if turned else values)
    return weights

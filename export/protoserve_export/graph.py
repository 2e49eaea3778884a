"""A classifier as the ONNX graph that the bundle format describes."""

import copy

import onnx
import torch
from torch import Tensor, nn

from protoserve.kinds import Elements
from protoserve_export.tracing import trace
from protoserve_training.models.evidence import Classifier
from protoserve_training.models.gaprotonet import GAProtoNet
from protoserve_training.models.sesm import Sesm

_HALVED = ("encoder", "embedding", "surroundings", "part_encoder")


class _Half(nn.Module):
    """A module that computes in float16, between float32 neighbours."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner.half()

    def forward(self, *inputs: Tensor | None) -> Tensor:
        halved = [x.half() if x is not None and x.is_floating_point() else x for x in inputs]
        output: Tensor = self.inner(*halved)
        return output.float()


class Explaining(nn.Module):
    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model = model
        self.names = ["logits", "contributions", "weights", "bias"]
        if isinstance(model, Sesm | GAProtoNet):
            self.names += ["similarities", "prototypes"]
        if isinstance(model, Sesm):
            self.names += ["masks"]

    def forward(self, **feed: Tensor) -> tuple[Tensor, ...]:
        model = self.model
        evidence = model(**model.features(feed))
        outputs = [
            model.logits(evidence),
            evidence.contributions,
            evidence.weights,
            model.bias.clone(),
        ]
        if "similarities" in self.names:
            outputs += [model.similarities(evidence), model.prototypes.clone()]
        if "masks" in self.names:
            outputs += [evidence.margins > 0]
        return tuple(outputs)


def build_graph(model: Classifier, samples: Elements, half: bool) -> onnx.ModelProto:
    """With `half`, the encoders run in float16. Thresholds, weights and the sum stay in float32."""
    if half:
        model = copy.deepcopy(model)
        for name in _HALVED:
            if (module := getattr(model, name, None)) is not None:
                setattr(model, name, _Half(module))
    # Rows of unlike lengths, so that no padding branch is traced away.
    order = samples.lengths.argsort()
    feed = {
        name: torch.from_numpy(x) for name, x in samples.take(order[[0, -1, -1]]).feed().items()
    }
    axes = {0: "batch"}
    if "segments" in feed and feed["segments"].shape[1] > 1:
        axes[1] = "elements"
    explaining = Explaining(model)
    return trace(explaining, feed, axes, explaining.names)

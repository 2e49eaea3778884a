"""Black-box twins: the same encoder under a plain head, with one piece of evidence for it all."""

from typing import Any

from torch import Tensor, nn

from protoserve.kinds import Spec
from protoserve_training.kinds import kind_of
from protoserve_training.models.encoder import TextEncoder
from protoserve_training.models.evidence import Classifier, Evidence
from protoserve_training.models.parts import PartEncoder
from protoserve_training.recipe import Encoder, GAProtoNet, Sesm


class Twin(Classifier):
    def __init__(self, width: int, hidden: int, classes: int) -> None:
        super().__init__(1, hidden, classes)
        self.hidden = nn.Sequential(nn.Linear(width, hidden), nn.ReLU())

    def decide(self, encoded: Tensor) -> Evidence:
        """`encoded` is (batch, 1, width)."""
        contributions = self.hidden(encoded) @ self.classifier[0]
        ones = encoded.new_ones(encoded.shape[0], 1, 1)
        return Evidence(contributions, ones[..., 0], encoded, ones, ones)


class SesmTwin(Twin):
    def __init__(
        self, settings: Sesm, spec: Spec, classes: int, table: tuple[int, int] | None
    ) -> None:
        super().__init__(settings.width, settings.heads * settings.width, classes)
        kind = kind_of(spec.kind)
        self.features = kind.features(spec)
        self.embedding = kind.embedding(spec, settings.width, table)
        self.part_encoder = PartEncoder(settings, 1, pairs=len(spec.text_names) == 2)

    def forward(self, elements: Tensor, segments: Tensor | None = None) -> Evidence:
        vectors = self.embedding(elements)
        everything = vectors.new_ones(vectors.shape[:2]) if segments is None else segments > 0
        masks = everything.to(vectors.dtype)[:, None]
        return self.decide(self.part_encoder(vectors, masks, segments))


class EncoderTwin(Twin):
    def __init__(self, settings: Encoder, classes: int, config: dict[str, Any]) -> None:
        encoder = TextEncoder(settings, config)
        hidden = settings.heads * settings.width if isinstance(settings, GAProtoNet) else 256
        super().__init__(encoder.width, hidden, classes)
        self.encoder = encoder

    def forward(self, elements: Tensor, segments: Tensor) -> Evidence:
        return self.decide(self.encoder(elements, segments)[:, None])

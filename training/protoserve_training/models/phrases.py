"""The phrase model: SESM's parts, with GAProtoNet's edges to real training examples.

It reads one phrase at a time, so no phrase can change another's evidence. A phrase's contribution
is made of nothing but the votes of its nearest prototypes, each for its own class.
"""

from typing import Any

import torch
from torch import Tensor

from protoserve_training.models.encoder import TextEncoder
from protoserve_training.models.evidence import Classifier, Evidence, unit
from protoserve_training.recipe import Phrases as Settings


class Phrases(Classifier):
    """`classifier` says how a phrase leans. That only places it among the prototypes."""

    kin: Tensor
    strengths: Tensor
    tables = ("prototypes", "kin", "strengths")

    def __init__(
        self, settings: Settings, classes: int, config: dict[str, Any], prototypes: int
    ) -> None:
        encoder = TextEncoder(settings, config)
        super().__init__(1, encoder.width, classes)
        self.settings, self.encoder = settings, encoder
        self.bias.requires_grad_(False)  # all of an answer comes from its phrases
        self.register_buffer("prototypes", torch.zeros(prototypes, encoder.width + classes))
        self.register_buffer("kin", torch.zeros(prototypes, dtype=torch.int64))
        self.register_buffer("strengths", torch.zeros(prototypes))

    def encode(self, elements: Tensor, segments: Tensor) -> Tensor:
        return unit(self.encoder(elements, segments).float())

    def place(self, encoded: Tensor) -> Tensor:
        """Meaning alone puts "clean" beside "not clean", so the leaning is added to it.

        It is capped, or all the strongest phrases would be nearest to the same one.
        """
        leaning = encoded @ self.classifier[0]
        size = leaning.square().sum(dim=1, keepdim=True).sqrt() / (self.settings.polarity or 1)
        return unit(torch.cat([encoded, leaning / size.clamp(min=1)], dim=1))

    def forward(self, elements: Tensor, segments: Tensor) -> Evidence:
        return self.link(self.place(self.encode(elements, segments)))

    def link(self, vectors: Tensor) -> Evidence:
        cosines, nearest = (vectors @ self.prototypes.T).topk(self.settings.links, dim=1)
        votes = (cosines / self.settings.softness).softmax(dim=1) * self.strengths[nearest]
        classes = torch.arange(len(self.bias), device=vectors.device)
        contributions = votes[:, None] @ (self.kin[nearest][..., None] == classes).float()
        whole = torch.ones_like(cosines[:, :1])
        return Evidence(
            contributions,
            whole,
            vectors[:, None],
            whole[..., None],
            cosines[:, None],
            nearest=nearest[:, None],
        )

    def similarities(self, evidence: Evidence) -> Tensor:
        return evidence.margins

    @torch.no_grad()
    def fold_temperature(self, temperature: float) -> None:
        self.strengths.div_(temperature)
        self.bias.div_(temperature)

"""GAProtoNet, from Wen, Tan and Weber (COLING 2025).

Where it leaves the paper:

- A head with no edge above the threshold keeps its strongest one.
- Scores are divided by the square root of the key width; the full width stalls training.
- The diversity loss is a hinge, so it has a lower bound.
- Each prototype belongs to a class, and a kinship loss draws a text's edges to its own class.
- With `nearness`, the weight that a head gives to a class goes mostly to the class's prototypes
  that are nearest to the text. Attention alone saturates, and one prototype then always leads.
- After training, prototypes are moved onto real texts: see `projection`.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from protoserve_training.models.encoder import TextEncoder
from protoserve_training.models.evidence import (
    Classifier,
    Evidence,
    in_float32,
    straight_through,
    unit,
)
from protoserve_training.recipe import GAProtoNet as Settings

_LEAST_DISTANCE = 0.5  # between prototypes of unit length


class GAProtoNet(Classifier):
    kin: Tensor
    sharpness: Tensor
    tables = ("prototypes", "kin")

    def __init__(self, settings: Settings, classes: int, config: dict[str, Any]) -> None:
        super().__init__(settings.heads, settings.width, classes)
        self.settings = settings
        self.encoder = TextEncoder(settings, config)
        count, width = max(settings.prototypes, classes), self.encoder.width
        self.prototypes = nn.Parameter(torch.randn(count, width) * width**-0.5)
        self.query = nn.Linear(width, settings.heads * settings.width)
        self.key = nn.Linear(width, settings.heads * settings.width)
        self.register_buffer("kin", torch.arange(count) % classes)  # each prototype's class
        # `projection` sets it, once it is known how far apart the prototypes lie.
        self.register_buffer("sharpness", torch.zeros(()), persistent=settings.nearness > 0)

    def forward(self, elements: Tensor, segments: Tensor) -> Evidence:
        return self.attend(self.encoder(elements, segments))

    def attend(self, texts: Tensor) -> Evidence:
        heads, width = self.settings.heads, self.settings.width
        texts = unit(texts.float())
        size = texts.shape[-1] ** 0.5  # unit vectors, back to entries of about 1
        queries = self.query(texts * size).reshape(-1, heads, width).transpose(0, 1)
        keys = self.key(unit(self.prototypes) * size).reshape(-1, heads, width).transpose(0, 1)
        scores = (queries @ keys.transpose(1, 2)).transpose(0, 1).float() * width**-0.5
        alpha = scores.sigmoid()  # (batch, head, prototype)
        margins = alpha - self.settings.threshold
        edges = ((margins > 0) | (scores >= scores.amax(dim=2, keepdim=True))).to(alpha.dtype)
        if self.training:
            edges = straight_through(edges, alpha)
        linked = (alpha + 1e-6) * edges
        gamma = linked / linked.sum(dim=2, keepdim=True)  # per text and head, never per batch
        if self.settings.nearness:
            with in_float32(self, texts.device):  # float16 rounds its floor to 0
                gamma = self._by_nearness(gamma, texts)
        contributions = gamma[..., None] * (keys @ self.classifier)
        return Evidence(
            contributions.flatten(1, 2), gamma.flatten(1), texts[:, None], edges, margins
        )

    def _by_nearness(self, gamma: Tensor, texts: Tensor) -> Tensor:
        cosines = (texts @ unit(self.prototypes).T).float()[:, None]  # (batch, 1, prototype)
        same = (self.kin[:, None] == self.kin).to(gamma.dtype)
        best = (cosines[..., None, :] + 4 * (same - 1)).amax(dim=3)  # of each one's class
        drawn = gamma * (self.sharpness * (cosines - best)).clamp(min=-20).exp()
        return drawn * (gamma @ same) / (drawn @ same).clamp(min=1e-20)

    def similarities(self, evidence: Evidence) -> Tensor:
        cosines = evidence.vectors @ unit(self.prototypes).T  # (batch, 1, prototype)
        return cosines.expand(-1, self.settings.heads, -1).flatten(1)[..., None]

    def penalty(self, evidence: Evidence, segments: Tensor | None, labels: Tensor) -> Tensor:
        prototypes, texts = unit(self.prototypes), evidence.vectors[:, 0].detach()
        same = labels[:, None] == self.kin  # (batch, prototype)
        distances = (2 - 2 * texts @ prototypes.T).masked_fill(~same, 4)
        proximity = (distances.amin(dim=0) * same.any(dim=0)).mean()
        apart = (2 - 2 * prototypes @ prototypes.T).clamp(min=1e-6).sqrt()
        pairs = len(prototypes) * (len(prototypes) - 1) / 2
        diversity = (_LEAST_DISTANCE - apart).relu().triu(diagonal=1).sum() / pairs
        scores = (evidence.margins + self.settings.threshold).logit(eps=1e-6)
        kinship = functional.binary_cross_entropy_with_logits(
            scores, same[:, None].expand_as(scores).to(scores.dtype)
        )
        return (
            self.settings.proximity * proximity.float()
            + self.settings.diversity * diversity.float()
            + self.settings.kinship * kinship
        )

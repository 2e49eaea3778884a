"""The phrase model: SESM's parts, with GAProtoNet's edges to real training examples.

It reads one phrase at a time, so no phrase can change another's evidence. A phrase's contribution
is made of nothing but the votes of its nearest prototypes, each for its own class.
"""

from typing import Any

import torch
from torch import Tensor

from protoserve_training.models.encoder import TextEncoder
from protoserve_training.models.evidence import Evidence, unit
from protoserve_training.models.voting import Voting
from protoserve_training.recipe import Phrases as Settings


class Phrases(Voting):
    def __init__(
        self, settings: Settings, classes: int, config: dict[str, Any], prototypes: int
    ) -> None:
        encoder = TextEncoder(settings, config)
        table = (prototypes, encoder.width + classes)
        super().__init__(encoder.width, classes, table, settings.links, settings.softness)
        self.settings, self.encoder = settings, encoder
        self.bias.requires_grad_(False)  # but for the lift of rare classes, all comes from phrases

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
        votes, cosines, nearest = self.vote(vectors)
        whole = torch.ones_like(cosines[:, :1])
        return Evidence(
            votes[:, None],
            whole,
            vectors[:, None],
            whole[..., None],
            cosines[:, None],
            nearest=nearest[:, None],
        )

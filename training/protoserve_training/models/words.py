"""The word model: SESM's selection and weights, with GAProtoNet's edges to real training words.

The encoder reads each word in its context. A word's contribution is its own weight, times the
votes of its nearest prototypes.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from protoserve_training.models.encoder import TokenEncoder
from protoserve_training.models.evidence import Evidence, unit
from protoserve_training.models.reading import WordReading
from protoserve_training.models.voting import Voting
from protoserve_training.recipe import Words as Settings

_MATCHED_WIDTH = 128  # of a word's meaning, where it is compared with prototypes
_LEANING_GAIN, _WEIGHT_GAIN = 20, 3
_NOTHING = 0.02  # a weight up to this is none


class Words(WordReading, Voting):
    projection: Tensor
    leanings: Tensor  # (prototype, class): a word such as "upset" votes for anger and for sadness
    tables = (*Voting.tables, "leanings")

    def __init__(
        self, settings: Settings, classes: int, config: dict[str, Any], prototypes: int
    ) -> None:
        encoder = TokenEncoder(settings, config)
        matched = min(_MATCHED_WIDTH, encoder.width)
        table = (prototypes, matched + classes)
        super().__init__(encoder.width, classes, table, settings.links, settings.softness)
        self.read_with(encoder)
        self.settings = settings
        self.weigher = nn.Sequential(nn.Linear(encoder.width, 128), nn.GELU(), nn.Linear(128, 1))
        nn.init.zeros_(self.classifier)
        self.register_buffer("projection", torch.zeros(encoder.width, matched))
        self.register_buffer("leanings", torch.zeros(prototypes, classes))

    def ballots(self, prototypes: Tensor) -> Tensor:
        return self.leanings[prototypes]

    def weigh(self, encoded: Tensor) -> Tensor:
        """Never quite 0, so that a word can learn to count."""
        return functional.softplus(_WEIGHT_GAIN * self.weigher(10 * encoded)[..., 0].float())

    def lean(self, encoded: Tensor) -> Tensor:
        """The shares in which a word would vote. Training uses them in place of the links."""
        return (_LEANING_GAIN * (encoded @ self.classifier[0]).float()).softmax(dim=-1)

    def place(self, encoded: Tensor) -> Tensor:
        """Meaning alone puts "bad" beside the one in "not bad", so the leaning is added to it."""
        leaning = self.settings.polarity * self.lean(encoded)
        return unit(torch.cat([unit(encoded @ self.projection), leaning], dim=-1))

    def _links(self, vectors: Tensor, weighty: Tensor) -> list[Tensor]:
        """As `vote`, with zeros for the words that have no weight. Those are most of them."""
        slots = weighty.flatten().nonzero()[:, 0]
        found = self.vote(vectors.flatten(0, 1)[slots])
        # Counted from 1, each slot's row among those found. Row 0 is of zeros.
        # CUDA pads no integers.
        rows = weighty.flatten().long().cumsum(0).reshape(weighty.shape) * weighty
        return [functional.pad(one.float(), (0, 0, 1, 0))[rows].to(one.dtype) for one in found]

    def forward(self, elements: Tensor, segments: Tensor, words: Tensor) -> Evidence:
        read = self.read(elements, segments, words)
        encoded = read.vectors  # (batch, word, width)
        weights = (self.weigh(encoded) * read.priors - _NOTHING).relu()  # (batch, word)
        vectors = self.place(encoded)
        votes, cosines, nearest = self._links(vectors, weights > 0)  # (batch, word, class or link)
        gates = (weights > 0).float()[..., None]
        return Evidence(weights[..., None] * votes, weights, vectors, gates, cosines, None, nearest)

"""The word model for few rows: a logistic head on the frozen encoder, written as a sum over words.

A text's vector is the weighted sum of its words', so each word has an exact share of the logits.
The head's weights are in turn a sum over the training texts' words, which are the prototypes. So
every prototype votes on every word, in proportion to their cosine.
"""

from typing import Any

import torch
from torch import Tensor, nn

from protoserve.kinds.words import WordsSpec
from protoserve_training.models.encoder import TokenEncoder
from protoserve_training.models.evidence import Evidence, unit
from protoserve_training.models.reading import WordReading
from protoserve_training.models.voting import PrototypeVotes
from protoserve_training.recipe import Words as Settings

_SOFTENING = 2  # calibrated probabilities are nearly all close to 1, and would tell little


def typicality(pooled: Tensor, logits: Tensor, centroids: Tensor, tagged: bool) -> Tensor:
    """The cosine to the nearest class's mean text, lowered where no one class stands out."""
    nearness = (pooled @ unit(centroids).T).amax(dim=1).clamp(0, 1)
    if tagged:
        return nearness
    clearness = (logits / _SOFTENING).softmax(dim=1).amax(dim=1)
    return nearness * clearness.sqrt()


def centroids_of(vectors: Tensor, targets: Tensor) -> Tensor:
    """Not yet of length 1. Texts without a tag are one more class."""
    untagged = (1 - targets.sum(dim=1, keepdim=True)).round().relu()
    return torch.cat([targets, untagged], dim=1).T @ vectors


class LinearWords(WordReading, PrototypeVotes):
    # For each prototype. `strengths` are the lengths of the words in their texts' unit vectors.
    kin: Tensor
    sources: Tensor  # the number of its training text
    targets: Tensor  # (prototype, class): that text's label, tags or probabilities
    leanings: Tensor  # (prototype, class): that text's weight in the head
    tables = ("prototypes", "kin", "strengths", "sources", "targets", "leanings")
    is_linear = True

    def __init__(
        self,
        settings: Settings,
        spec: WordsSpec,
        classes: int,
        config: dict[str, Any],
        prototypes: int,
        tagged: bool,
    ) -> None:
        super().__init__(1, 1, classes)
        del self.classifier
        encoder = TokenEncoder(settings.model_copy(update={"frozen_layers": "all"}), config)
        self.read_with(encoder)
        self.settings, self.spec, self.tagged = settings, spec, tagged
        self.gate = nn.Linear(encoder.width, 1)  # it closes on greetings and signatures
        nn.init.zeros_(self.gate.weight)
        nn.init.zeros_(self.gate.bias)
        self.register_buffer("prototypes", torch.zeros(prototypes, encoder.width))
        self.register_buffer("strengths", torch.zeros(prototypes))
        for name in ("kin", "sources"):
            self.register_buffer(name, torch.zeros(prototypes, dtype=torch.int64))
        for name in ("targets", "leanings"):
            self.register_buffer(name, torch.zeros(prototypes, classes))

    def parts(self, elements: Tensor, segments: Tensor, words: Tensor) -> tuple[Tensor, Tensor]:
        """Each word's unit vector, and its length in the window's unit vector."""
        read = self.read(elements, segments, words)
        vectors = read.vectors
        weighted = read.sums * read.priors[..., None] * self.gate(vectors).sigmoid()
        length = weighted.sum(dim=1).norm(dim=1, keepdim=True).clamp(min=1e-9)
        return vectors, weighted.norm(dim=2) / length

    def stretch(self, counts: Tensor) -> Tensor:
        """For windows of so many words. It undoes the scale that a reader gives a whole text."""
        return (counts / self.spec.short_words).clamp(min=1) ** self.spec.length_power

    def forward(self, elements: Tensor, segments: Tensor, words: Tensor) -> Evidence:
        vectors, sizes = self.parts(elements, segments, words)  # (batch, word, width or none)
        training_words = self.prototypes * self.strengths[:, None]
        head = training_words.T @ self.leanings  # (width, class)
        weights = sizes * self.stretch((sizes > 0).sum(dim=1, keepdim=True))
        contributions = weights[..., None] * (vectors @ head)
        pooled = (vectors * sizes[..., None]).sum(dim=1)  # (batch, width)
        centroids = centroids_of(training_words, self.targets)
        typical = typicality(pooled, self.bias + pooled @ head, centroids, self.tagged)
        cosines, nearest = (vectors @ self.prototypes.T).topk(self.settings.links, dim=-1)
        gates = (weights > 0).float()[..., None]
        return Evidence(
            contributions, weights, vectors, gates, cosines, nearest=nearest, typicality=typical
        )

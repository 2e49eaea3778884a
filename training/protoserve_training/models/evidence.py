"""The shape that every classifier shares: logits = bias + the sum of the contributions."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Evidence(NamedTuple):
    contributions: Tensor  # (batch, slot, class)
    weights: Tensor  # (batch, slot); 0 where the slot gives no evidence
    vectors: Tensor  # what is compared with prototypes: (batch, head or 1, width)
    gates: Tensor  # (batch, head, element or prototype), 0 or 1
    margins: Tensor  # like `gates`: how far each is from its threshold
    key_gates: Tensor | None = None  # like `gates`: the few elements that do the most
    nearest: Tensor | None = None  # (batch, slot, link), where a slot picks its own prototypes
    places: Tensor | None = None  # (batch, slot, 3): the start, end and channel of a slot's match
    typicality: Tensor | None = None  # (batch,): familiarity, where the slots do not tell it
    traits: Tensor | None = None  # (batch, slot): which trait of a whole channel, or 0 for none
    measures: Tensor | None = None  # (batch, channel, trait)


class Classifier(nn.Module):
    """Its `forward` takes what `features` makes of the graph's inputs."""

    prototypes: Tensor
    tables: tuple[str, ...] = ()  # what has an entry for each prototype, and can be edited
    selects = False  # whether its gates are elements
    matches = False  # whether each slot is a prototype, at the place where it matches best
    is_linear = False  # whether it is the word model whose head is linear
    features: Callable[[dict[str, Tensor]], dict[str, Tensor]] = dict

    def __init__(self, heads: int, width: int, classes: int) -> None:
        super().__init__()
        self.classifier = nn.Parameter(torch.randn(heads, width, classes) * width**-0.5 / heads)
        self.bias = nn.Parameter(torch.zeros(classes))

    def logits(self, evidence: Evidence) -> Tensor:
        return self.bias + evidence.contributions.float().sum(dim=1)

    def similarities(self, evidence: Evidence) -> Tensor:
        """Cosines between each slot and its prototypes: (batch, slot, prototype)."""
        raise NotImplementedError

    def penalty(self, evidence: Evidence, segments: Tensor | None, labels: Tensor) -> Tensor:
        """The family's regularisers, weighted."""
        return evidence.contributions.new_zeros(())

    @torch.no_grad()
    def fold_temperature(self, temperature: float) -> None:
        """Divide every contribution and the bias alike, so that the sum stays exact."""
        self.classifier.div_(temperature)
        self.bias.div_(temperature)


def per_head(vectors: Tensor, matrices: Tensor) -> Tensor:
    """(batch, head, a) times (head, a, b), as one large product for each head."""
    return (vectors.transpose(0, 1) @ matrices).transpose(0, 1)


def unit(vectors: Tensor) -> Tensor:
    return vectors / ((vectors * vectors).sum(dim=-1, keepdim=True) + 1e-6).sqrt()


def in_float32(module: nn.Module, device: torch.device) -> AbstractContextManager[Any]:
    """Suspends mixed precision, which only training on a real device has."""
    if module.training and device.type != "meta":
        return torch.autocast(device.type, enabled=False)
    return nullcontext()


def straight_through(hard: Tensor, soft: Tensor) -> Tensor:
    """Exactly `hard`, with the gradient of `soft`."""
    return hard.to(soft.dtype) + (soft - soft.detach())

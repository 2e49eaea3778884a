"""What the kinds share whose elements are named traits of a whole input, such as its rate.

Each trait is a row of numbers that only one head reads, so each piece of evidence has a name.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from protoserve._core.arrays import Array
from protoserve.kinds._elements import Layout, Measure
from protoserve.kinds.calipers import Readings

FEATURES = 48  # room in each trait's row


class Trait(NamedTuple):
    field: str  # of its evidence in JSON, which has these figures:
    figures: Sequence[str]
    words: str  # with places for the figures


class Measured(NamedTuple):
    """One trait of many inputs."""

    features: Sequence[Array]  # each (input,) or (input, feature), of about unit size
    figures: Sequence[Array]  # each (input,)


def packed(measured: Sequence[Measured]) -> tuple[Array, Array]:
    """Features, (input, trait, FEATURES), and all the traits' figures, (input, figure)."""
    figures = np.column_stack([figure for trait in measured for figure in trait.figures])
    features = np.zeros((len(figures), len(measured), FEATURES), np.float32)
    for place, trait in enumerate(measured):
        own = np.column_stack(trait.features)
        features[:, place, : own.shape[1]] = own
    return features.clip(-6, 6, out=features), figures.astype(np.float32)


def in_pieces(
    measure: Callable[[slice], tuple[Array, Array]], count: int, size: int
) -> tuple[Array, Array]:
    """Measure so many inputs, `size` at a time, which should fit the cache."""
    pieces = [measure(slice(first, first + size)) for first in range(0, max(count, 1), size)]
    features, figures = map(np.concatenate, zip(*pieces, strict=True))
    return features, figures


@dataclass(frozen=True)
class Traited:
    """Inputs with their traits measured. It comes before the class of the inputs themselves."""

    traits: Array  # (input, trait, feature)
    figures: Array  # (input, figure): those of `named`

    named: ClassVar[Mapping[str, Trait]]

    def feed(self) -> dict[str, Array]:
        return {"traits": self.traits}

    def blanked(self, where: Array) -> Self:
        return replace(self, traits=np.where(where[..., None], np.float32(0), self.traits))

    def measures(self, masks: Array, rows: Array, readings: Readings | None) -> dict[str, Measure]:
        traits = self.named.values()
        edges = np.cumsum([len(trait.figures) for trait in traits])
        figures = np.split(self.figures[rows], edges[:-1], axis=1)
        columns = zip(traits, figures, masks.T, strict=True)
        return {trait.field: Measure(trait.figures, own, held) for trait, own, held in columns}


def trait_layout(traits: Mapping[str, Trait], starts: Array, ends: Array) -> Layout:
    """Every trait spans the whole of its input."""
    regions = np.tile(np.arange(len(traits)), (len(starts), 1))
    starts, ends = (edge[:, None].repeat(len(traits), axis=1) for edge in (starts, ends))
    return Layout(starts, ends, regions, tuple(traits))


def trait_words(traits: Mapping[str, Trait], evidence: dict[str, Any]) -> str:
    trait = traits[evidence["spans"][0]["name"]]
    return trait.words.format(**evidence[trait.field])

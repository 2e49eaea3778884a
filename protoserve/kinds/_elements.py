"""Inputs once they are cut into elements, the units that a model selects."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from protoserve._core.arrays import Array
from protoserve.kinds.calipers import Readings


class Layout(NamedTuple):
    """Where elements lie in the caller's coordinates. Arrays are (row, element)."""

    starts: Array
    ends: Array
    regions: Array  # index into `names`; a span never crosses from one region into the next
    names: Sequence[str | None]


class Measure(NamedTuple):
    names: Sequence[str]
    values: Array  # (piece of evidence, name)
    present: Array  # which pieces have it


class Views(NamedTuple):
    """Inputs that are seen in several ways, as a beat is in two leads. The model reads each view
    alone, and their evidence is added up by their shares."""

    each: Sequence["Elements"]
    shares: Array  # (row, view), adding up to 1
    leads: Array  # (row, view): a name, or ""


class Apart(NamedTuple):
    """Inputs whose elements the model reads one by one, as it does a text's phrases. Each element
    is one piece of evidence, which counts by its input's scale. With `word_counts`, a row is a
    window of a text, and the graph has a slot for each of its words."""

    each: "Elements"  # a row for every element, input after input
    counts: Array  # (input,)
    scales: Array  # (input,)
    word_counts: Array | None = None  # for each row of `each`
    word_bounds: Sequence[Array] = ()  # for each input: (word, 2)


class Elements(Protocol):
    @property
    def lengths(self) -> Array: ...

    @property
    def truncated(self) -> Array: ...

    def __len__(self) -> int: ...

    def take(self, rows: Array | slice) -> Self: ...

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> Self: ...

    def feed(self) -> dict[str, Array]:
        """The graph's inputs."""

    def blanked(self, where: Array) -> Self:
        """With the elements `where`, (row, element), replaced by ones that say nothing."""

    def measures(self, masks: Array, rows: Array, readings: Readings | None) -> dict[str, Measure]:
        """Further fields for pieces of evidence with these masks, of the inputs `rows`."""

    def views(self) -> Views | None: ...

    def apart(self) -> Apart | None: ...

    def layout(self) -> Layout: ...

    def source(self, row: int) -> Any:
        """The input as JSON, in the form that `explain` takes."""


def batches_by_length(lengths: Array, budget: int) -> list[Array]:
    """Row numbers, shortest first, in batches of at most `budget` elements, padding included."""
    order = np.argsort(lengths, kind="stable")
    ordered = lengths[order]
    batches, start = [], 0
    while start < len(order):
        ahead = ordered[start : start + max(budget // ordered[start], 1)]
        count = max(int((ahead * np.arange(1, len(ahead) + 1) <= budget).sum()), 1)
        batches.append(order[start : start + count])
        start += count
    return batches

"""Inputs once they are cut into elements, the units that a model selects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from protoserve._arrays import Array


class Layout(NamedTuple):
    """Where elements lie in the caller's coordinates. Arrays are (row, element)."""

    starts: Array
    ends: Array
    regions: Array  # index into `names`; a span never crosses from one region into the next
    names: Sequence[str | None]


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

    def neutral(self) -> Array:
        """`feed()["elements"]` with every element replaced by one that says nothing."""

    def layout(self) -> Layout: ...

    def source(self, row: int) -> Any:
        """The input as JSON, in the form that `explain` takes."""


class Row(NamedTuple):
    source: Any
    values: Array  # (element,) ids, or (element, feature)
    bounds: Array  # (element, 3): start, end, region
    truncated: bool


@dataclass(frozen=True)
class Sequences:
    """Texts, pairs, symbol strings or series: rows of any length, padded only when fed."""

    rows: Sequence[Row]
    pad_value: int = 0
    neutral_value: int = 0
    pad_left: bool = False
    names: tuple[str | None, ...] = (None,)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def lengths(self) -> Array:
        return np.array([len(row.values) for row in self.rows], dtype=np.int64)

    @property
    def truncated(self) -> Array:
        return np.array([row.truncated for row in self.rows], dtype=bool)

    def take(self, rows: Array | slice) -> Self:
        picked = self.rows[rows] if isinstance(rows, slice) else [self.rows[i] for i in rows]
        return replace(self, rows=picked)

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> Self:
        return replace(pieces[0], rows=[row for piece in pieces for row in piece.rows])

    def feed(self) -> dict[str, Array]:
        return {
            "elements": self._pad([row.values for row in self.rows], self.pad_value),
            "segments": self._pad([row.bounds[:, 2] + 1 for row in self.rows], 0),
        }

    def neutral(self) -> Array:
        values = [row.values.copy() for row in self.rows]
        for blank, row in zip(values, self.rows, strict=True):
            # An encoder's special tokens cover no character, and stay.
            blank[row.bounds[:, 1] > row.bounds[:, 0]] = self.neutral_value
        return self._pad(values, self.pad_value)

    def layout(self) -> Layout:
        bounds = self._pad([row.bounds for row in self.rows] or [np.zeros((0, 3), np.int64)], 0)
        return Layout(bounds[..., 0], bounds[..., 1], bounds[..., 2], self.names)

    def source(self, row: int) -> Any:
        source = self.rows[row].source
        return source.tolist() if isinstance(source, np.ndarray) else source

    def _pad(self, rows: Sequence[Array], value: int) -> Array:
        longest = max(len(row) for row in rows)
        padded = np.full((len(rows), longest, *rows[0].shape[1:]), value, dtype=rows[0].dtype)
        for target, row in zip(padded, rows, strict=True):
            start = longest - len(row) if self.pad_left else 0
            target[start : start + len(row)] = row
        return padded


def even_bounds(length: int, step: int) -> Array:
    """Bounds of consecutive elements of `step` items each; the last may be shorter."""
    starts = np.arange(0, length, step, dtype=np.int64)
    return np.stack([starts, np.minimum(starts + step, length), np.zeros_like(starts)], axis=1)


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

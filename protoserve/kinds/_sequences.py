"""Inputs of any length, one element after another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from protoserve._core.arrays import Array
from protoserve.kinds._elements import Layout, Measure
from protoserve.kinds.calipers import Readings


class Row(NamedTuple):
    source: Any
    values: Array  # (element,) ids, or (element, feature)
    bounds: Array  # (element, 3): start, end, region
    truncated: bool


@dataclass(frozen=True)
class Listed:
    """Inputs with an object each, which has its elements as `values` and may be `truncated`."""

    rows: Sequence[Any]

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

    def measures(self, masks: Array, rows: Array, readings: Readings | None) -> dict[str, Measure]:
        return {}

    def views(self) -> None:
        return None

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> Self:
        return replace(pieces[0], rows=[row for piece in pieces for row in piece.rows])


@dataclass(frozen=True)
class Sequences(Listed):
    """Texts, pairs, symbol strings or series: rows of any length, padded only when fed."""

    rows: Sequence[Row]
    pad_value: int = 0
    neutral_value: int = 0
    pad_left: bool = False
    names: tuple[str | None, ...] = (None,)

    def feed(self) -> dict[str, Array]:
        return {
            "elements": self._pad([row.values for row in self.rows], self.pad_value),
            "segments": self._pad([row.bounds[:, 2] + 1 for row in self.rows], 0),
        }

    def blanked(self, where: Array) -> Self:
        rows = []
        for row, chosen in zip(self.rows, where, strict=True):
            own = chosen[-len(row.values) :] if self.pad_left else chosen[: len(row.values)]
            values = row.values.copy()
            # An encoder's special tokens cover no character, and stay.
            values[own & (row.bounds[:, 1] > row.bounds[:, 0])] = self.neutral_value
            rows.append(row._replace(values=values))
        return replace(self, rows=rows)

    def with_one_blank(self, rng: np.random.Generator) -> Self:
        layout = self.layout()
        draws = rng.random(layout.starts.shape) * (layout.ends > layout.starts)
        return self.blanked(draws == draws.max(axis=1, keepdims=True))

    def apart(self) -> None:
        return None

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


def text_layout(bounds: Sequence[Array]) -> Layout:
    """From each text's (element, 2): where its elements start and end."""
    padded = np.zeros((len(bounds), max([1, *map(len, bounds)]), 3), dtype=np.int64)
    for target, own in zip(padded, bounds, strict=True):
        target[: len(own), :2] = own
    return Layout(padded[..., 0], padded[..., 1], padded[..., 2], (None,))


def even_bounds(length: int, step: int) -> Array:
    """Bounds of consecutive elements of `step` items each; the last may be shorter."""
    starts = np.arange(0, length, step, dtype=np.int64)
    return np.stack([starts, np.minimum(starts + step, length), np.zeros_like(starts)], axis=1)

"""Arrays whose first axis is the stream, where each stream has got a different distance.

History is aligned to the right and what is new to the left, so the two join without a gap, and
only the end of a row is padding.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from protoserve._core.arrays import Array

Table = TypeVar("Table", bound=tuple[Array, ...])  # a named tuple


class Ragged(NamedTuple):
    """How the rows of a flat table belong to streams, one stream's rows after another's."""

    counts: Array  # (stream,)
    streams: Array  # (row,)
    ranks: Array  # (row,): its place among its stream's rows

    @classmethod
    def of(cls, counts: Array) -> Self:
        streams = np.arange(len(counts)).repeat(counts)
        firsts = counts.cumsum() - counts
        return cls(counts, streams, np.arange(len(streams)) - firsts[streams])

    def padded(self, values: Array, fill: Any = 0, spare: int = 0) -> Array:
        """(row, ...) to (stream, rank, ...), with `spare` places beyond the longest."""
        shape = len(self.counts), self.counts.max() + spare, *values.shape[1:]
        table = np.full(shape, fill, values.dtype)
        table[self.streams, self.ranks] = values
        return table

    def slices(self) -> list[slice]:
        ends = self.counts.cumsum().tolist()
        return list(map(slice, [0, *ends], ends))


def samples_from(signals: Array, starts: Array, length: int) -> Array:
    """(stream, ..., sample): `length` samples of each stream, from its own start. May be a view."""
    if (starts == starts[0]).all():
        return signals[..., starts[0] : starts[0] + length]
    return sliding_window_view(signals, length, axis=-1)[np.arange(len(starts)), ..., starts, :]


def rows_from(table: Array, starts: Array, count: int) -> Array:
    """(stream, row, ...): `count` rows of each stream, from its own start."""
    streams, room, *others = table.shape
    firsts = np.arange(streams) * room + starts
    # `take` copies whole rows, and is several times as quick as two indices.
    every = table.reshape(streams * room, *others)
    return np.asarray(every.take(firsts[:, None] + np.arange(count), axis=0))


def extended(history: Table, new: Table) -> Table:
    """Tables whose columns are (stream, row, ...), one after the other."""
    return _like(history, [np.concatenate(pair, axis=1) for pair in zip(history, new, strict=True)])


def shifted(table: Table, added: Array, depth: int) -> Table:
    """The next history: the last `depth` rows, of a table to which each stream has `added` some."""
    return _like(table, [rows_from(column, added, depth) for column in table])


def _like(table: Table, fields: Sequence[Any]) -> Table:
    return tuple.__new__(type(table), fields)

"""Arrays whose first axis is the stream, where each stream has got a different distance.

History is aligned to the right and what is new to the left, so the two join without a gap, and
only the end of a row is padding.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from protoserve._core.arrays import Array

# A named tuple whose fields are arrays, lists with an entry for each stream, None, or more such.
Tree = TypeVar("Tree", bound=tuple[Any, ...])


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
    return table[np.arange(len(starts))[:, None], starts[:, None] + np.arange(count)]


def extended(history: Tree, new: Tree) -> Tree:
    """Tables whose columns are (stream, row, ...), one after the other."""
    return _like(history, [np.concatenate(pair, axis=1) for pair in zip(history, new, strict=True)])


def shifted(table: Tree, added: Array, depth: int) -> Tree:
    """The next history: the last `depth` rows, of a table to which each stream has `added` some."""
    return _like(table, [rows_from(column, added, depth) for column in table])


def stacked(trees: Sequence[Tree]) -> Tree:
    """The states of several streams as one."""
    if len(trees) == 1:
        return trees[0]
    return _like(trees[0], list(map(_joined, zip(*trees, strict=True))))


def unstacked(tree: Tree, count: int) -> list[Tree]:
    """A state for each stream. They are copies, so an idle stream keeps no batch in memory."""
    if count == 1:
        return [tree]
    columns = [_parted(field, count) for field in tree]
    return [_like(tree, fields) for fields in zip(*columns, strict=True)]


def _like(tree: Tree, fields: Sequence[Any]) -> Tree:
    return tuple.__new__(type(tree), fields)


def _joined(fields: Sequence[Any]) -> Any:
    if isinstance(fields[0], np.ndarray):
        return np.concatenate(fields)
    if isinstance(fields[0], list):
        return [entry for field in fields for entry in field]
    return None if fields[0] is None else stacked(fields)


def _parted(field: Any, count: int) -> list[Any]:
    if isinstance(field, np.ndarray):
        return [own.copy() for own in field[:, None]]
    if isinstance(field, list):
        return [[entry] for entry in field]
    return [None] * count if field is None else unstacked(field, count)

"""The state of many streams, taken apart into one for each and put together again.

A state is a named tuple. Its fields are arrays whose first axis is the stream, lists with an entry
for each stream, None, or more such tuples. Apart, a stream's arrays lie in one row of bytes, since
handling dozens of small arrays for each stream would cost more than the step itself.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from protoserve._core.arrays import Array

Tree = TypeVar("Tree", bound=tuple[Any, ...])
_ALIGNMENT = 8  # bytes


class Packed(NamedTuple, Generic[Tree]):
    """One stream's state. It is a copy, so an idle stream keeps no batch in memory."""

    form: Tree  # the state of no streams
    arrays: bytes
    entries: tuple[Any, ...]  # of its lists


def leaves(tree: Any) -> list[Any]:
    """Every array and list."""
    if isinstance(tree, tuple):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [] if tree is None else [tree]


def paths(tree: Any, root: str) -> list[str]:
    """The name of each of the `leaves`."""
    if isinstance(tree, tuple):
        branches = zip(tree._fields, tree, strict=True)  # type: ignore[attr-defined]
        return [path for name, branch in branches for path in paths(branch, f"{root}.{name}")]
    return [] if tree is None else [root]


def mapped(change: Callable[[Any], Any], tree: Tree) -> Tree:
    """With each of its `leaves` changed, in their order."""

    def branch(field: Any) -> Any:
        if isinstance(field, tuple):
            return mapped(change, field)
        return None if field is None else change(field)

    return tuple.__new__(type(tree), list(map(branch, tree)))


def _row_bytes(array: Array) -> int:
    return array.itemsize * math.prod(array.shape[1:])


def _room(array: Array) -> int:
    return -(-_row_bytes(array) // _ALIGNMENT) * _ALIGNMENT


def _views(rows: Array, arrays: Sequence[Array]) -> Iterator[Array]:
    """Where arrays like these lie in `rows`, which is (stream, byte)."""
    start = 0
    for array in arrays:
        own = rows[:, start : start + _row_bytes(array)]
        yield own.view(array.dtype).reshape(len(rows), *array.shape[1:])
        start += _room(array)


def pack(state: Tree) -> list[Packed[Tree]]:
    every = leaves(state)
    arrays = [leaf for leaf in every if isinstance(leaf, np.ndarray)]
    lists = [leaf for leaf in every if isinstance(leaf, list)]
    rows = np.empty((len(arrays[0]), sum(map(_room, arrays))), np.uint8)
    for view, array in zip(_views(rows, arrays), arrays, strict=True):
        view[...] = array
    form = mapped(lambda leaf: leaf[:0].copy(), state)
    # Unlike `copy`, `tobytes` keeps the GIL, which a server's event loop would take each time.
    contents = [row.tobytes() for row in rows]
    return [Packed(form, own, tuple(rest)) for own, *rest in zip(contents, *lists, strict=True)]


def unpack(streams: Sequence[Packed[Tree]]) -> Tree:
    """They must be of one form. The arrays are read-only."""
    form = streams[0].form
    content = b"".join(stream.arrays for stream in streams)
    rows = np.frombuffer(content, np.uint8).reshape(len(streams), -1)
    arrays = _views(rows, [leaf for leaf in leaves(form) if isinstance(leaf, np.ndarray)])
    lists = map(list, zip(*(stream.entries for stream in streams), strict=True))
    return mapped(lambda leaf: next(lists if isinstance(leaf, list) else arrays), form)

"""Nested columns that become either JSON values or Arrow arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from protoserve._core.arrays import Array

if TYPE_CHECKING:
    import pyarrow as pa


class Column(Protocol):
    def to_json(self) -> list[Any]: ...

    def to_arrow(self) -> "pa.Array": ...


def _arrow() -> Any:
    import pyarrow  # slow to import, and JSON does without it

    return pyarrow


@dataclass
class Plain:
    values: Array
    decimals: int | None = None  # in JSON

    def to_json(self) -> list[Any]:
        if self.decimals is None:
            return list(self.values.tolist())
        return list(self.values.astype(np.float64).round(self.decimals).tolist())

    def to_arrow(self) -> "pa.Array":
        return _arrow().array(self.values)


@dataclass
class Optional:
    """Null where a value is not `known`. In JSON, such a field stays."""

    known: Array
    column: Plain

    def to_json(self) -> list[Any]:
        pairs = zip(self.column.to_json(), self.known.tolist(), strict=True)
        return [value if known else None for value, known in pairs]

    def to_arrow(self) -> "pa.Array":
        return _arrow().array(self.column.values, mask=~self.known)


@dataclass
class Choices:
    names: Sequence[str | None] | Array
    picks: Array

    def to_json(self) -> list[Any]:
        return list(np.asarray(self.names, dtype=object)[self.picks].tolist())

    def to_arrow(self) -> "pa.Array":
        return _arrow().array(self.names, _arrow().string()).take(self.picks)


@dataclass
class Figures:
    """An object of numbers in each row of `values` that is `present`."""

    names: Sequence[str]
    values: Array  # (row, name)
    decimals: int = 6  # which keep the sum of a hundred contributions within 1e-4
    present: Array | None = None

    def to_json(self) -> list[Any]:
        kept = self.values if self.present is None else self.values[self.present]
        rows = Plain(kept, self.decimals).to_json()
        objects = [dict(zip(self.names, row, strict=True)) for row in rows]
        if self.present is None:
            return objects
        coming = iter(objects)
        return [next(coming) if present else None for present in self.present.tolist()]

    def to_arrow(self) -> "pa.Array":
        absent = None if self.present is None else _arrow().array(~self.present)
        columns = list(np.ascontiguousarray(self.values.T))
        return _arrow().StructArray.from_arrays(columns, self.names, mask=absent)


@dataclass
class Objects:
    """In JSON, a field that is null is left out."""

    fields: Mapping[str, Column]

    def to_json(self) -> list[Any]:
        (first, column), *others = self.fields.items()
        objects = [{first: value} for value in column.to_json()]
        for name, column in others:
            stays = isinstance(column, Optional)
            for one, value in zip(objects, column.to_json(), strict=True):
                if stays or value is not None:
                    one[name] = value
        return objects

    def to_arrow(self) -> "pa.Array":
        columns = [column.to_arrow() for column in self.fields.values()]
        return _arrow().StructArray.from_arrays(columns, list(self.fields))


@dataclass
class Lists:
    offsets: Array  # (row + 1,): where each row's items start
    items: Column

    def to_json(self) -> list[Any]:
        items = self.items.to_json()
        return [items[start:end] for start, end in pairwise(self.offsets.tolist())]

    def to_arrow(self) -> "pa.Array":
        return _arrow().ListArray.from_arrays(self.offsets, self.items.to_arrow())

"""Nested columns that become JSON values, Arrow arrays, or JSON text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import orjson

from protoserve._core.arrays import Array

if TYPE_CHECKING:
    import pyarrow as pa


class Column(Protocol):
    def to_json(self) -> list[Any]: ...

    def to_arrow(self) -> "pa.Array": ...

    def to_text(self) -> "pa.Array":
        """Null where `to_json` has None."""


def _arrow() -> Any:
    import pyarrow.compute  # slow to import, and a few rows do without it

    return pyarrow


def _array(values: Array, known: Array | None = None) -> "pa.Array":
    """`pa.array` would import pandas, which takes as long as scoring two hours of ECG."""
    pa = _arrow()
    if values.dtype.kind not in "bfiu":
        return _strings([one if one is None else one.encode() for one in values.tolist()])
    data = (
        np.packbits(values, bitorder="little")
        if values.dtype == bool
        else np.ascontiguousarray(values)
    )
    buffers = [None if known is None else _array(known).buffers()[1], pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def _strings(texts: Sequence[bytes | None]) -> "pa.Array":
    pa, known = _arrow(), np.array([text is not None for text in texts], bool)
    offsets = np.cumsum([0, *(len(text or b"") for text in texts)], dtype=np.int32)
    buffers = map(pa.py_buffer, (offsets, b"".join(filter(None, texts))))
    return pa.Array.from_buffers(pa.string(), len(texts), [_array(known).buffers()[1], *buffers])


@lru_cache(maxsize=1024)
def _constant(text: bytes | None) -> Any:
    return _strings([text])[0]


def _joined(*parts: Any, nulls: str = "emit_null") -> "pa.Array":
    """Row by row. Bytes are the same in each."""
    each = (_constant(part) if isinstance(part, bytes) else part for part in (*parts, b""))
    return _arrow().compute.binary_join_element_wise(*each, null_handling=nulls)


def _key(name: str, first: bool) -> bytes:
    return (b"{" if first else b",") + orjson.dumps(name) + b":"


@dataclass
class Plain:
    values: Array
    decimals: int | None = None  # in JSON

    def to_json(self) -> list[Any]:
        return list(self._rounded().tolist())

    def _rounded(self) -> Array:
        return (
            self.values
            if self.decimals is None
            else self.values.astype(np.float64).round(self.decimals)
        )

    def to_text(self) -> "pa.Array":
        if self.values.dtype.kind not in "bfiu" or not self.values.size:
            return _strings(list(map(orjson.dumps, self.values.tolist())))
        text = orjson.dumps(np.ravel(self._rounded()), option=orjson.OPT_SERIALIZE_NUMPY)
        return _arrow().compute.split_pattern(_strings([text[1:-1]]), ",").values

    def to_arrow(self) -> "pa.Array":
        return _array(self.values)


@dataclass
class Optional:
    """Null where a value is not `known`. In JSON, such a field stays."""

    known: Array
    column: Column

    def to_json(self) -> list[Any]:
        pairs = zip(self.column.to_json(), self.known.tolist(), strict=True)
        return [value if known else None for value, known in pairs]

    def to_arrow(self) -> "pa.Array":
        return self.column.to_arrow().take(_array(np.arange(len(self.known)), self.known))

    def to_text(self) -> "pa.Array":
        return _arrow().compute.if_else(
            _array(self.known), self.column.to_text(), _constant(b"null")
        )


@dataclass
class Choices:
    names: Sequence[str | None] | Array
    picks: Array

    def to_json(self) -> list[Any]:
        return list(np.asarray(self.names, dtype=object)[self.picks].tolist())

    def to_arrow(self) -> "pa.Array":
        return _array(np.asarray(self.names, dtype=object)).take(_array(self.picks))

    def to_text(self) -> "pa.Array":
        texts = [None if name is None else orjson.dumps(name) for name in self.names]
        return _strings(texts).take(_array(self.picks))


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
        absent = None if self.present is None else _array(~self.present)
        columns = list(map(_array, self.values.T))
        return _arrow().StructArray.from_arrays(columns, self.names, mask=absent)

    def to_text(self) -> "pa.Array":
        kept = self.values if self.present is None else self.values[self.present]
        parts = [
            part
            for i, name in enumerate(self.names)
            for part in (_key(name, i == 0), Plain(kept[:, i], self.decimals).to_text())
        ]
        if self.present is None:
            return _joined(*parts, b"}")
        return _joined(*parts, b"}").take(_array(self.present.cumsum() - 1, self.present))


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

    def to_text(self) -> "pa.Array":
        parts = []
        for i, (name, column) in enumerate(self.fields.items()):
            key, text = _key(name, i == 0), column.to_text()
            parts += [_joined(key, text)] if text.null_count else [key, text]
        return _joined(*parts, b"}", nulls="skip")


@dataclass
class Lists:
    offsets: Array  # (row + 1,): where each row's items start
    items: Column

    def to_json(self) -> list[Any]:
        items = self.items.to_json()
        return [items[start:end] for start, end in pairwise(self.offsets.tolist())]

    def to_arrow(self) -> "pa.Array":
        return _arrow().ListArray.from_arrays(_array(self.offsets), self.items.to_arrow())

    def to_text(self) -> "pa.Array":
        lists = _arrow().ListArray.from_arrays(_array(self.offsets), self.items.to_text())
        return _joined(b"[", _arrow().compute.binary_join(lists, _constant(b",")), b"]")


def lines_of(rows: Objects) -> bytes:
    lines = _joined(rows.to_text(), b"\n")
    _, offsets, text = lines.buffers()
    return bytes(text[: np.frombuffer(offsets, np.int32)[len(lines)]])

"""MATLAB, .npz and HDF5 files, as their arrays by path. Nothing in them is run or followed."""

import math
import struct
import warnings
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from protoserve._core.arrays import Array
from protoserve.errors import InputError, needing
from protoserve.tables.textfile import MAX_HELD_BYTES, check_unpacked, check_zip, open_bytes

Key = tuple[str, ...]
_DEEPEST, _MOST_ITEMS, _SMALL = 16, 100_000, 4096
_MATRIX, _COMPRESSED, _CELL, _OBJECT, _CHAR = 14, 15, 1, 3, 4


@dataclass(frozen=True)
class Stored:
    """An array that stays in its HDF5 file, and is read a slice at a time."""

    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: "np.dtype[Any]"
    field: str | None = None

    def __getitem__(self, where: Any) -> Array:
        import h5py

        with open_bytes(self.path) as raw, h5py.File(raw) as file:
            dataset = file[self.name]
            return np.asarray((dataset.fields(self.field) if self.field else dataset)[where])


def _check_nesting(depth: int, count: int = 0) -> None:
    if depth > _DEEPEST or count > _MOST_ITEMS:
        raise InputError(
            f"it is nested over {_DEEPEST} deep, or holds over {_MOST_ITEMS:,} items. Save the "
            "signal alone."
        )


def _leaves(key: Key, value: Any) -> Iterator[tuple[Key, Any]]:
    _check_nesting(len(key))
    if isinstance(value, dict):
        inside = list(value.items())
    elif isinstance(value, list) or getattr(value, "dtype", None) == np.dtype(object):
        inside = list(enumerate(value if isinstance(value, list) else value.flat))
        if all(isinstance(item, str | bytes) for _, item in inside):
            yield key, np.array([item for _, item in inside])
            return
    elif isinstance(value, np.ndarray) and value.dtype.names:
        inside = [(name, value[name]) for name in value.dtype.names]
    else:
        yield key, np.asarray(value)
        return
    for name, item in inside:
        yield from _leaves((*key, str(name)), item)


def read_npz(path: Path) -> dict[Key, Any]:
    check_zip(path)
    found: dict[Key, Any] = {}
    with open_bytes(path) as file, np.load(file) as archive:
        _check_nesting(0, len(archive.files))
        for name in archive.files:
            try:
                found |= _leaves(tuple(name.split("/")), archive[name])
            except ValueError as error:  # pickled objects are skipped
                if "pickle" not in str(error):
                    raise
    return found


def _count_elements(content: memoryview, order: str, path: Path, depth: int = 0) -> int:
    """Check what each element of a MAT file claims, as scipy sets memory aside on its word."""
    at = count = 0
    while at + 8 <= len(content):
        kind, size = struct.unpack_from(f"{order}II", content, at)
        size *= kind >> 16 == 0  # a small element lies within its tag
        body = content[at + 8 : at + 8 + size]
        if len(body) < size:
            raise InputError("it is truncated. Copy it again.")
        if kind == _COMPRESSED:
            unpacker = zlib.decompressobj()
            stated = struct.unpack_from(f"{order}4xI", unpacker.copy().decompress(body[:4096], 8))[
                0
            ]
            check_unpacked(path, stated, MAX_HELD_BYTES)
            body = memoryview(unpacker.decompress(body, stated + 8))
            check_unpacked(path, len(content) * len(body) // size // 4, MAX_HELD_BYTES)
        elif kind == _MATRIX and len(body) >= 24:
            flags, length = struct.unpack_from(f"{order}8xI8xI", body)
            if _CELL <= flags & 0xFF <= _CHAR:
                shape = struct.unpack_from(f"{order}{min(length // 4, 32)}I", body, 24)
                _check_nesting(
                    depth, math.prod(shape) * (flags & 0xFF <= _OBJECT or math.prod(shape) > size)
                )
        if kind in (_COMPRESSED, _MATRIX):
            _check_nesting(
                depth, count := count + 1 + _count_elements(body, order, path, depth + 1)
            )
        at += 8 + size + -size % 8 * (kind != _COMPRESSED)
    return count


def read_matlab(path: Path) -> dict[Key, Any]:
    from scipy.io import matlab

    with open_bytes(path) as file, warnings.catch_warnings(action="ignore"):
        version = matlab.matfile_version(file)[0]
        if version == 2:
            return read_hdf5(path)
        check_unpacked(path, file.seek(0, 2), MAX_HELD_BYTES)
        if version == 1:
            file.seek(126)
            order = "<" if file.read(2) == b"IM" else ">"
            _count_elements(memoryview(file.read()), order, path)
        file.seek(0)
        variables = matlab.loadmat(file, simplify_cells=True)
    return dict(_leaves((), {k: v for k, v in variables.items() if not k.startswith("__")}))


def _small(dataset: Any) -> Any:
    """MATLAB keeps text as numbers, a column to a string, and a cell as references."""
    import h5py

    if h5py.check_dtype(ref=dataset.dtype):
        items = (dataset.file[one] for one in dataset[()].flat)
        return [_small(item) for item in items if _is_matlab_text(item) and item.size <= _SMALL]
    if _is_matlab_text(dataset):
        strings = ["".join(map(chr, row)) for row in np.atleast_2d(dataset[()]).T]
        return strings[0] if len(strings) == 1 else strings
    return dataset[()]


def _is_matlab_text(item: Any) -> bool:
    return item.attrs.get("MATLAB_class") in (b"char", "char") and not item.external


def read_hdf5(path: Path) -> dict[Key, Any]:
    with needing("formats", "HDF5, and MATLAB from 7.3,"):
        import h5py
    found: dict[Key, Any] = {}
    total = visited = 0

    def visit(name: str, item: Any) -> None:
        nonlocal total, visited
        key = tuple(filter(None, name.split("/")))
        _check_nesting(len(key), visited := visited + 1)
        for attribute in item.attrs:
            if item.attrs.get_id(attribute).dtype.kind in "fiuSO":
                found.update(_leaves((*key, attribute), item.attrs[attribute]))
        if not isinstance(item, h5py.Dataset) or not item.size:
            return
        if item.external or item.is_virtual:
            raise InputError("its data lies in other files. Save it as one file.")
        total += max(item.nbytes, math.prod(item.chunks or ()) * item.dtype.itemsize)
        check_unpacked(path, total)
        check_unpacked(path, math.prod(item.chunks or ()) * item.dtype.itemsize, MAX_HELD_BYTES)
        if item.size <= _SMALL:
            found.update(_leaves(key, _small(item)))
        elif not _is_matlab_text(item):
            for field in item.dtype.names or [None]:
                kind = item.dtype[field] if field else item.dtype
                found[(*key, field) if field else key] = Stored(path, name, item.shape, kind, field)

    with open_bytes(path) as raw, h5py.File(raw) as file:
        visit("", file)
        file.visititems(visit)
    return found

"""A user's own beat positions."""

import re
from pathlib import Path

import numpy as np

from protoserve._core.arrays import Array
from protoserve.ecg.formats.annotations import read_annotations
from protoserve.errors import InputError, first_line
from protoserve.tables.table import read_table
from protoserve.tables.textfile import suffix_of

_NAMES = ("sample", "samples", "position", "peak", "peaks", "r_peak", "rpeaks", "beat", "beats")


def _listed(path: Path) -> Array:
    table = read_table(path, frozenset(_NAMES))
    header, rows, lines = table.header, table.rows, table.lines
    if header is None and rows and any(re.search(r"[^\W\deE]", cell) for cell in rows[0]):
        header, rows, lines = rows[0], rows[1:], lines[1:]
    folded = [name.strip().lower() for name in header or []]
    column = next((folded.index(name) for name in _NAMES if name in folded), None)
    if column is None and rows and len(rows[0]) > 1:
        raise InputError("cannot tell which column holds the positions. Name it `sample`.")
    samples = []
    for row, line in zip(rows, lines, strict=True):
        cell = str(row[column or 0]).strip() if (column or 0) < len(row) else ""
        if re.fullmatch(r"[1-9]\d{0,2}([,'\u00a0\u202f ]\d{3})+", cell):
            cell = re.sub(r"\D", "", cell)
        try:
            samples.append(float(cell.replace(",", ".")))
            if not (samples[-1].is_integer() and samples[-1] >= 0):
                raise ValueError
        except ValueError:
            raise InputError(
                f"{table.unit} {line}: {cell[:30]!r} is not a sample number. Give whole "
                "numbers from 0."
            ) from None
    return np.array(samples)


def read_positions(path: Path, fs: float) -> Array:
    """Sample numbers from a table, a list of lines, `.npy`, or a WFDB annotation file."""
    suffix = suffix_of(path)
    if suffix not in (".csv", ".tsv", ".txt", ".jsonl", ".parquet", ".npy"):
        return read_annotations(path, fs).samples
    try:
        return np.asarray(np.load(path, mmap_mode="r")) if suffix == ".npy" else _listed(path)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{path}: {first_line(error)}") from None

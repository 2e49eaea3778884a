"""Users' files as rows of inputs, with their ids and labels. Training and scoring share it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from protoserve._core.arrays import Array
from protoserve.errors import InputError
from protoserve.tables.columns import KNOWN_NAMES, Cells, Record, bare_series, is_bare, pick_columns
from protoserve.tables.lines import read_fasta, read_lines, read_ts
from protoserve.tables.table import Table, read_table
from protoserve.tables.textfile import open_text, stem_of, suffix_of

_FASTA = (".fasta", ".fa", ".faa", ".fna")
SUFFIXES = (*_FASTA, ".csv", ".tsv", ".txt", ".ts", ".jsonl", ".ndjson", ".json", ".parquet")


class Columns(BaseModel, frozen=True, extra="forbid"):
    """Column names; any left out is found from the header."""

    text: list[str] = []  # one name; two for pairs; one per channel for series
    label: str | None = None
    id: str | None = None


@dataclass(frozen=True)
class Rows:
    source: str
    inputs: list[Any]
    labels: list[str]  # empty unless asked for
    ids: list[str | int]
    places: list[str]  # "reviews.csv, line 7"

    def class_numbers(self, classes: Sequence[str]) -> Array:
        known = {label: i for i, label in enumerate(classes)}
        for label, place in zip(self.labels, self.places, strict=True):
            if label not in known:
                raise InputError(
                    f"{place}: the label {label!r} is not one of the training labels "
                    f"({', '.join(classes[:20])}). Correct it or drop the row."
                )
        return np.array([known[label] for label in self.labels], dtype=np.int64)

    @contextmanager
    def naming_places(self, offset: int = 0) -> Iterator[None]:
        """Turn an error about `inputs[i]` into one about the file and line that it came from."""
        try:
            yield
        except InputError as error:
            if error.row is None:
                raise
            raise InputError(f"{self.places[offset + error.row]}: {error.reason}") from None


def files_in(folder: Path, suffixes: Sequence[str]) -> list[Path]:
    """Files under `folder`, hidden ones aside."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.is_file()
        and suffix_of(path) in suffixes
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


class Trained(NamedTuple):
    """What a model remembers of its training file, which helps to read another like it."""

    classes: Sequence[str] = ()
    length: int = 0  # of a series
    columns: Columns = Columns()

    def fill(self, given: Columns, table: Table) -> Columns:
        """Use the training columns where the table has them and the caller names no others."""
        header = {name.strip().lower() for name in table.header or next(iter(table.rows), [])}
        text, label = self.columns.text, self.columns.label
        return Columns(
            text=given.text or (text if {name.lower() for name in text} <= header else []),
            label=given.label or (label if label and label.lower() in header else None),
            id=given.id,
        )


_UNTRAINED = Trained()


def _series_rows(table: Table, labelled: bool, label_first: bool, trained: Trained) -> list[Record]:
    split = bare_series(table, True, label_first)
    if labelled:
        return split
    known = all(record.label in trained.classes for record in split)
    # A row of just the model's length that ends in 0 is padded, not of class 0.
    if known and any(len(record.value) != trained.length - 1 for record in split):
        return split
    return bare_series(table, False, label_first)


def _records(
    path: Path, shape: Cells, columns: Columns, labelled: bool, trained: Trained
) -> list[Record]:
    suffix = suffix_of(path)
    if suffix == ".ts":
        return read_ts(path)
    if suffix in _FASTA:
        return read_fasta(path, default_label=stem_of(path))
    if suffix in (".txt", "") and shape.texts == 1 and not (labelled or columns.text):
        with open_text(path) as file:
            first = file.readline().lower()
        if first.startswith(">") and shape.fasta:
            return read_fasta(path, default_label=None)
        if "\t" not in first or not KNOWN_NAMES & set(first.split()):
            return read_lines(path)
    named = {name.lower() for name in (*columns.text, *trained.columns.text)}
    table = read_table(path, KNOWN_NAMES | named)
    columns = trained.fill(columns, table)
    if not shape.texts and is_bare(table):
        return _series_rows(table, labelled, suffix in (".tsv", ".txt"), trained)
    return pick_columns(table, shape, columns.text, columns.label, columns.id, labelled)


def read_rows(
    path: Path, shape: Cells, columns: Columns, *, labelled: bool, trained: Trained = _UNTRAINED
) -> Rows:
    """Read one file, or every file in a folder."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    rows = Rows(str(path), [], [], [], [])
    for file in files_in(path, SUFFIXES) if path.is_dir() else [path]:
        try:
            records = _records(file, shape, columns, labelled, trained)
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
        for record in records:
            place = f"{file}, {record.place}"
            if labelled:
                if not record.label:
                    raise InputError(f"{place}: the label is missing. Fill it in or drop the row.")
                rows.labels.append(record.label)
            rows.inputs.append(record.value)
            rows.ids.append(record.id)
            rows.places.append(place)
    if not rows.inputs:
        raise InputError(f"{path}: it holds no rows. Check the file.")
    return rows

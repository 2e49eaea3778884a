"""Finding the input, the label and the id among a table's columns."""

import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from protoserve.errors import InputError
from protoserve.tables.choosing import go_by_number, headings, name_unread_texts, series_columns
from protoserve.tables.labels import label_of
from protoserve.tables.numbers import number
from protoserve.tables.table import Table

_TEXTS: tuple[str, ...] = ("text", "sentence", "review", "tweet", "sequence", "seq", "series")
_TEXTS += ("signal", "input", "content", "comment", "message", "body", "values")
_PAIRS = (
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("sentence_a", "sentence_b"),
    ("text_a", "text_b"),
    ("text1", "text2"),
    ("question1", "question2"),
    ("first", "second"),
)
_LABELS: tuple[str, ...] = ("label", "labels", "class", "target", "category", "sentiment")
_LABELS += ("emotion", "family", "gold_label", "entailment_judgment", "tags", "y")
_IDS = ("id", "pair_id", "idx", "uid", "index", "", "unnamed: 0")
KNOWN_NAMES = frozenset((*_TEXTS, *_LABELS[:-1], "id", *(name for pair in _PAIRS for name in pair)))


class Cells(NamedTuple):
    """What one input looks like in a file."""

    texts: int  # 0 for numbers
    fasta: bool = False
    tags: bool = False  # whether a row may have several labels
    joins: bool = False  # whether several columns may make up its one text


class Record(NamedTuple):
    value: Any
    label: str | None
    id: str | int
    place: str
    group: str | None = None
    channels: tuple[str, ...] = ()  # the columns of a series that has one for each
    columns: tuple[str, ...] = ()  # of a text that has several, or of steps that go by name


class Columns(BaseModel, frozen=True, extra="forbid"):
    """Column names; any left out is found from the header."""

    text: list[str] = []  # those of a text; two for pairs; the channels or steps of a series
    label: str | None = None
    id: str | None = None
    group: str | None = Field(
        default=None, exclude_if=lambda name: name is None
    )  # a patient, an author
    encoding: str | None = Field(default=None, exclude_if=lambda name: name is None)
    tag_separator: str | None = Field(default=None, min_length=1, exclude_if=lambda mark: not mark)


def series_of(cells: Sequence[Any], place: str) -> list[float]:
    """Numbers, less the empty cells that pad a short series."""
    values = []
    for cell in cells:
        if (value := number(cell)) is None:
            raise InputError(f"{place}: {str(cell)[:40]!r} is not a number. Correct the cell.")
        values.append(value)
    while values and math.isnan(values[-1]):
        values.pop()
    return values


def _find(header: list[str], given: str | None, usual: Sequence[str]) -> int | None:
    folded = [name.strip().lower() for name in header]
    if given is None:
        return next((folded.index(name) for name in usual if name in folded), None)
    if given in header:
        return header.index(given)
    if given.strip().lower() in folded:
        return folded.index(given.strip().lower())
    raise InputError(f"there is no column {given!r}. Name one of: {', '.join(header[:20])}.")


def label_column(header: list[str], given: str | None) -> int | None:
    return _find(header, given, _LABELS)


def _is_worded(rows: list[list[Any]], column: int) -> bool:
    values = [number(row[column]) for row in rows[:20] if column < len(row)]
    return values.count(None) > sum(value == value for value in values) / 2


def _input_columns(
    header: list[str], rows: list[list[Any]], shape: Cells, given: Sequence[str], free: list[int]
) -> list[int]:
    usual = _PAIRS if shape.texts == 2 else [(name,) for name in _TEXTS]
    options = [[_find(header, name, ()) for name in given]] if given else []
    options += [[_find(header, None, [name]) for name in names] for names in usual]
    found = next(
        ([i for i in option if i is not None] for option in options if None not in option), []
    )
    if not shape.texts:
        return found or series_columns(header, free, any(map(_is_list, rows[0])))
    found = found or [i for i in free if _is_worded(rows, i)]
    if shape.joins and not given:
        titles = headings(header, rows, free)
        bodies = [i for i in found if i not in titles]
        found = titles + bodies if len(bodies) == 1 else found
    are_joined = shape.joins and (given or len(set(found) - set(headings(header, rows, free))) == 1)
    if len(found) != shape.texts and not are_joined:
        times = " twice" if shape.texts == 2 else " for each" if shape.joins else " once"
        raise InputError(
            f"cannot tell where the text is, among: {', '.join(header[:20])}. "
            f"Pass --text-column{times}."
        )
    if not shape.fasta:
        name_unread_texts(header, rows, [i for i in free if i not in found])
    return found


def _is_list(cell: Any) -> bool:
    return (
        cell.lstrip().startswith("[")
        if isinstance(cell, str)
        else isinstance(cell, list | tuple | np.ndarray)
    )


def _as_text(cell: Any) -> Any:
    """One column of a text may well hold a number alone."""
    return str(cell) if isinstance(cell, int | float) else cell


def _series(cells: list[Any], place: str) -> Any:
    """A row of numbers, or cells that each hold a list."""
    if not _is_list(cells[0]):
        return series_of(cells, place)
    if isinstance(cells[0], str):
        try:
            cells = [json.loads(cell) for cell in cells]
        except (ValueError, RecursionError):
            raise InputError(f"{place}: a cell is not a valid list of numbers.") from None
    return cells if len(cells) > 1 else cells[0]


def is_bare(table: Table, given: Columns) -> bool:
    """Whether it is rows of numbers with no header."""
    return table.header is None and bool(table.rows) and not _has_header(table, given)


def bare_series(table: Table, labelled: bool, label_first: bool) -> list[Record]:
    """The label leads in the UCR archive, and ends the row in Kaggle's files."""
    records = []
    for index, (row, line) in enumerate(zip(table.rows, table.lines, strict=True)):
        cells, label = row[0].split() if len(row) == 1 else list(row), None
        if labelled:
            while not cells[-1].strip():
                cells.pop()
            label = label_of(cells.pop(0 if label_first else -1))
        records.append(Record(series_of(cells, f"line {line}"), label, index, f"line {line}"))
    return records


def _has_header(table: Table, given: Columns) -> bool:
    """A row of numbers with some words among them is data with bad cells, which must be named."""
    row = table.rows[0]
    cells = [number(cell) for cell in (row if len(row) > 1 else row[0].split())]
    values = [value for value in cells if value is not None and math.isfinite(value)]
    names = KNOWN_NAMES | {name.lower() for name in (given.label, given.id, given.group) if name}
    if any(cell.strip().lower() in names for cell in row):
        return True
    if len(cells) > 2 and cells == list(range(len(cells))):  # as pandas names columns
        return True
    numbered = len(values) > 2 and bool((np.diff(values) == 1).all())
    return cells.count(None) > 1 and (numbered or not values)


def _may_be_data(header: list[str], rows: list[list[Any]]) -> bool:
    """Whether nothing tells a first row of texts from those below it."""
    named = any(name.lower() in KNOWN_NAMES or name.lower() in _IDS for name in header)
    words_over_numbers = any(
        number(name) is None and not _is_worded(rows, i) for i, name in enumerate(header)
    )
    return not (named or words_over_numbers)


def pick_columns(table: Table, shape: Cells, given: Columns, labelled: bool) -> list[Record]:
    (header, rows, lines), texts = table.headed(), given.text
    if not rows:
        return []
    label_at, id_at = label_column(header, given.label), _find(header, given.id, _IDS)
    group_at = _find(header, given.group, ())
    if label_at is None and labelled:
        raise InputError(
            f"cannot tell where the label is, among: {', '.join(header[:20])}. Pass --label-column."
        )
    free = [i for i in range(len(header)) if i not in (label_at, id_at, group_at)]
    columns = _input_columns(header, rows, shape, texts, free)
    if not columns:
        raise InputError("it has no column for the series. Add one, or name it with --text-column.")
    unnamed = not (texts or given.label or given.id)
    if shape.texts and table.header is None and unnamed and _may_be_data(header, rows):
        cure = "rename the file to .txt to read every line" if len(header) == 1 else "add a header"
        raise InputError(
            f"is {header[columns[0]][:40]!r} a header or a text? Pass --text-column with it, "
            f"or {cure}."
        )
    records, names = [], tuple(header[i] for i in columns)
    are_joined = shape.texts == 1 and len(names) > 1
    are_named_steps = not shape.texts and len(names) > 1 and not go_by_number(names)
    remembered = names if are_joined or are_named_steps else ()
    for index, (row, line) in enumerate(zip(rows, lines, strict=True)):
        place = f"{table.unit} {line}"
        if any(cell.strip() for cell in row[len(header) :]):
            raise InputError(
                f"{place} has {len(row)} cells and the header has {len(header)}. "
                "Put quotes around a text that holds the separator."
            )
        full = row + [""] * (len(header) - len(row))
        cells = [full[i] for i in columns]
        if not shape.texts:
            value: Any = _series(cells, place)
        else:
            cells = ["" if cell is None else cell for cell in cells]
            value = cells if shape.texts == 2 else cells[0]
            if are_joined:
                value = dict(zip(names, map(_as_text, cells), strict=True))
        row_id = index if id_at is None else full[id_at]
        row_id = row_id if isinstance(row_id, int | str) else str(row_id)
        named = None if label_at is None else label_of(full[label_at])
        group = None if group_at is None else label_of(full[group_at])
        listed = (
            not shape.texts
            and _is_list(cells[0])
            and (len(cells) > 1 or names[0].lower() not in _TEXTS)
        )
        records.append(Record(value, named, row_id, place, group, names * listed, remembered))
    return records

"""CSV, TSV, JSONL and Parquet files as plain tables."""

import csv
import io
import json
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from protoserve.errors import InputError, first_line
from protoserve.tables.textfile import open_text, suffix_of

_NUMBER = re.compile(r"[-+\d.,eE ]+|NaN")
_SEPARATORS = "\t,;|"
csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class Table:
    """`header` is None for delimited text, whose first row may or may not be one."""

    header: list[str] | None
    rows: list[list[Any]]
    lines: list[int]  # where each row starts in the file
    unit: str = "line"


def read_table(path: Path, known_names: frozenset[str]) -> Table:
    """`known_names` are column names, in lower case, that give a header away."""
    suffix = suffix_of(path)
    if suffix == ".parquet":
        return _parquet(path)
    with open_text(path, newline="") as file:
        text = file.read().rstrip("\x1a")
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _json(text)
    return _delimited(text, known_names)


def _parquet(path: Path) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.read_table(path)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"it is not readable Parquet ({first_line(error)}).") from None
    rows = [list(row) for row in zip(*(column.to_pylist() for column in table), strict=True)]
    return Table(table.column_names, rows, list(range(1, len(rows) + 1)), "row")


def _json(text: str) -> Table:
    as_list = text.lstrip().startswith("[")
    records: dict[int, Any] = {}
    for number, line in enumerate([text] if as_list else io.StringIO(text, newline=None), start=1):
        try:
            if line.strip():
                records[number] = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"line {number} is not valid JSON ({first_line(error)}).") from None
    unit = "item" if as_list else "line"
    if as_list:
        records = dict(enumerate(records[1], start=1))
    for number, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f'{unit} {number} must be an object, such as {{"text": "..."}}.')
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    rows = [[record.get(key) for key in header] for record in records.values()]
    return Table(header, rows, list(records), unit)


def _split(text: str, separator: str, limit: int | None = None) -> dict[int, list[str]]:
    """Non-empty rows by line number. Quotes that do not pair up in a TSV are part of the text."""
    for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONE):
        reader = csv.reader(
            io.StringIO(text, newline=""),
            delimiter=separator,
            quoting=csv.QUOTE_NONE if quoting else csv.QUOTE_MINIMAL,
            skipinitialspace=True,
            strict=True,
        )
        rows, line = {}, 1
        try:
            for row in islice(reader, limit):
                if any(cell.strip() for cell in row):
                    rows[line] = row
                line = reader.line_num + 1
        except csv.Error:
            if separator == "\t" or limit:
                continue
            raise InputError(
                f"line {line} has a quote that does not pair up. Double the quotes inside a cell."
            ) from None
        return rows
    raise InputError("it is not delimited text. Save it as CSV.")


def _names_a_column(row: list[str], known_names: frozenset[str]) -> bool:
    return any(cell.strip().lower() in known_names for cell in row)


def _delimited(text: str, known_names: frozenset[str]) -> Table:
    def fit(separator: str) -> tuple[bool, float, int]:
        rows = list(_split(text, separator, limit=60).values())
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width, count = widths.most_common(1)[0] if widths else (1, 0)
        named = any(len(row) > 1 and _names_a_column(row, known_names) for row in rows[:10])
        # Of two separators that fit, the comma is the decimal mark.
        return named, round(count / max(len(rows), 1), 1), width * (separator != ",")

    separator = max(_SEPARATORS, key=fit)
    named, agreement, _ = fit(separator)
    lines = [line.strip('" \r\n') for line in islice(io.StringIO(text, newline=""), 10)]
    if not named and (agreement == 0 or _names_a_column(lines, known_names)):
        # One column: a comma in it is text, unless the writer quoted it.
        separator = "\t"
    rows = _split(text, separator)
    numbers, cells = list(rows), list(rows.values())
    headers = [i for i, row in enumerate(cells[:10]) if _names_a_column(row, known_names)]
    usual = Counter(map(len, cells)).most_common(1)[0][0] if cells else 0
    filled = [[cell for cell in row if cell.strip()] for row in cells[:10]]
    # Titles and comments above the table fill fewer cells than its rows do, and are not numbers.
    wide = [
        i
        for i, row in enumerate(filled)
        if (len(row) >= min(usual, 2) and len(cells[i]) >= usual)
        or all(map(_NUMBER.fullmatch, row))
    ]
    first = next((i for i in headers if i in wide), wide[0] if wide else 0)
    if (
        first in headers
        and wide
        and wide[0] < first
        and len(filled[wide[0]]) >= len(filled[first]) > 2
    ):
        first = wide[0]  # the known name was a cell of the data
    return Table(None, cells[first:], numbers[first:])

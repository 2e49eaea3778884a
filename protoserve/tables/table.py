"""CSV, TSV, JSONL, Parquet and Excel files, and data frames, as plain tables."""

import io
import json
import re
import warnings
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from protoserve.errors import InputError, InputWarning, beyond_slim, first_line
from protoserve.tables.dialect import Dialect, names_a_column, sniff
from protoserve.tables.excel import EXCEL, read_sheets
from protoserve.tables.filetype import seems
from protoserve.tables.numbers import number
from protoserve.tables.textfile import read_text, suffix_of

_LINE_END = re.compile(r"\r\n?|\n")
_GARBLED = re.compile(r"[À-ÿ]{4}|Ã[\xa0-\xbf]|â€|\ufffd")


@dataclass(frozen=True)
class Table:
    """`header` is None where the first row may or may not be one."""

    header: list[str] | None
    rows: list[list[Any]]
    lines: list[int]  # where each row starts in the file
    unit: str = "line"

    def headed(self) -> tuple[list[str], list[list[Any]], list[int]]:
        if self.header is not None:
            return self.header, self.rows, self.lines
        return [name.strip() for name in next(iter(self.rows), [])], self.rows[1:], self.lines[1:]


def text_of(path: Path, encoding: str | None) -> str:
    text = read_text(path, encoding)
    if "\0" in text[:4096] or text.startswith(("<?xml", "%PDF")):
        raise InputError(f"it seems to be {seems(path)}. Save it as CSV, JSON lines or .xlsx.")
    if encoding is None and (found := _GARBLED.search(text)):
        warnings.warn(
            f"{path}: some of its text reads as {found[0]!r}. If it is not in UTF-8, UTF-16 or "
            "Windows-1252, pass --encoding, such as cp1251.",
            InputWarning,
            stacklevel=1,
        )
    return text


def read_table(path: Path, known_names: Collection[str], encoding: str | None = None) -> Table:
    """`known_names` are column names, in lower case, that give a header away."""
    suffix = suffix_of(path)
    if suffix == ".parquet":
        return _parquet(path)
    if suffix in EXCEL:
        sheets = [_below_titles(rows, known_names, "row") for rows in read_sheets(path) or [{}]]
        return next((s for s in sheets if names_a_column(s.headed()[0], known_names)), sheets[0])
    text = text_of(path, encoding)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _json(text)
    dialect = sniff(text, known_names)
    try:
        rows = dict(dialect.rows(text))
    except InputError:
        if dialect.separator != "\t":
            raise
        rows = dict(dialect._replace(quote=None).rows(text))  # in a TSV, it is part of the text
    if line := _swallowing_line(rows, text, dialect):
        if dialect.separator == "\t":
            rows = dict(dialect._replace(quote=None).rows(text))
        else:
            warnings.warn(
                f"{path}: a quote on line {line} makes one cell of lines that look like rows. If "
                "they are rows, put that text in quotes, and double the quotes inside it.",
                InputWarning,
                stacklevel=1,
            )
    return _below_titles(rows, known_names, "line")


def _swallowing_line(rows: dict[int, list[str]], text: str, dialect: Dialect) -> int | None:
    """Where two stray quotes have paired up across lines that are each a row by themselves."""
    spread = {
        line: count
        for line, row in rows.items()
        if len(row) > 1 and (count := sum(len(_LINE_END.findall(cell)) for cell in row))
    }
    lines = _LINE_END.split(text) if spread else []
    for line, count in spread.items():
        own = [one.split(dialect.separator) for one in lines[line - 1 : line + count] if one]
        numeric = [i for i, cell in enumerate(rows[line]) if cell and number(cell) is not None]
        if dialect.separator == "\t":
            swallowed = all(len(cells) == len(rows[line]) for cells in own)
        else:  # prose has commas of its own, so only a column of numbers can tell
            swallowed = bool(numeric) and all(
                len(cells) >= len(rows[line]) and number(cells[i]) is not None
                for cells in own
                for i in numeric
            )
        if swallowed:
            return line
    return None


def is_frame(value: Any) -> bool:
    """Of pandas, Polars or Arrow."""
    return hasattr(value, "columns") or hasattr(value, "column_names")


def frame_table(frame: Any) -> Table:
    with beyond_slim("Reading a table"):
        import pyarrow as pa

    if hasattr(frame, "iloc"):  # Arrow refuses the columns of mixed types that pandas allows
        header = list(map(str, frame.columns))
        rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    else:
        header = (table := pa.table(frame)).column_names
        rows = [list(row) for row in zip(*(column.to_pylist() for column in table), strict=True)]
    return Table(header, rows, list(range(1, len(rows) + 1)), "row")


def _parquet(path: Path) -> Table:
    with beyond_slim("Reading a table"):
        import pyarrow as pa
    with beyond_slim("Reading a table"):
        import pyarrow.parquet as pq

    try:
        with path.open("rb") as file:
            return frame_table(pq.ParquetFile(file).read())
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"it is not readable Parquet ({first_line(error)}).") from None


def _json(text: str) -> Table:
    as_list = text.lstrip().startswith("[")
    records: dict[int, Any] = {}
    for place, line in enumerate([text] if as_list else io.StringIO(text, newline=None), start=1):
        try:
            if line.strip():
                records[place] = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"line {place} is not valid JSON ({first_line(error)}).") from None
    unit = "item" if as_list else "line"
    if as_list:
        records = dict(enumerate(records[1], start=1))
    for place, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f'{unit} {place} must be an object, such as {{"text": "..."}}.')
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    rows = [[record.get(key) for key in header] for record in records.values()]
    return Table(header, rows, list(records), unit)


def _below_titles(rows: dict[int, list[str]], known_names: Collection[str], unit: str) -> Table:
    """Titles and comments above a table fill fewer cells than its rows do, and are not numbers."""
    cells = list(rows.values())
    headers = [i for i, row in enumerate(cells[:10]) if names_a_column(row, known_names)]
    usual = Counter(map(len, cells)).most_common(1)[0][0] if cells else 0
    filled = [[cell for cell in row if cell.strip()] for row in cells[:10]]
    wide = [
        i
        for i, row in enumerate(filled)
        if (len(row) >= min(usual, 2) and len(cells[i]) >= usual)
        or None not in map(number, " ".join(row).split())
    ]
    first = next((i for i in headers if i in wide), wide[0] if wide else 0)
    if wide and len(filled[wide[0]]) >= len(filled[first]) > 2:
        first = wide[0]  # the known name was a cell of the data
    return Table(None, cells[first:], list(rows)[first:], unit)

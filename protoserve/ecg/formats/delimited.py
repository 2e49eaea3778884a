"""CSV, TSV and plain text, parsed a chunk at a time."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from protoserve._core.arrays import Array
from protoserve.ecg.formats.channels import HEAD_ROWS, Sheet, recording_of
from protoserve.ecg.formats.dialect import MISSING, Dialect, sniff
from protoserve.ecg.formats.recording import Recording, start_in
from protoserve.errors import InputError
from protoserve.tables.textfile import open_text

_SNIFFED_LINES, _MOST_SNIFFED_LINES = 2_000, 2_000_000
_LONGEST_LINE = 1 << 16
_CHUNK_CHARACTERS = 4 << 20
_FOOTER_LINES = 3
_DAY_S = 86_400


def _first_lines(file: IO[str]) -> list[str]:
    """Enough lines to be well into the numbers, even if the recording starts with a gap."""
    lines: list[str] = []
    numeric = 0
    while numeric < _SNIFFED_LINES and len(lines) < _MOST_SNIFFED_LINES:
        if not (line := file.readline(_LONGEST_LINE)):
            break
        if len(line) == _LONGEST_LINE:
            raise InputError(f"line {len(lines) + 1} is very long. Save one sample to a line.")
        lines.append(line.rstrip("\n"))
        numeric += bool(re.search(r"\d", line))
    return lines


def _clock_seconds(cells: "pd.Series[Any]") -> Array:
    """Seconds since midnight or since the start; with a year-first date, since 1970."""
    text = cells.astype("string").str.replace(",", ".")
    dated = pd.to_datetime(
        text.where(text.str.match(r"\d{4}-")), format="ISO8601", errors="coerce", utc=True
    )
    if dated.notna().any():
        return np.asarray((dated - pd.Timestamp(0, tz="UTC")).dt.total_seconds())
    parts = text.str.extract(r"(?:(\d+):)?(\d+):(\d\d(?:\.\d+)?)").astype(float)
    hours = parts[0].fillna(0)
    twelve = text.str.contains(r"(?i)[ap]m", na=False)
    hours = hours.where(~twelve, hours % 12 + 12 * text.str.contains(r"(?i)pm", na=False))
    return np.asarray(hours * 3600 + parts[1] * 60 + parts[2])


def _numbers(cells: "pd.Series[Any]", decimal: str) -> tuple[Array, Array]:
    """The values, and which cells were neither a number nor empty."""
    if cells.dtype.kind in "fiu":
        return cells.to_numpy(np.float64), np.zeros(len(cells), dtype=bool)
    text = cells.astype("string").str.strip(" \t\"'\x1a").str.replace("−", "-")
    grouping = "." if decimal == "," else ","
    text = text.str.replace(f"[{grouping}'’\u00a0\u202f ]([0-9]{{3}})", r"\1", regex=True)
    values = pd.to_numeric(text.str.replace(decimal, "."), errors="coerce").to_numpy(
        np.float64, na_value=np.nan
    )
    return values, np.isnan(values) & ~(text.isna() | text.isin(MISSING)).to_numpy()


def _parse(text: str, dialect: Dialect) -> pd.DataFrame:
    width = len(dialect.names)
    if "#" in text:
        text = re.sub(r"(?m)^\s*#(?!N/A).*\n?", "", text)
    if dialect.clocks and dialect.separator == r"\s+":
        text = re.sub(r"[\[\]]", '"', text)
    separator = dialect.separator if len(dialect.separator) == 1 else " "
    # A first row of the full width fixes the columns, whatever the chunk starts with.
    frame: pd.DataFrame = pd.read_csv(
        io.StringIO(separator.join(["nan"] * width) + "\n" + text),
        sep=dialect.separator,
        header=None,
        usecols=range(width),
        decimal=dialect.decimal,
        quotechar=dialect.quote,
        na_values=list(MISSING),
        skipinitialspace=True,
        skip_blank_lines=not dialect.blank_is_missing,
        low_memory=False,
    )
    return frame.iloc[1:]


def _chunks(path: Path, dialect: Dialect, size: int) -> Iterator[tuple[pd.DataFrame, bool]]:
    """Parsed chunks, and whether each is the last."""
    with open_text(path) as file:
        for _ in islice(file, dialect.skipped):
            pass
        text = file.read(size) + file.readline(_LONGEST_LINE)
        while text:
            following = file.read(size) + file.readline(_LONGEST_LINE)
            if len(following) < 1000:  # keep a footer with the rows before it
                text, following = (text + following).rstrip("\n\x1a") + "\n", ""
            yield _parse(text, dialect), not following
            text = following


def _start(path: Path, dialect: Dialect) -> str | None:
    """The first time stamp, unless it may be the time since the start."""
    for column in sorted(dialect.clocks):
        first = str(next(_chunks(path, dialect, 1))[0][column].iloc[0])
        if re.match(r"\d{4}-|(?!00?:)\d\d?:\d\d:\d\d", first) and (start := start_in(first)):
            return start
    return None


def open_delimited(path: Path, fs: float | None, lead: str | None) -> Recording:
    with open_text(path) as file:
        lines = _first_lines(file)
    dialect = sniff(lines)

    def read(
        columns: Sequence[int], size: int = _CHUNK_CHARACTERS, strict: bool = True
    ) -> Iterator[list[Array]]:
        row, latest = 0, dict.fromkeys(dialect.clocks, np.nan)
        for frame, last in _chunks(path, dialect, size):
            found, end = [], len(frame)
            for column in columns:
                if column in dialect.clocks:
                    values = _clock_seconds(frame[column])
                    known = np.isfinite(values)
                    if known.any():  # a time of day starts again at midnight
                        before = values[known][0] if np.isnan(latest[column]) else latest[column]
                        if values[known].max() < _DAY_S:
                            values = values.copy()
                            values[known] = np.unwrap(
                                np.append(before, values[known]), period=_DAY_S
                            )[1:]
                        latest[column] = values[known][-1]
                else:
                    values, wrong = _numbers(frame[column], dialect.decimal)
                    if wrong.any() and last and wrong.argmax() >= len(frame) - _FOOTER_LINES:
                        end = min(end, int(wrong.argmax()))
                    elif wrong.any() and strict:
                        raise InputError(
                            f"column {column + 1} is not a number in data row "
                            f"{row + int(wrong.argmax()) + 1}. "
                            "Correct the cell, or leave it empty."
                        )
                found.append(values)
            row += len(frame)
            yield [values[:end] for values in found]

    size = max(sum(map(len, lines)) + len(lines), HEAD_ROWS * (len(lines[-1]) + 1))
    head = next(read(range(len(dialect.names)), min(size, 4 * _CHUNK_CHARACTERS), strict=False))
    sheet = Sheet(
        dialect.names, head, dialect.clocks, read, dialect.stated_fs, _start(path, dialect)
    )
    return recording_of(sheet, fs, lead)

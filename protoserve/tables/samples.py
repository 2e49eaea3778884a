"""Long tables of numbers, read a piece at a time.

Lines above the numbers may hold a name or a birth date, so no message here quotes them.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.errors import InputError
from protoserve.tables.clocks import CLOCK, TimeColumn, joining_dates
from protoserve.tables.dialect import Dialect, sniff
from protoserve.tables.numbers import MISSING, decimal_mark, number

LONGEST_LINE = 1 << 16
_MOST_SNIFFED_LINES = 2_000_000
_FOOTER_LINES = 3
_MOST_ROWS_BEFORE_A_MISTAKE = 6


class Grid(NamedTuple):
    dialect: Dialect
    above: list[str]  # the lines before the data
    first: list[str]  # the first row's cells
    width: int
    decimal: str
    clocks: frozenset[int]
    blank_is_missing: bool
    dates_apart: bool  # whether a column of dates stands before one of times


def first_lines(pieces: Iterable[str], count: int) -> list[str]:
    """Until `count` have a digit, even if the numbers start with a gap."""
    lines: list[str] = []
    for piece in pieces:
        for line in piece[:-1].split("\n"):
            if len(line) > LONGEST_LINE:
                raise InputError("a line is very long. Save one sample to a line.")
            lines.append(line)
            count -= bool(re.search(r"\d", line))
            if not count or len(lines) >= _MOST_SNIFFED_LINES:
                return lines
    return lines


def _is_value(cell: str) -> bool:
    return cell.lower() not in MISSING and (number(cell) is not None or bool(CLOCK.fullmatch(cell)))


def _shape(cells: list[str]) -> tuple[bool, ...]:
    """Which cells hold a number, a time or nothing, as opposed to words."""
    return tuple(cell.lower() in MISSING or _is_value(cell) for cell in cells)


def _is_decimal_comma(lines: list[str], above: list[str]) -> bool:
    """Whether lines such as `-12,5` are one number each, or two columns."""
    if not all(re.fullmatch(r"[-−]?\d+(,\d+([eE][-+]?\d+)?)?", line.strip()) for line in lines):
        return False
    wholes = [int(line.replace("−", "-").split(",")[0]) for line in lines[:50]]
    counting = all(a < b for a, b in pairwise(wholes))
    telling = any(re.search(r"^[-−]0,|,0\d|^[^,]*$", line) for line in lines)
    header = next((line for line in reversed(above) if line.strip()), ",")
    unit_then_blank = "v" in header.lower()[-2:] and not above[-1].strip()
    alone = "," not in header or unit_then_blank
    return not counting and (telling or alone)


def _dialect(body: list[str], head: list[str]) -> Dialect:
    """Only numbers can be parted by spaces, or have a comma of their own."""
    dialect, spaced = sniff("\n".join(body), least=0.5), r"\s*-?[\d,]+( +-?[\d,]+)+\s*"
    dialect = dialect._replace(quote="'") if head and head[0].startswith("'") else dialect
    if dialect.separator == ",":
        if all(re.fullmatch(spaced, line) and ", " not in line for line in body):
            return dialect._replace(separator=" ")
        words = [i for i, line in enumerate(head) if not all(_shape(dialect.cells(line)))]
        end = words[-1] + 1 if words else 0
        end += end < len(head) and not head[end].strip()
        return dialect._replace(separator="\t") if _is_decimal_comma(body, head[:end]) else dialect
    spaces = sum(len(line.split()) > 1 and dialect.separator not in line for line in body)
    return dialect._replace(separator=" ") if spaces > len(body) / 2 else dialect


def _pattern(cells: list[str]) -> str:
    return re.sub(r"\d", "0", "\t".join(cell.lstrip("-−+") for cell in cells))


def _resembles(cells: list[str], rows: list[list[str]]) -> bool:
    """Whether a line above the data is one more of its rows, perhaps with one letter mistyped."""
    own, usual = _pattern(cells), set(map(_pattern, rows))
    if own not in usual:
        alike = (other for other in usual if len(other) == len(own) > 3)
        return any(sum(map(str.__ne__, own, other)) == 1 for other in alike)
    values = [value for row in rows if (value := number(row[0])) is not None]
    if len(cells) > 1 or not values or (value := number(cells[0])) is None:
        return any(cells)
    spread = np.nanmax(values) - np.nanmin(values)  # a lone number may be a header's, as its rate
    return bool(np.nanmin(values) - spread <= value <= np.nanmax(values) + spread)


def grid_of(lines: list[str]) -> Grid:
    digits = [i for i, line in enumerate(lines) if re.match(r"(?!\s*#).*\d", line)]
    tail = digits[len(digits) // 2 :][:400]
    tail = tail[:-_FOOTER_LINES] or tail  # a footer is no guide
    if not tail:
        raise InputError("it holds no numbers in its first lines. Give a file of ECG samples.")
    dialect = _dialect([lines[i] for i in tail], lines[: tail[0]])
    rows = [dialect.cells(lines[i]) for i in tail]
    shape = Counter(map(_shape, rows)).most_common(1)[0][0]
    if not any(shape):
        raise InputError("its lines are not numbers. For text, pass --model with a text bundle.")

    def is_data(line: str) -> bool:
        cells = dialect.cells(line)
        if sum(map(_is_value, cells)) > max(len(shape) / 2, 1):
            return True  # even with a bad cell, which must be reported and not taken for a name
        fits = all(found or not due for found, due in zip(_shape(cells), shape, strict=False))
        return fits and len(cells) >= len(shape) - 1 and (any(cells) or line.strip() == '""')

    # Data starts at the first of three such lines in a row: a lone number may be a header's.
    filled = [i for i, line in enumerate(lines) if line.strip()]
    start = next(
        i
        for k, i in enumerate(filled)
        if i == tail[0] or all(is_data(lines[j]) for j in filled[k : k + 3])
    )
    # A bad cell in the first rows must not turn those above it into a header.
    just_above = [i for i in filled if i < start][-_MOST_ROWS_BEFORE_A_MISTAKE:]
    nearby = [dialect.cells(lines[i]) for i in filled if start <= i < start + 400] + rows
    start = next((i for i in just_above if _resembles(dialect.cells(lines[i]), nearby)), start)
    numbered = [str(i) for i in range(len(shape))]  # as pandas names columns
    start += len(shape) > 1 and dialect.cells(lines[start]) in (numbered, ["", *numbered[:-1]])
    blanks = sum(not line.strip() for line in lines[start : digits[-1]])
    blank_is_missing = len(shape) == 1 and blanks < 0.45 * (digits[-1] - start)
    leading = start - max((i + 1 for i in filled if i < start), default=0)
    first_line = "".join(lines[start : start + 1])
    dated_line = joining_dates(dialect.tidied(first_line), dialect.separator)
    first = dialect.cells(dated_line)
    cells = [pair for row in [first, *rows] for pair in enumerate(row[: len(shape)])]
    clocks = frozenset(i for i, cell in cells if CLOCK.fullmatch(cell))
    return Grid(
        dialect,
        lines[: start - leading * (blank_is_missing and leading > 2)],
        first,
        max(len(shape), len(first) * all(_shape(first))),  # a column may end early
        decimal_mark([cell for i, cell in cells if i not in clocks and _is_value(cell)]),
        clocks,
        blank_is_missing,
        dated_line != dialect.tidied(first_line),
    )


def _data(pieces: Iterable[str], grid: Grid) -> Iterator[str]:
    """Without the header and comments. Blank lines count only if something follows them."""
    skipped, blanks = len(grid.above), 0
    for text in pieces:
        *gone, text = text.split("\n", skipped)
        skipped -= len(gone)
        if "#" in text:
            text = re.sub(r"(?m)^[ \t]*#(?!N/A|DIV|VAL|NUM|REF).*\n", "", text)
        if body := grid.dialect.tidied(text).rstrip("\n\x1a"):
            body = joining_dates(body, grid.dialect.separator) if grid.dates_apart else body
            yield "\n" * blanks * grid.blank_is_missing + body + "\n"
        blanks = len(text) - len(text.rstrip("\n")) + (-1 if body else blanks)


def _cells(column: Any) -> Array:
    """Arrow's `to_numpy` imports pandas, which takes longer than scoring a short file."""
    if column.null_count or column.type == "string":
        return np.asarray(column.to_numpy())
    return np.concatenate([np.from_dlpack(chunk) for chunk in column.chunks])


def _quickly(text: str, grid: Grid, columns: Sequence[int]) -> list[Any] | None:
    """By pyarrow, if every row is whole and every number plain."""
    import pyarrow as pa
    from pyarrow import csv

    types = {f"f{i}": pa.string() if i in grid.clocks else pa.float64() for i in columns}
    try:
        table = csv.read_csv(
            pa.py_buffer(text.encode(errors="replace")),
            csv.ReadOptions(
                use_threads=False, block_size=4 * len(text), autogenerate_column_names=True
            ),
            csv.ParseOptions(
                delimiter=grid.dialect.separator,
                quote_char=grid.dialect.quote,
                ignore_empty_lines=not grid.blank_is_missing,
            ),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                include_missing_columns=True,
                decimal_point=grid.decimal,
                null_values=["", "NA"],
            ),
        )
    except pa.ArrowInvalid:
        return None
    lines = text.count("\n") - (0 if grid.blank_is_missing else text.count("\n\n"))
    return list(map(_cells, table)) if table.num_rows == lines else None


def _parsed(text: str, grid: Grid, columns: Sequence[int]) -> tuple[list[Any], Array]:
    """The columns, and the (row, column) of each cell that is no number."""
    if (found := _quickly(text, grid, columns)) is not None:
        return found, np.zeros((0, 2), int)
    lines = (line for line in text[:-1].split("\n") if grid.blank_is_missing or line.strip())
    rows = list(map(grid.dialect.cells, lines))
    cells = [[row[i] if i < len(row) else "" for row in rows] for i in columns]
    found = [
        own if i in grid.clocks else [number(cell, grid.decimal) for cell in own]
        for i, own in zip(columns, cells, strict=True)
    ]
    return found, np.argwhere(np.equal(np.array(found, dtype=object).T, np.array(None)))


def read_columns(
    pieces: Iterable[str],
    grid: Grid,
    columns: Sequence[int],
    clocks: Mapping[int, TimeColumn],
    strict: bool = True,
) -> Iterator[list[Array]]:
    """Times are in seconds, by a new `TimeColumn` for each column of them.

    Words in the last three rows are a footer, unless numbers follow. Elsewhere they are a mistake.
    """
    seen = 0
    mistake: tuple[int, int] | None = None
    for text in _data(pieces, grid):
        found, wrong = _parsed(text, grid, columns)
        values = [
            clocks[i].seconds(own) if i in clocks else np.asarray(own, np.float64)
            for i, own in zip(columns, found, strict=True)
        ]
        if strict and len(wrong) and not mistake:
            mistake = seen + wrong[0, 0], columns[wrong[0, 1]]
        yield [own[: max(mistake[0] - seen, 0)] for own in values] if mistake else values
        first_row, seen = seen, seen + len(values[0])
        if not mistake:
            continue
        after = values[columns.index(mistake[1])][max(mistake[0] - first_row, 0) :]
        if seen - mistake[0] > _FOOTER_LINES or np.isfinite(after).any():
            raise InputError(
                f"column {mistake[1] + 1} is not a number in data row {mistake[0] + 1}. "
                "Correct the cell, or leave it empty."
            )

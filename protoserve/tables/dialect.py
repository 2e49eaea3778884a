"""How delimited text is cut into cells."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from protoserve.errors import InputError

csv.field_size_limit(2**31 - 1)
_BRACKETS = str.maketrans("[]\t", '"" ')


class Dialect(NamedTuple):
    separator: str  # a space stands for any run of white space
    quote: str | None = '"'

    def tidied(self, text: str) -> str:
        if self.separator != " ":
            return text
        text = text.translate(_BRACKETS)  # rdsamp puts its times in them
        while "  " in text:
            text = text.replace("  ", " ")
        return text.replace("\n ", "\n").replace(" \n", "\n").strip(" ")

    def cells(self, line: str) -> list[str]:
        cells = self.tidied(line).split(self.separator)
        if self.quote and (self.quote in line or "[" in line):
            options = {"delimiter": self.separator, "quotechar": self.quote}
            cells = next(csv.reader([self.tidied(line)], skipinitialspace=True, **options))  # type: ignore[arg-type]
        return [cell.strip() for cell in cells]

    def rows(self, text: str) -> Iterator[tuple[int, list[str]]]:
        """The rows that hold anything, each with the number of its first line."""
        reader = csv.reader(
            io.StringIO(text, newline=""),
            delimiter=self.separator,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        line = 1
        try:
            for row in reader:
                if any(cell.strip() for cell in row):
                    yield line, row
                line = reader.line_num + 1
        except csv.Error:
            raise InputError(
                f"line {line} has a quote that does not pair up. Double the quotes inside a cell."
            ) from None


def names_a_column(row: list[str], known_names: Collection[str]) -> bool:
    return any(cell.strip().lower() in known_names for cell in row)


def _first_rows(text: str, dialect: Dialect) -> list[list[str]]:
    with suppress(InputError):
        return [row for _, row in islice(dialect.rows(text), 60)]
    return [row for _, row in islice(dialect._replace(quote=None).rows(text), 60)]


def sniff(text: str, known_names: Collection[str] = (), least: float = 0) -> Dialect:
    """The separator that gives a header with known names, or else the most even rows.

    It must split more than the share `least` of them. A single column gets a tab.
    """
    quote = "'" if not known_names and text.lstrip().startswith("'") else '"'

    def fit(separator: str) -> tuple[bool, bool, float, int]:
        rows = _first_rows(text, Dialect(separator, quote))
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width, count = widths.most_common(1)[0] if widths else (1, 0)
        named = any(len(row) > 1 and names_a_column(row, known_names) for row in rows[:10])
        agreement = round(count / max(len(rows), 1), 1)
        splits = agreement > 0 and widths.total() > least * len(rows)
        # Of two separators that fit, the comma is the decimal mark.
        return named, splits, agreement, width * (separator != ",")

    separator = max("\t,;|", key=fit)
    named, splits, *_ = fit(separator)
    lines = [line.strip('" \r\n') for line in islice(io.StringIO(text, newline=""), 10)]
    alone = not named and (not splits or names_a_column(lines, known_names))
    return Dialect("\t" if alone else separator, quote)

"""Which of a table's columns make up an input, where there are several that could."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

from protoserve.errors import InputWarning
from protoserve.tables.numbers import number

_HEADINGS = ("subject", "title", "headline")
_ABOUT_A_ROW = re.compile(
    r"(subject|patient|participant|person|user|group|fold|split|trial|session|run|recording)"
    r"([ _]?(id|no|nr|number))?|.*[ _]id"
)
_NUMBERED = re.compile(r"(\D*?)((?:(?<![^\W_])-)?\d+(?:\.\d+)?)(\D*)")
_SAMPLED = 50  # rows
_FEWEST_STEPS = 4  # of one name, that show a table to have a column for each step


def _cells(rows: Sequence[Sequence[Any]], column: int) -> list[str]:
    cells = (row[column] for row in rows[:_SAMPLED] if column < len(row))
    return [cell for cell in cells if isinstance(cell, str) and cell.strip()]


def _holds_words(rows: Sequence[Sequence[Any]], column: int, fewest: int) -> bool:
    """Whether most of its cells have so many words, and are no numbers or codes."""
    cells = _cells(rows, column)
    counts = [len(re.findall(r"\b[^\W\d_]{2,}\b", cell)) for cell in cells if number(cell) is None]
    return sum(count >= fewest for count in counts) > len(cells) / 2


def headings(header: list[str], rows: Sequence[Sequence[Any]], free: Sequence[int]) -> list[int]:
    """Those of the `free` columns that hold a text's subject or title."""
    return [i for i in free if header[i].strip().lower() in _HEADINGS and _holds_words(rows, i, 1)]


def _warn_of(left: Sequence[str], cure: str) -> None:
    if left:
        names = ", ".join(map(repr, left[:10]))
        warnings.warn(f"the column(s) {names} were not read. {cure}", InputWarning, stacklevel=1)


def name_unread_texts(header: list[str], rows: Sequence[Sequence[Any]], free: list[int]) -> None:
    titles = headings(header, rows, free)
    left = [header[i] for i in free if i in titles or _holds_words(rows, i, 3)]
    _warn_of(left, "A model reads several if it is trained with --text-column for each.")


def _in_numbered_order(header: list[str], columns: Sequence[int]) -> list[int]:
    """Only those that belong to a family such as t0, t1, t10. Each family keeps its places."""
    families: dict[tuple[str, str], list[tuple[float, int]]] = {}
    for i in columns:
        if found := _NUMBERED.fullmatch(header[i].strip().lower()):
            families.setdefault((found[1], found[3]), []).append((float(found[2]), i))
    by_place = {
        place: column
        for family in families.values()
        if len(family) >= _FEWEST_STEPS
        for (_, place), (_, column) in zip(family, sorted(family), strict=True)
    }
    return [by_place[place] for place in sorted(by_place)]


def series_columns(header: list[str], free: Sequence[int], are_channels: bool) -> list[int]:
    """Its steps in order, or its channels. A column that says whose row it is, is neither."""
    chosen = [] if are_channels else _in_numbered_order(header, free)
    if len(chosen) <= len(free) / 2:
        chosen = [i for i in free if not _ABOUT_A_ROW.fullmatch(header[i].strip().lower())]
    left = sorted(set(free) - set(chosen))
    cure = "If they are part of the series, name all of its columns with --text-column."
    _warn_of([header[i] for i in left], cure)
    return chosen


def go_by_number(names: Sequence[str]) -> bool:
    """Whether any file with such columns has them in one order, which need not be remembered."""
    found = [_NUMBERED.fullmatch(name.strip().lower()) for name in names]
    if not all(found):
        return False
    numbers = [float(one[2]) for one in found if one]
    return len({(one[1], one[3]) for one in found if one}) == 1 and numbers == sorted(numbers)

"""Numbers as people and programs write them."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from protoserve.errors import InputError

# A serial logger writes ! while its leads are off.
MISSING = frozenset(("", "-", "--", "?", "!", "nan", "na", "n/a", "#n/a", "null", "none"))
_GROUPS = {
    decimal: re.compile(rf"(?<=\d)(?<!\b0)[{mark}'’\u00a0\u202f ](?=\d{{3}}(?!\d))")
    for decimal, mark in (".,", ",.")
}


def number(cell: Any, decimal: str | None = None) -> float | None:
    """The number in a cell, NaN for an empty one, and None for anything else.

    Without a `decimal` mark, it is the cell's last one.
    """
    try:
        if decimal != "," or not isinstance(cell, str):
            return math.nan if cell is None else float(cell)
    except (TypeError, OverflowError):
        return None
    except ValueError:
        pass
    text = str(cell).strip().strip("\"'\x1a").replace("−", "-")
    if text.lower() in MISSING:
        return math.nan
    decimal = decimal or max(".,", key=text.rfind)
    try:
        return float(_GROUPS[decimal].sub("", text).replace(",", "."))
    except ValueError:
        return None


def _may_be_grouped(cell: str) -> bool:
    """Whether its one mark could be a decimal mark or group thousands, as in 1.200."""
    return bool(re.fullmatch(r"[-−+]?[1-9]\d{0,2}[.,]\d{3}", cell.strip()))


def decimal_mark(cells: Sequence[str]) -> str:
    """The last mark of most numbers, unless it only ever groups thousands.

    Numbers that could be read both ways have a say only if all are such.
    """
    telling = [cell for cell in cells if re.search(r"[.,]", cell) and not _may_be_grouped(cell)]
    marks = Counter(
        found[1]
        for cell in telling or cells
        if (found := re.search(r"([.,])\d*([eE][-+]?\d+)?$", cell))
    )
    commas = [cell.lstrip("-−+") for cell in cells if "," in cell]
    grouped = all(re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", cell) for cell in commas)
    grouping = grouped and len(commas) < len(cells) * 0.99
    return "," if marks[","] > marks["."] and not grouping else "."


def decimal_mark_of_times(cells: Sequence[str]) -> str:
    """A few times tell less than a column of samples, so a doubtful mark is refused."""
    marked = [cell for cell in cells if re.search(r"[.,]", cell)]
    whole_numbers = any(cell.strip().isdigit() and int(cell) for cell in cells)
    # A program that prints 5 as "5" would not print 1.2 as "1.200".
    padded = [cell for cell in marked if "." in cell and cell.strip().endswith("0")]
    if whole_numbers and padded and all(map(_may_be_grouped, marked)):
        raise InputError(
            f"is {padded[0]} a decimal, or does its point group thousands? Write the times "
            "without grouping."
        )
    return decimal_mark(cells)

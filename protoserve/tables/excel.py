"""Excel workbooks, as rows of text."""

import warnings
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any

from protoserve.errors import InputError, first_line, needing
from protoserve.tables.textfile import check_zip, open_bytes

EXCEL = (".xlsx", ".xlsm")
_MOST_BYTES, _MOST_CELLS = 512 << 20, 20_000_000


def _text(cell: Any) -> str:
    if isinstance(cell, datetime | time):
        return cell.isoformat(timespec="milliseconds")
    if isinstance(cell, timedelta):  # as [h]:mm:ss shows it
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return "" if cell is None else str(cell)


def _sheets(path: Path) -> Iterator[dict[int, list[str]]]:
    with needing("formats", "Excel"):
        from openpyxl import load_workbook
    check_zip(path, _MOST_BYTES)
    count = 0
    with open_bytes(path) as file, warnings.catch_warnings(action="ignore"):
        for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # writers state them wrongly
            rows = {}
            for line, row in enumerate(sheet.iter_rows(values_only=True), start=1):
                if (count := count + len(row) + 1) > _MOST_CELLS:
                    raise InputError(f"it has over {_MOST_CELLS:,} cells. Save it as CSV.")
                if any(cells := list(map(_text, row))):
                    rows[line] = cells
            if rows:
                yield rows


def read_sheets(path: Path) -> list[dict[int, list[str]]]:
    """For each sheet that holds anything, its filled rows by number. Formulas give their values."""
    try:
        return list(_sheets(path))
    except (InputError, OSError):
        raise
    except Exception as error:
        raise InputError(
            f"it is not a readable Excel workbook ({first_line(error)}). Save it again."
        ) from None

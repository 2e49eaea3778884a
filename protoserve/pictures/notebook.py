"""Many results, as a notebook shows them."""

from html import escape
from typing import Any


def notebook_table(rows: list[dict[str, Any]], total: int) -> str:
    lines = "".join(
        f"<tr><td>{row.get('time', i)}</td><td>{escape(row['label'])}</td>"
        f"<td style='text-align:left'>{escape(row['sentence'])}</td></tr>"
        for i, row in enumerate(rows)
    )
    return (
        f"<table>{lines}</table><p>{len(rows)} of {total:,} rows. Index one to see its picture.</p>"
    )

"""Self-contained HTML pages."""

from collections.abc import Iterable
from html import escape
from typing import Any

import jinja2

from protoserve.bundle import Bundle
from protoserve.report.content import model_content, report_content
from protoserve.report.svg import STATIC
from protoserve.results import Results


def _page(content: dict[str, Any]) -> str:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(STATIC), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    scripts = "\n".join(
        (STATIC / name).read_text(encoding="utf-8") for name in ("protoserve.js", "report.js")
    )
    return environment.get_template("page.html").render(content=content, scripts=scripts)


def report_page(blocks: Iterable[Results], title: str) -> str:
    return _page(report_content(blocks, title))


def model_page(bundle: Bundle) -> str:
    return _page(model_content(bundle))


def notebook_table(rows: list[dict[str, Any]], total: int) -> str:
    lines = "".join(
        f"<tr><td>{row.get('time', i)}</td><td>{escape(row['label'])}</td>"
        f"<td style='text-align:left'>{escape(row['sentence'])}</td></tr>"
        for i, row in enumerate(rows)
    )
    return (
        f"<table>{lines}</table><p>{len(rows)} of {total:,} rows. Index one to see its picture.</p>"
    )

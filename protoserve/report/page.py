"""The report as HTML."""

from collections.abc import Iterable
from pathlib import Path

from protoserve.pictures.pages import page
from protoserve.report.content import report_content
from protoserve.results import Results


def report_page(blocks: Iterable[Results], title: str, diary: Path | None = None) -> str:
    return page(report_content(blocks, title, diary))

"""The worst strips of each row, as one offline page."""

from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from protoserve._core.arrays import Array
from scorecard.card import Card, Sheets
from scorecard.comparing import Comparison
from scorecard.figures import Row
from scorecard.sheet import STRIP_S

_STRIPS_A_ROW = 4
_WIDTH, _LEAD_HEIGHT = 1250, 100


def shown(value: float) -> str:
    """A share near 1 has a digit more."""
    if not np.isfinite(value):
        return "–"
    decimals = 0 if value >= 100 else 1 if value >= 10 else 4 if 0.99 < value < 1 else 3
    return f"{value:.{decimals}f}"


def _path(lead: Array) -> str:
    """Each lead fills its height, and a missing sample lies at its median."""
    lead = (
        np.nan_to_num(lead - np.nanmedian(lead)) if np.isfinite(lead).any() else np.zeros(len(lead))
    )
    heights = (lead.max() - lead) / max(float(np.ptp(lead)), 1e-9) * (_LEAD_HEIGHT - 4) + 2
    return "M" + " ".join(f"{x} {y:.0f}" for x, y in enumerate(heights.tolist()))


def _worst(row: Row, sheets: Sheets) -> list[dict[str, Any]]:
    """The records with the most errors, each at the place where most of them lie."""
    found = [
        (sheet.counts[kind], kind, sheet)
        for name in row.sets
        for record, sheet in sheets[name].items()
        for kind in row.figure.errors
        if sheet.counts[kind] and kind in sheet.strips and record != row.without
    ]
    found.sort(key=lambda one: -one[0])
    return [
        {
            "title": sheet.title,
            "kind": kind,
            "count": count,
            "strip": (strip := sheet.strips[kind]),
            "paths": [] if strip.leads is None else list(map(_path, strip.leads)),
        }
        for count, kind, sheet in found[:_STRIPS_A_ROW]
    ]


def errors_page(rows: list[Row], card: Card, sheets: Sheets, comparisons: list[Comparison]) -> str:
    verdicts = {one.row.name: f"{one.verdict} {one.why}".strip() for one in comparisons}
    sections = [
        (row.name, shown(row.value(card)), verdicts.get(row.name, ""), _worst(row, sheets))
        for row in rows
        if row.records(card)
    ]
    template = Path(__file__).with_name("errors_page.html").read_text(encoding="utf-8")
    page = jinja2.Environment(autoescape=True).from_string(template)
    sizes = {"width": _WIDTH, "height": _LEAD_HEIGHT, "second": _WIDTH / STRIP_S}
    return page.render(card=card, sections=sections, **sizes)

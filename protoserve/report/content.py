"""What the pages draw."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from protoserve.bundle import Bundle
from protoserve.ecg.scored import Beats
from protoserve.report.packing import packed_json
from protoserve.report.recording import recording_content
from protoserve.results import Results

MOST_ROWS = 2000


def _heading(bundle: Bundle, title: str) -> dict[str, Any]:
    return {
        "title": title.encode(errors="replace").decode(),
        "name": bundle.manifest.name,
        "version": bundle.manifest.version,
        "prototypes": [prototype.model_dump() for prototype in bundle.catalogue.prototypes],
    }


def model_content(bundle: Bundle) -> dict[str, Any]:
    manifest = bundle.manifest
    return {
        **_heading(bundle, manifest.name),
        **bundle.catalogue.model_dump(),
        "labels": manifest.labels,
        "metrics": manifest.metrics,
    }


def _rows(blocks: Iterator[Results]) -> dict[str, Any]:
    rows: list[dict[str, Any]] = []
    counts: Counter[str] = Counter()
    for results in blocks:
        rows += results[: MOST_ROWS - len(rows)].to_dicts(inputs=True)
        counts.update(results.labels.tolist())
    omitted = (
        f"This report shows the first {len(rows):,} of {counts.total():,} rows. Write JSONL or "
        "Parquet for all."
    )
    return {
        "counts": dict(counts.most_common()),
        "data": packed_json({"rows": rows}),
        "omissions": [omitted] * (len(rows) < counts.total()),
    }


def report_content(blocks: Iterable[Results], title: str) -> dict[str, Any]:
    coming: Any = iter(blocks)
    first = next(coming)
    body = (recording_content if isinstance(first, Beats) else _rows)(chain([first], coming))
    return {**_heading(first.bundle, title), **body}

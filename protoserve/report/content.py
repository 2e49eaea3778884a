"""What a report draws."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from protoserve.bundle import Bundle
from protoserve.ecg.scored import Beats
from protoserve.pictures.content import heading
from protoserve.report.packing import packed_json
from protoserve.report.recording import recording_content
from protoserve.results import Results

MOST_ROWS = 2000


def named_prototypes(rows: list[dict[str, Any]], bundle: Bundle) -> list[dict[str, Any]]:
    """Those that the rows' pictures show."""
    named = {
        near["id"] for row in rows for one in row["evidence"] for near in one["prototypes"][:2]
    }
    return [bundle.prototypes[name].model_dump() for name in sorted(named)]


def _rows(blocks: Iterator[Results], bundle: Bundle) -> dict[str, Any]:
    rows: list[dict[str, Any]] = []
    counts: Counter[str] = Counter()
    unfamiliar = total = 0
    for results in blocks:
        unfamiliar += 0 if results.unfamiliar is None else int(results.unfamiliar.sum())
        rows += results[: MOST_ROWS - len(rows)].to_dicts(inputs=True)
        tags = results.tags
        counts.update(results.labels.tolist() if tags is None else chain.from_iterable(tags))
        total += len(results)
    omitted = (
        f"This report shows the first {len(rows):,} of {total:,} rows. Write JSONL or "
        "Parquet for all."
    )
    return {
        "prototypes": named_prototypes(rows, bundle),
        "unfamiliar": unfamiliar,
        "counts": dict(counts.most_common()),
        "data": packed_json({"rows": rows}),
        "omissions": [omitted] * (len(rows) < total),
    }


def report_content(
    blocks: Iterable[Results], title: str, diary: Path | None = None
) -> dict[str, Any]:
    coming: Any = iter(blocks)
    first = next(coming)
    every = chain([first], coming)
    body = (
        recording_content(every, diary) if isinstance(first, Beats) else _rows(every, first.bundle)
    )
    return {**heading(first.bundle, title), **body}

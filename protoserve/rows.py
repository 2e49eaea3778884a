"""Flat evidence as JSON rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from protoserve._arrays import Array, softmax
from protoserve.bundle import Bundle
from protoserve.evidence import Flat
from protoserve.explanation import Rhythm
from protoserve.inputs.elements import Elements
from protoserve.inputs.spans import span_dicts
from protoserve.sentence import tell


def _plain(values: Array, decimals: int = 6) -> Any:
    """Six decimals keep the sum of a hundred contributions within 1e-4."""
    return values.astype(np.float64).round(decimals).tolist()


def _evidence(bundle: Bundle, flat: Flat) -> list[dict[str, Any]]:
    labels, slots = bundle.manifest.labels, bundle.manifest.slots
    spans, edges = span_dicts(flat.spans, flat.layout), flat.span_offsets.tolist()
    columns = zip(
        flat.slots.tolist(),
        _plain(flat.weights),
        _plain(flat.contributions),
        _plain(flat.supports),
        flat.nearest.tolist(),
        _plain(flat.similarities, 4),
        strict=True,
    )
    evidence: list[dict[str, Any]] = [
        {
            "head": slots[slot].head,
            "weight": weight,
            "contribution": dict(zip(labels, contribution, strict=True)),
            "support": support,
            "spans": spans[edges[i] : edges[i + 1]],
            "prototypes": [
                {"id": slots[slot].prototypes[place], "similarity": similarity}
                for place, similarity in zip(places, similarities, strict=True)
            ],
        }
        for i, (slot, weight, contribution, support, places, similarities) in enumerate(columns)
    ]
    if flat.rhythm is not None:
        names, entries = list(Rhythm.model_fields), np.flatnonzero(flat.rhythmic)
        for i, figures in zip(entries.tolist(), _plain(flat.rhythm[entries], 3), strict=True):
            evidence[i]["rhythm"] = dict(zip(names, figures, strict=True))
    return evidence


def as_dicts(
    bundle: Bundle,
    bias: Array,
    logits: Array,
    flat: Flat,
    elements: Elements,
    leading: Mapping[str, Array],
) -> list[dict[str, Any]]:
    labels, kind = bundle.manifest.labels, bundle.manifest.input.kind
    evidence, edges = _evidence(bundle, flat), flat.offsets.tolist()
    by_class = {
        "probabilities": softmax(logits),
        "logits": logits,
        "bias": bias[None].repeat(len(logits), 0),
    }
    if flat.remainder is not None:
        by_class["remainder"] = flat.remainder
    columns = {name: column.tolist() for name, column in leading.items()}
    columns["label"] = [labels[winner] for winner in flat.winners.tolist()]
    for name, values in by_class.items():
        columns[name] = [dict(zip(labels, row, strict=True)) for row in _plain(values)]
    columns["evidence"] = [evidence[edges[i] : edges[i + 1]] for i in range(len(logits))]
    if kind != "beat":
        columns["truncated"] = elements.truncated.tolist()
    rows = [
        dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)
    ]
    for i, (row, rival) in enumerate(zip(rows, flat.rivals.tolist(), strict=True)):
        source = None if kind in ("beat", "series") else elements.source(i)
        row["sentence"] = tell(row, labels[rival], kind, source, bundle.prototypes)
    return rows

"""The fields of a row, said once for JSON and Arrow alike."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from protoserve._core.arrays import Array
from protoserve.bundle import Bundle
from protoserve.kinds import TRAITS, Elements, Spans, Spec
from protoserve.results.cells import Choices, Column, Figures, Lists, Objects, Plain
from protoserve.results.evidence import Flat, offsets_of


def _spans(flat: Flat, spans: Spans, spec: Spec) -> Column:
    fields: dict[str, Column] = {
        "start": Plain(spans.starts),
        "end": Plain(spans.ends),
        spec.region_field: Choices(flat.regions, spans.regions),
    }
    if fs := spec.samples_a_second:
        fields |= {"start_s": Plain(spans.starts / fs, 5), "end_s": Plain(spans.ends / fs, 5)}
    return Lists(offsets_of(spans.owners, len(flat.heads)), Objects(fields))


def _nearest_prototypes(bundle: Bundle, flat: Flat) -> Column:
    fields: dict[str, Column] = {
        "id": Choices(bundle.prototype_ids, flat.nearest.reshape(-1)),
        "similarity": Plain(flat.similarities.reshape(-1), 4),
    }
    count, each = flat.nearest.shape
    return Lists(np.arange(count + 1, dtype=np.int32) * each, Objects(fields))


def evidence_column(bundle: Bundle, flat: Flat) -> Column:
    decimals = 8 if bundle.manifest.input.likens else 6  # a text may have thousands of phrases
    fields: dict[str, Column] = {
        "head": Plain(flat.heads),
        "weight": Plain(flat.weights, 6),
        "contribution": Figures(bundle.manifest.labels, flat.contributions, decimals),
        "support": Plain(flat.supports, 6),
        "spans": _spans(flat, flat.spans, bundle.manifest.input),
        "prototypes": _nearest_prototypes(bundle, flat),
    }
    if bundle.manifest.thresholds:
        fields["tag"] = Choices(bundle.manifest.labels, flat.contributions.argmax(axis=1))
    if flat.key_spans is not None:
        fields["key_spans"] = _spans(flat, flat.key_spans, bundle.manifest.input)
    if flat.leads is not None:
        leads, picks = np.unique(flat.leads, return_inverse=True)
        fields["lead"] = Choices([lead or None for lead in leads.tolist()], picks)
    for name, (names, values, present) in flat.measures.items():
        fields[name] = Figures(names, values, 12 if name in TRAITS else 3, present)  # any unit
    return Lists(flat.offsets, Objects(fields))


def row_fields(
    bundle: Bundle,
    bias: Array,
    logits: Array,
    flat: Flat,
    elements: Elements,
    leading: Mapping[str, Array],
) -> dict[str, Column]:
    labels = bundle.manifest.labels
    fields: dict[str, Column] = {
        **{name: Plain(values) for name, values in leading.items()},
        "label": Choices(labels, flat.winners),
        "probabilities": Figures(labels, bundle.manifest.probabilities(logits)),
        "logits": Figures(labels, logits),
        "bias": Figures(labels, np.broadcast_to(bias, logits.shape)),
        "evidence": evidence_column(bundle, flat),
    }
    for name, (names, values, _) in flat.gathered.items():
        fields[name] = Figures(names, values)
    if (cutoffs := bundle.manifest.tag_cutoffs) is not None:
        rows, tags = np.nonzero(logits >= cutoffs)
        fields["tags"] = Lists(offsets_of(rows, len(logits)), Choices(labels, tags))
    if flat.remainder is not None:
        fields["remainder"] = Figures(labels, flat.remainder)
    if bundle.manifest.input.truncates:
        fields["truncated"] = Plain(elements.truncated)
    return fields


def fewer_classes(row: dict[str, Any], count: int) -> None:
    """Leave a JSON row the figures of its `count` likeliest classes, its label and its tags."""
    likeliest = sorted(row["logits"], key=row["logits"].get, reverse=True)[:count]
    kept = {*likeliest, row["label"], row.get("against"), *row.get("tags", [])}
    places = [(row, key) for key in ("probabilities", "logits", "bias", "remainder") if key in row]
    for owner, key in [*places, *((piece, "contribution") for piece in row["evidence"])]:
        owner[key] = {label: value for label, value in owner[key].items() if label in kept}


def with_corrections(fields: dict[str, Column], corrected: Array) -> dict[str, Column]:
    """`label` becomes the person's. A row that they added has nothing of the model's."""
    model, logits = fields["label"], fields["logits"]
    assert isinstance(model, Choices)
    assert isinstance(logits, Figures)
    theirs, seen, count = corrected != "", ~np.isnan(logits.values[:, 0]), len(model.names)
    names, picks = np.unique(corrected, return_inverse=True)
    return {
        name: replace(column, present=seen) if isinstance(column, Figures) else column
        for name, column in fields.items()
    } | {
        "label": Choices(
            [*model.names, *names.tolist()], np.where(theirs, count + picks, model.picks)
        ),
        "labelled_by": Choices(["model", "person"], theirs.astype(int)),
        "model_label": Choices([*model.names, None], np.where(seen, model.picks, count)),
    }


def told_fields(fields: dict[str, Column]) -> dict[str, Column]:
    """What a sentence is made from."""
    told = {name: column for name, column in fields.items() if name != "remainder"}
    evidence = told.pop("evidence")
    if "reasons" in told:
        return {name: column for name, column in told.items() if name not in ("logits", "bias")}
    assert isinstance(evidence, Lists)
    assert isinstance(evidence.items, Objects)
    unused = ("head", "weight", "contribution")
    lean = {name: column for name, column in evidence.items.fields.items() if name not in unused}
    return told | {"evidence": Lists(evidence.offsets, Objects(lean))}

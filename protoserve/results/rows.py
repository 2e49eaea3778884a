"""The fields of a row, said once for JSON and Arrow alike."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from protoserve._core.arrays import Array, softmax
from protoserve.bundle.manifest import Manifest
from protoserve.kinds import Elements
from protoserve.results.cells import Choices, Column, Figures, Lists, Objects, Plain
from protoserve.results.evidence import Flat


def _spans(flat: Flat) -> Column:
    fields: dict[str, Column] = {
        "start": Plain(flat.spans.starts),
        "end": Plain(flat.spans.ends),
        "name": Choices(flat.layout.names, flat.spans.regions),
    }
    return Lists(flat.span_offsets, Objects(fields))


def _nearest_prototypes(manifest: Manifest, flat: Flat) -> Column:
    ids = [prototype for slot in manifest.slots for prototype in slot.prototypes]
    picks = flat.slots[:, None] * len(manifest.slots[0].prototypes) + flat.nearest
    fields: dict[str, Column] = {
        "id": Choices(ids, picks.reshape(-1)),
        "similarity": Plain(flat.similarities.reshape(-1), 4),
    }
    return Lists(np.arange(len(picks) + 1, dtype=np.int32) * picks.shape[1], Objects(fields))


def evidence_column(manifest: Manifest, flat: Flat) -> Column:
    heads = np.array([slot.head for slot in manifest.slots], dtype=np.int32)
    fields: dict[str, Column] = {
        "head": Plain(heads[flat.slots]),
        "weight": Plain(flat.weights, 6),
        "contribution": Figures(manifest.labels, flat.contributions),
        "support": Plain(flat.supports, 6),
        "spans": _spans(flat),
        "prototypes": _nearest_prototypes(manifest, flat),
    }
    if flat.leads is not None:
        leads, picks = np.unique(flat.leads, return_inverse=True)
        fields["lead"] = Choices([lead or None for lead in leads.tolist()], picks)
    for name, (names, values, present) in flat.measures.items():
        fields[name] = Figures(names, values, 3, present)
    return Lists(flat.offsets, Objects(fields))


def row_fields(
    manifest: Manifest,
    bias: Array,
    logits: Array,
    flat: Flat,
    elements: Elements,
    leading: Mapping[str, Array],
) -> dict[str, Column]:
    labels = manifest.labels
    fields: dict[str, Column] = {
        **{name: Plain(values) for name, values in leading.items()},
        "label": Choices(labels, flat.winners),
        "probabilities": Figures(labels, softmax(logits)),
        "logits": Figures(labels, logits),
        "bias": Figures(labels, np.broadcast_to(bias, logits.shape)),
        "evidence": evidence_column(manifest, flat),
    }
    if flat.remainder is not None:
        fields["remainder"] = Figures(labels, flat.remainder)
    if manifest.input.truncates:
        fields["truncated"] = Plain(elements.truncated)
    return fields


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

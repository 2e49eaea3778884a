"""Flat evidence as an Arrow table, with no Python work per row."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from protoserve._arrays import Array, softmax
from protoserve.bundle import Bundle
from protoserve.evidence import Flat
from protoserve.explanation import Rhythm
from protoserve.inputs.elements import Elements


def _struct(values: Array, names: Sequence[str], absent: Array | None = None) -> pa.Array:
    mask = None if absent is None else pa.array(absent)
    return pa.StructArray.from_arrays(list(np.ascontiguousarray(values.T)), names, mask=mask)


def _strings(choices: Sequence[str | None], picks: Array) -> pa.Array:
    return pa.array(choices, pa.string()).take(picks)


def _evidence(bundle: Bundle, flat: Flat) -> pa.Array:
    slots = bundle.manifest.slots
    spans = pa.StructArray.from_arrays(
        [flat.spans.starts, flat.spans.ends, _strings(flat.layout.names, flat.spans.regions)],
        ["start", "end", "name"],
    )
    ids = [prototype for slot in slots for prototype in slot.prototypes]
    picks = flat.slots[:, None] * len(slots[0].prototypes) + flat.nearest
    prototypes = pa.StructArray.from_arrays(
        [_strings(ids, picks.reshape(-1)), flat.similarities.reshape(-1)], ["id", "similarity"]
    )
    fields = {
        "head": np.array([slot.head for slot in slots], dtype=np.int32)[flat.slots],
        "weight": flat.weights,
        "contribution": _struct(flat.contributions, bundle.manifest.labels),
        "support": flat.supports,
        "spans": pa.ListArray.from_arrays(flat.span_offsets, spans),
        "prototypes": pa.ListArray.from_arrays(
            np.arange(len(picks) + 1, dtype=np.int32) * picks.shape[1], prototypes
        ),
    }
    if flat.rhythm is not None:
        fields["rhythm"] = _struct(flat.rhythm, list(Rhythm.model_fields), ~flat.rhythmic)
    return pa.ListArray.from_arrays(
        flat.offsets, pa.StructArray.from_arrays(fields.values(), list(fields))
    )


def as_table(
    bundle: Bundle,
    bias: Array,
    logits: Array,
    flat: Flat,
    elements: Elements,
    leading: Mapping[str, Array],
) -> pa.Table:
    labels = bundle.manifest.labels
    columns = {
        **leading,
        "label": _strings(labels, flat.winners),
        "probabilities": _struct(softmax(logits), labels),
        "logits": _struct(logits, labels),
        "bias": _struct(np.broadcast_to(bias, logits.shape), labels),
        "evidence": _evidence(bundle, flat),
    }
    if flat.remainder is not None:
        columns["remainder"] = _struct(flat.remainder, labels)
    if bundle.manifest.input.kind != "beat":
        columns["truncated"] = elements.truncated
    return pa.table(
        columns, metadata={"model": bundle.manifest.name, "version": bundle.manifest.version}
    )

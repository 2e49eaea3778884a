"""Beat-by-beat comparison with reference annotations, after ANSI/AAMI EC57.

Beats match within 150 ms, and ventricular flutter is left out. Two things are stricter than the
standard: the first five minutes count, and so do F and Q beats that are called S or V.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.ecg.formats import open_recording
from protoserve.ecg.formats.annotations import LABELS, read_annotations, within
from protoserve.ecg.scored import Beats, join
from protoserve.ecg.stream import score_recording
from protoserve.model import Model
from protoserve_training.evaluation.scores import calibration, confusion, per_class, ratio

WINDOW_S = 0.15
NONE = len(LABELS)  # the row of false beats, and the column of missed ones


class Compared(NamedTuple):
    beats: Beats
    truth: Array  # each found beat's reference class; NONE for a false one
    matrix: Array
    fibrillation_s: float
    false_s_in_fibrillation: int


def match(reference: Array, found: Array, window: float) -> Array:
    """For each found beat, the index of its reference beat or -1. Closest pairs go first."""
    partners = np.full(len(found), -1)
    if len(reference):
        near = (np.searchsorted(reference, found)[:, None] + np.array([-1, 0])).clip(
            0, len(reference) - 1
        )
        apart = np.abs(reference[near] - found[:, None]).reshape(-1)
        taken = np.zeros(len(reference), dtype=bool)
        for pair in np.argsort(apart, kind="stable")[: (apart <= window).sum()].tolist():
            beat, partner = pair // 2, near.flat[pair]
            if partners[beat] < 0 and not taken[partner]:
                partners[beat], taken[partner] = partner, True
    return partners


def compare(model: Model, header: Path, lead: str | None, given: bool) -> Compared:
    """With `given`, the reference positions stand in for the detector."""
    reference = read_annotations(header.with_suffix(".atr"))
    recording = open_recording(header, lead=lead)
    positions = reference.samples if given else None
    beats = join(list(score_recording(recording, model, positions)))
    beats = beats[~within(beats.samples, reference.flutter)]
    kept = ~within(reference.samples, reference.flutter)
    partners = match(reference.samples[kept], beats.samples, WINDOW_S * recording.fs)
    truth, called = np.append(reference.labels[kept], NONE)[partners], beats.logits.argmax(axis=1)
    matrix = confusion(truth, called, NONE + 1)
    missed = np.delete(reference.labels[kept], partners[partners >= 0])
    matrix[:, NONE] = np.bincount(missed, minlength=NONE + 1)
    stretches = reference.fibrillation.clip(max=beats.summary["duration_s"] * recording.fs)
    s = LABELS.index("S")
    false_s = within(beats.samples, stretches) & (called == s) & (truth != s)
    return Compared(
        beats, truth, matrix, float(np.diff(stretches).sum() / recording.fs), int(false_s.sum())
    )


def figures(matrix: Array) -> dict[str, Any]:
    found = matrix[:NONE, :NONE].sum()
    return {
        "detection": {
            "recall": ratio(found, matrix[:NONE].sum()),
            "precision": ratio(found, matrix[:, :NONE].sum()),
        },
        "accuracy": ratio(matrix.trace(), matrix.sum()),
        "classes": per_class(matrix, LABELS),
        "confusion": matrix.tolist(),
    }


def report(names: Sequence[str], records: Sequence[Compared]) -> dict[str, Any]:
    total = np.sum([record.matrix for record in records], axis=0)
    s = LABELS.index("S")
    richest = int(np.argmax([record.matrix[s].sum() for record in records]))
    hours = sum(record.fibrillation_s for record in records) / 3600
    truth = np.concatenate([record.truth for record in records])
    probabilities = np.concatenate([record.beats.probabilities for record in records])
    return {
        "records": list(names),
        **figures(total),
        "s_without_its_richest_record": {
            "record": names[richest],
            **per_class(total - records[richest].matrix, LABELS)["S"],
        },
        "fibrillation": {
            "hours": hours,
            "false_s_per_hour": ratio(
                sum(record.false_s_in_fibrillation for record in records), hours
            ),
        },
        "calibration": calibration(probabilities, truth) if len(truth) else None,
        "by_record": {
            name: figures(record.matrix) for name, record in zip(names, records, strict=True)
        },
    }

"""Beat-by-beat comparison with reference annotations, after ANSI/AAMI EC57.

Beats match within 150 ms, and ventricular flutter is left out. Two things are stricter than the
standard: the first five minutes count, and so do F and Q beats that are called S or V. A second
set of figures follows the conventions of WFDB's `bxb` instead.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.ecg.annotations import LABELS, Reference, read_annotations, within
from protoserve.ecg.choice import LeadChoice, open_leads
from protoserve.ecg.networks import ecg_model
from protoserve.ecg.recordings import score_leads
from protoserve.ecg.scored import Beats, join
from protoserve.model import Model
from protoserve_training.evaluation.episodes import Tally, episode_figures, tally
from protoserve_training.evaluation.scores import calibration, confusion, per_class, ratio

WINDOW_S = 0.15
NONE = len(LABELS)  # the row of false beats, and the column of missed ones


_BXB_START_S = 300


class Compared(NamedTuple):
    beats: Beats
    truth: Array  # each found beat's reference class; NONE for a false one
    matrix: Array
    bxb_matrix: Array
    fibrillation_s: float
    false_s_in_fibrillation: int
    episodes: Tally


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


def _matrix(labels: Array, partners: Array, called: Array, counted: Array, told: Array) -> Array:
    """Of the reference beats that are `counted`, and of the false beats that are `told`."""
    answers = np.full(len(labels), NONE)
    answers[partners[partners >= 0]] = called[partners >= 0]
    matrix = confusion(labels[counted], answers[counted], NONE + 1)
    matrix[NONE] = np.bincount(called[(partners < 0) & told], minlength=NONE + 1)
    return matrix


def compared(beats: Beats, reference: Reference) -> Compared:
    """A record that annotates no beats has figures for its episodes alone."""
    fs, summary = beats.summary["fs"], beats.summary
    beats = beats[~within(beats.samples, reference.flutter) & bool(len(reference.samples))]
    kept = ~within(reference.samples, reference.flutter)
    partners = match(reference.samples, beats.samples, WINDOW_S * fs)
    truth, called = np.append(reference.labels, NONE)[partners], beats.logits.argmax(axis=1)
    s, start = LABELS.index("S"), _BXB_START_S * fs
    bxb_labels = reference.labels.copy()
    bxb_labels[list(reference.escapes)] = s
    late = kept & (reference.samples >= start), beats.samples >= start
    stretches = reference.fibrillation.clip(max=summary["duration_s"] * fs)
    false_s = within(beats.samples, stretches) & (called == s) & (truth != s)
    return Compared(
        beats,
        truth,
        _matrix(reference.labels, partners, called, kept, beats.samples >= 0),
        _matrix(bxb_labels, partners, called, *late),
        float(np.diff(stretches).sum() / fs) * bool(len(reference.samples)),
        int(false_s.sum()),
        tally(summary, reference),
    )


def compare(model: Model, header: Path, lead: LeadChoice, given: bool) -> Compared:
    """With `given`, the reference positions stand in for the detector."""
    leads = open_leads(header, None, lead, ecg_model(model))
    reference = read_annotations(header.with_suffix(".atr"), leads.fs)
    beats = join(list(score_leads(leads, model, reference.samples if given else None)))
    return compared(beats, reference)


def _as_bxb(matrix: Array) -> dict[str, Any]:
    """It forgives F and Q beats that are called V, and Q beats that are called S."""
    _, s, v, f, q = range(NONE)
    forgiven = matrix.copy()
    forgiven[[f, q, q], [v, v, s]] = 0
    classes = per_class(forgiven, LABELS)
    return {**figures(matrix), "classes": {label: classes[label] for label in "SV"}}


def _share_read(records: Sequence[Compared]) -> float | None:
    read_s, whole_s = (
        sum(record.beats.summary[key] for record in records)
        for key in ("analysable_s", "duration_s")
    )
    return ratio(read_s, whole_s)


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
        "read": _share_read(records),
        "bxb": _as_bxb(np.sum([record.bxb_matrix for record in records], axis=0)),
        "episodes": episode_figures(record.episodes for record in records),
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
            name: {**figures(record.matrix), "read": _share_read([record])}
            for name, record in zip(names, records, strict=True)
        },
    }

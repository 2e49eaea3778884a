"""What one trial finds: counts, and where its errors lie."""

import warnings
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

import protoserve
from protoserve._core.arrays import Array
from protoserve.ecg.annotations import LABELS, Reference
from protoserve.ecg.scored import Beats
from scorecard.peer import Peer

STRIP_S = 10
_POINTS_A_SECOND = 125
Marks = list[tuple[float, str]]  # times within a strip, and labels
Reader = protoserve.Model | Peer


class Scored(NamedTuple):
    signal: Array  # (sample) or (sample, lead)
    fs: float
    beats: Beats


def score(signal: Array, fs: float, model: Reader) -> Scored:
    """The one way in which the scorecard reaches a bundle."""
    if isinstance(model, Peer):
        return Scored(signal, fs, cast(Beats, model.score(signal, fs)))
    with warnings.catch_warnings(action="ignore", category=protoserve.InputWarning):
        return Scored(signal, fs, protoserve.ecg.score(signal, fs, model=model))


class Strip(NamedTuple):
    start_s: float
    leads: Array | None  # (lead, point); None where the data may not be drawn
    called: Marks
    annotated: Marks
    findings: list[str]


@dataclass
class Sheet:
    title: str
    counts: Counter[str] = field(default_factory=Counter)
    strips: dict[str, Strip] = field(default_factory=dict)  # the worst of each kind of error

    def errors(
        self, kind: str, times_s: ArrayLike, scored: Scored, reference: Reference | None = None
    ) -> None:
        """Count an error at each time, and keep the strip that holds most of them."""
        times = np.sort(np.asarray(times_s, float))
        self.counts[kind] += len(times)
        if len(times) and kind not in self.strips:
            self.show(kind, _busiest(times), scored, reference)

    def show(
        self, kind: str, middle_s: float, scored: Scored, reference: Reference | None = None
    ) -> None:
        last_start_s = max(len(scored.signal) / scored.fs - STRIP_S, 0)
        start_s = float(np.clip(middle_s - STRIP_S / 2, 0, last_start_s))
        annotated: Marks = []
        if reference is not None:
            labels = np.array(LABELS)[reference.labels]
            annotated = _marks(reference.samples / scored.fs, labels, start_s)
        called = _marks(scored.beats.times, scored.beats.labels, start_s)
        leads, findings = _points(scored, start_s), _findings(scored, start_s)
        self.strips[kind] = Strip(start_s, leads, called, annotated, findings)


def _busiest(times_s: Array) -> float:
    """The middle of the most errors that fit well within a strip."""
    ends = np.searchsorted(times_s, times_s + STRIP_S / 2, side="right")
    first = int((ends - np.arange(len(times_s))).argmax())
    return float(times_s[first] + times_s[ends[first] - 1]) / 2


def _marks(times_s: Array, labels: Array, start_s: float) -> Marks:
    inside = (times_s >= start_s) & (times_s < start_s + STRIP_S)
    return list(zip((times_s[inside] - start_s).tolist(), labels[inside].tolist(), strict=True))


def _points(scored: Scored, start_s: float) -> Array:
    times_s = start_s + np.arange(STRIP_S * _POINTS_A_SECOND) / _POINTS_A_SECOND
    samples = (times_s * scored.fs).round().astype(int).clip(max=len(scored.signal) - 1)
    return np.atleast_2d(scored.signal[samples].T).astype(np.float32)


def _findings(scored: Scored, start_s: float) -> list[str]:
    spans = [(one.label, one.time, one.time + one.duration_s) for one in scored.beats.episodes]
    spans += [
        (f"unreadable ({one['reason']})", one["start"] / scored.fs, one["end"] / scored.fs)
        for one in scored.beats.summary["unreadable"]
    ]
    return [
        f"{label} from {first:.1f} to {last:.1f} s"
        for label, first, last in spans
        if first < start_s + STRIP_S and last > start_s
    ]

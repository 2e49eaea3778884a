"""Rates, ectopy, rhythm, intervals and variability for each period of a recording."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.bundle.pipeline import Rules
from protoserve.ecg.rhythm.episodes import LABELS
from protoserve.ecg.summary.rates import heart_rate, moving_rates
from protoserve.ecg.summary.stretches import SURE, Stretch, in_episodes, runs_of
from protoserve.ecg.summary.variability import (
    intervals_ms,
    normal_to_normal,
    variability_of,
    why_withheld,
)
from protoserve.ecg.summary.waves import P_ONSET, QRS_END, QRS_ONSET, T_END, Doubt, Measured
from protoserve.errors import UsageError

_SHORTEST_S = 5
_SHORTEST_EVENT_S = 10  # the rhythm of a shorter one is that of so long around it
_FEWEST_BEATS = 3  # to show a rhythm
_INTERVALS = {"PR": (P_ONSET, QRS_ONSET), "QRS": (QRS_ONSET, QRS_END), "QT": (QRS_ONSET, T_END)}
_DOUBTS = {
    Doubt.NOISE: "the signal is too noisy",
    Doubt.NO_P_WAVE: "there is no P wave",
    Doubt.UNCLEAR: "its bounds are unclear",
}


class Period(NamedTuple):
    start_s: float
    end_s: float
    event: str | None = None


def windows(whole: Stretch, window_s: float) -> list[Period]:
    """The last may be shorter."""
    if not _SHORTEST_S <= window_s < np.inf:
        raise UsageError(f"a window of {window_s:g} s is too short. Give {_SHORTEST_S} s or more.")
    duration_s = whole.received / whole.fs
    starts_s = np.arange(0, duration_s, window_s).tolist()
    return [Period(start_s, min(start_s + window_s, duration_s)) for start_s in starts_s]


def _covered_s(spans_s: Array, start_s: float, end_s: float) -> float:
    return float(np.diff(spans_s.clip(start_s, end_s)).sum())


def _run_starts_s(whole: Stretch, label: str) -> Array:
    """Of three beats or more."""
    spans = runs_of(whole, label)
    return np.asarray(whole.samples[spans[np.diff(spans)[:, 0] > 1, 0]] / whole.fs)


class _Recording:
    """What is worked out once, for all periods."""

    def __init__(self, whole: Stretch, waves: Measured, rules: Rules) -> None:
        self._whole = whole
        self._rules = rules
        self._times = whole.samples / whole.fs
        self._normal = normal_to_normal(whole, rules) & (not why_withheld(whole))
        self._every_ms = intervals_ms(whole)
        self._rates = moving_rates(whole, rules)
        self._gaps = np.reshape([span[:2] for span in whole.unreadable], (-1, 2)) / whole.fs
        self._runs = {label: _run_starts_s(whole, label) for label in "VS"}
        self._spans = {label: self._spans_of(label) for label in LABELS}
        self._waves = self._without_p_waves_in_af(waves)

    def _spans_of(self, label: str) -> Array:
        own = [one for one in self._whole.episodes if one.label == label]
        return np.reshape([(one.time, one.time + one.duration_s) for one in own], (-1, 2))

    def _without_p_waves_in_af(self, waves: Measured) -> Measured:
        in_af = in_episodes(self._whole, "AF")
        doubts = waves.doubts.copy()
        doubts[np.isin(waves.samples, self._whole.samples[in_af]), P_ONSET] = Doubt.NO_P_WAVE
        return waves._replace(doubts=doubts)

    def _readable_s(self, start_s: float, end_s: float) -> float:
        recorded = np.array([[0, self._whole.received / self._whole.fs]])
        return _covered_s(recorded, start_s, end_s) - _covered_s(self._gaps, start_s, end_s)

    def _overlapping(self, label: str, start_s: float, end_s: float) -> Array:
        spans = self._spans[label]
        return np.asarray(spans[(spans[:, 0] < end_s) & (spans[:, 1] > start_s)])

    def rhythm(self, start_s: float, end_s: float) -> str:
        """The report's `diary.js` does the same."""
        more_s = max(_SHORTEST_EVENT_S - (end_s - start_s), 0) / 2
        start_s, end_s = start_s - more_s, end_s + more_s
        if labels := [one for one in LABELS if len(self._overlapping(one, start_s, end_s))]:
            return "; ".join(labels)
        first, end = np.searchsorted(self._times, [start_s, end_s])
        is_read = self._readable_s(start_s, end_s) >= self._rules.verdict_read * (end_s - start_s)
        return "sinus" if is_read and end - first >= _FEWEST_BEATS else "unreadable"

    def beats(self, start_s: float, end_s: float) -> dict[str, Any]:
        """An interval counts where both of its beats lie, and a rate where all of its do."""
        whole = self._whole
        first, end = np.searchsorted(self._times, [start_s, end_s])
        rates = self._rates[first + self._rules.rate_intervals : end]
        rate = heart_rate(self._every_ms[first + 1 : end] / 1000, rates)
        return {
            "analysable_s": round(self._readable_s(start_s, end_s), 3),
            "beats": int(end - first),
            "heart_rate": rate["mean"],
            "lowest_rate": rate["lowest"],
            "highest_rate": rate["highest"],
            **{label: int((whole.labels[first:end] == label).sum()) for label in "SV"},
            "unsure": int((whole.sure[first:end] < SURE).sum()),
        }

    def findings(self, start_s: float, end_s: float) -> dict[str, Any]:
        """A pause or a run counts, whole, where it begins."""

        def begin_within(times_s: Array) -> Array:
            return np.asarray((times_s >= start_s) & (times_s < end_s))

        in_af = self._overlapping("AF", start_s, end_s).clip(start_s, end_s)
        pauses = self._spans["pause"]
        pauses_s = np.diff(pauses[begin_within(pauses[:, 0])])
        return {
            "af_s": round(sum((self._readable_s(*span) for span in in_af), 0.0), 3),
            "pauses": len(pauses_s),
            "longest_pause_s": round(pauses_s.max(), 3) if len(pauses_s) else None,
            "v_runs": int(begin_within(self._runs["V"]).sum()),
            "s_runs": int(begin_within(self._runs["S"]).sum()),
        }

    def waves(self, start_s: float, end_s: float) -> dict[str, Any]:
        """Medians over its segments. QTc is Fridericia's."""
        edges = np.searchsorted(self._waves.samples, np.array([start_s, end_s]) * self._whole.fs)
        own = Measured._make(column[slice(*edges)] for column in self._waves)
        row: dict[str, Any] = dict.fromkeys(["pr_ms", "qrs_ms", "qt_ms", "qtc_ms"])
        if not len(own.samples):
            return row | {"not_measured": "there are too few steady normal beats"}
        reasons = []
        for name, bounds in _INTERVALS.items():
            lengths_ms, doubts = own.interval_ms(*bounds)
            if not (clear := doubts == Doubt.NONE).any():
                commonest = Doubt(int(np.bincount(doubts).argmax()))
                reasons.append(f"{name}: {_DOUBTS[commonest]}")
                continue
            row[f"{name.lower()}_ms"] = round(float(np.median(lengths_ms[clear])))
            if name == "QT":
                row["qtc_ms"] = round(float(np.median((lengths_ms / np.cbrt(own.rr_s))[clear])))
        return row | {"not_measured": "; ".join(reasons) or None}

    def variability(self, start_s: float, end_s: float) -> dict[str, Any]:
        first, end = np.searchsorted(self._times, [start_s, end_s])
        inner = slice(first + 1, end)
        own = self._times[inner] - start_s, self._every_ms[inner], self._normal[inner]
        return variability_of(*own, end_s - start_s)


def period_rows(
    whole: Stretch, waves: Measured, periods: Sequence[Period], rules: Rules
) -> list[dict[str, Any]]:
    recording = _Recording(whole, waves, rules)
    rows = []
    for start_s, end_s, event in periods:
        row: dict[str, Any] = {} if event is None else {"event": event}
        row |= {"start_s": round(start_s, 3), "end_s": round(end_s, 3)}
        row["start"] = whole.about.clock.time_at(start_s)
        if event is not None:
            row["rhythm"] = recording.rhythm(start_s, end_s)
        for part in (recording.beats, recording.findings, recording.waves, recording.variability):
            row |= part(start_s, end_s)
        rows.append(row)
    return rows

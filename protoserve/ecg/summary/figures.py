"""A recording's summary, as a Holter reader expects it."""

from itertools import pairwise
from typing import Any

import numpy as np

from protoserve._core.arrays import runs
from protoserve.bundle.pipeline import Pipeline, Rules
from protoserve.ecg.qrs.unreadable import Unreadable
from protoserve.ecg.rhythm.episodes import most_serious
from protoserve.ecg.rhythm.flatline import FLATLINE
from protoserve.ecg.rhythm.limits import adult_limits
from protoserve.ecg.summary.rates import heart_rate, moving_rates
from protoserve.ecg.summary.stretches import SURE, Stretch, runs_of
from protoserve.ecg.summary.variability import variability, why_withheld
from protoserve.ecg.summary.verdict import fibrillation_s, may_be_no_ecg, verdict

_TOO_FAST = "faster than 300 a minute, which is beyond the model"
_CAUSES = {
    "missing": "missing",
    "flat": "a flat line",
    "noise": "noise, or no ECG",
    "fast": _TOO_FAST,
    "marked": "marked as unreadable",
}


def _patterns(whole: Stretch, label: str, rules: Rules) -> dict[str, int]:
    labels = whole.labels
    ectopic = labels == label
    linked = ~np.isnan(whole.rr_previous_s)  # nothing unreadable lies since the beat before
    lengths = np.diff(runs_of(whole, label), axis=1)[:, 0] + 1
    cycles = ectopic[1:] & (labels[:-1] == "N") & linked[1:]  # a normal beat, then an ectopic one
    chained = cycles[2:] & cycles[:-2] & linked[2:-1]
    chains = np.concatenate([np.diff(runs(chained[side::2]), axis=1)[:, 0] + 1 for side in (0, 1)])
    return {
        "couplets": int((lengths == 2).sum()),
        "runs": int((lengths > 2).sum()),
        "longest_run": int(lengths[lengths > 2].max(initial=0)),
        "bigeminy": int((chains >= rules.bigeminy_cycles).sum()),
    }


def _warnings(summary: dict[str, Any], unreadable: list[Unreadable], rules: Rules) -> list[str]:
    fs, mean = summary["fs"], summary["heart_rate"]["mean"]
    lost = summary["duration_s"] - summary["analysable_s"]
    cure = f"Check the lead, and that {fs:g} Hz is the true rate (--lead, --fs)."
    dangerous = any(episode["label"] in ("VF", "VT") for episode in summary["episodes"])
    extent = summary["beats"], summary["analysable_s"], summary["duration_s"]
    if dangerous and may_be_no_ecg(*extent, rules):
        return [
            f"{lost / summary['duration_s']:.0%} of the signal is unreadable and it has hardly any "
            f"beats, so its VT or VF may be an artefact. {cure}"
        ]
    if not summary["beats"]:
        if not summary["duration_s"]:
            return ["no beats: there are no samples."]
        if dangerous:
            return []  # a dangerous rhythm is no fault of the lead's
        longest = max(unreadable, key=lambda span: span.end - span.start, default=None)
        cause = (
            f"the signal is {_CAUSES[longest.reason]}"
            if longest
            else "nothing looks like a heartbeat"
        )
        if longest and longest.reason == "missing":
            return ["no beats: samples are missing so often that no whole beat can be read."]
        return [f"no beats: {cause}. {cure}"]
    found = []
    if flat_s := sum(one["duration_s"] for one in summary["episodes"] if one["label"] == FLATLINE):
        found.append(
            f"for {flat_s:.0f} s after good beats the signal is flat or quiet. That is a "
            "standstill or a loose electrode: look at it."
        )
    plausible = [*rules.plausible_bpm, *summary["rate_limits"]]
    if mean is not None and not min(plausible) <= mean <= max(plausible):
        found.append(f"the mean heart rate is {mean:.0f} a minute, which is implausible. {cure}")
    if fast := sum(span.end - span.start for span in unreadable if span.reason == "fast"):
        found.append(f"for {fast / fs:.0f} s the rate is {_TOO_FAST}. {cure}")
    if lost > summary["duration_s"] * rules.warned_share:
        missing = sum(span.end - span.start for span in unreadable if span.reason == "missing")
        if missing / fs > lost / 2:
            cure = "Most of that is gaps, where the file has no samples."
        found.append(f"{lost / summary['duration_s']:.0%} of the signal is unreadable. {cure}")
    return found


def summarise(whole: Stretch, classes: list[str], settings: Pipeline) -> dict[str, Any]:
    rules = settings.rules
    samples, labels, rr_previous_s = whole.samples, whole.labels, whole.rr_previous_s
    length, fs, unreadable = whole.received, whole.fs, whole.unreadable

    def counts(rows: slice) -> dict[str, int]:
        return {label: int(np.count_nonzero(labels[rows] == label)) for label in classes}

    withheld = why_withheld(whole)
    hrv = variability(whole, rules, bool(withheld))  # first, while few other long arrays are held
    rates = moving_rates(whole, rules)
    edges = np.searchsorted(samples, np.arange(np.ceil(length / fs / 3600) + 1) * 3600 * fs)
    hours = [slice(start, end) for start, end in pairwise(edges)]
    analysable_s = (length - sum(span.end - span.start for span in unreadable)) / fs
    judged = settings.fibrillation is not None  # a bundle that cannot tell AF gives no verdict
    rate = heart_rate(rr_previous_s, rates)
    totals = counts(slice(None))
    summary = {
        "verdict": verdict(whole, analysable_s, rate["mean"], rules) if judged else None,
        "most_serious": most_serious(episode.label for episode in whole.episodes),
        "af_burden": round(min(fibrillation_s(whole) / (analysable_s or 1), 1), 4)
        if judged
        else None,
        "not_examined": ["ST", "QT", "conduction"],
        "lead": whole.leads[0] or None,
        "leads": [lead or None for lead in whole.leads],
        "fs": fs,
        "start": whole.about.clock.start,
        "clock_changes": [
            {"time": time, "shift_s": shift_s} for time, shift_s in whole.about.clock.changes
        ],
        "corrections": whole.about.corrections,
        "duration_s": round(length / fs, 3),
        "analysable_s": round(analysable_s, 3),
        "beats": len(samples),
        "unsure": int(np.count_nonzero(whole.sure < SURE)),
        "heart_rate": rate,
        "rate_limits": list(whole.rate_limits or adult_limits(rules)),
        "hrv": hrv,
        "hrv_withheld": withheld,
        "counts": totals,
        "burden": {label: round(n / max(len(samples), 1), 5) for label, n in totals.items()},
        "patterns": {label: _patterns(whole, label, rules) for label in "SV" if label in classes},
        "episodes": [episode.figures() for episode in whole.episodes],
        "pauses": [
            {"time": episode.time, "duration_s": episode.duration_s}
            for episode in whole.episodes
            if episode.label == "pause"
        ],
        "unreadable": [span._asdict() for span in unreadable],
        "hours": [
            {
                "hour": i,
                "heart_rate": heart_rate(rr_previous_s[rows], rates[rows]),
                "counts": counts(rows),
            }
            for i, rows in enumerate(hours)
        ],
    }
    return {**summary, "warnings": [*whole.about.notes, *_warnings(summary, unreadable, rules)]}

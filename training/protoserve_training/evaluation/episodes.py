"""Episodes against rhythm annotations, by ANSI/AAMI EC57's episode and duration figures.

An episode counts as found if any of ours with its label overlaps it, and the other way round.
Unreadable time stays in the reference, so what lies in it is missed.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from protoserve._core.arrays import Array
from protoserve.ecg.annotations import Reference, within
from protoserve_training.ecg.records import RHYTHMS
from protoserve_training.evaluation.scores import ratio

TICKS = 50  # a second
_GROUPS = {"VT or VF": ("VT", "VF"), **{label: (label,) for label in RHYTHMS}}
Tally = dict[str, Counter[str]]


def _covered(spans_s: Iterable[tuple[float, float]], ticks: int) -> Array:
    flags = np.zeros(ticks, bool)
    for start_s, end_s in spans_s:
        flags[round(start_s * TICKS) : round(end_s * TICKS)] = True
    return flags


def _touched(flags: Array, others: Array) -> tuple[int, int]:
    """How many stretches there are, and how many of them overlap the others."""
    numbers = np.cumsum(np.diff(flags.astype(int), prepend=0) > 0)
    return int(numbers.max(initial=0)), len(np.unique(numbers[flags & others]))


def tally(summary: dict[str, Any], reference: Reference) -> Tally:
    """One record's counts. Without rhythm annotations, its episodes are counted but not judged."""
    fs, ticks = summary["fs"], round(summary["duration_s"] * TICKS)
    samples = np.arange(ticks) / TICKS * fs
    unread = _covered(((s["start"] / fs, s["end"] / fs) for s in summary["unreadable"]), ticks)
    counts = {}
    for group, labels in _GROUPS.items():
        own = [one for one in summary["episodes"] if one["label"] in labels]
        found = _covered(((one["time"], one["time"] + one["duration_s"]) for one in own), ticks)
        true = within(samples, reference.during(*(name for one in labels for name in RHYTHMS[one])))
        if not reference.changes:
            counts[group] = Counter(not_judged=_touched(found, true)[0])
            continue
        judged = ~within(samples, reference.during("AFL")) | (group != "AF")  # as EC57 allows
        (episodes, hit), (called, right) = _touched(true, found), _touched(found, true | ~judged)
        counts[group] = Counter(
            episodes=episodes,
            hit=hit,
            called=called,
            right=right,
            true=int(true.sum()),
            found=int((found & judged).sum()),
            both=int((true & found).sum()),
            unread=int((true & unread & ~found).sum()),
        )
    return counts


def episode_figures(tallies: Iterable[Tally]) -> dict[str, dict[str, Any]]:
    totals = {group: Counter[str]() for group in _GROUPS}
    for one in tallies:
        for group, counts in one.items():
            totals[group].update(counts)
    return {
        group: {
            "count": n["episodes"],
            "seconds": n["true"] / TICKS,
            "episode_recall": ratio(n["hit"], n["episodes"]),
            "episode_precision": ratio(n["right"], n["called"]),
            "duration_recall": ratio(n["both"], n["true"]),
            "duration_precision": ratio(n["both"], n["found"]),
            "only_unreadable": ratio(n["unread"], n["true"]),
            "false": n["called"] - n["right"],
            "not_judged": n["not_judged"],
        }
        for group, n in totals.items()
    }

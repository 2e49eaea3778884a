"""Heart rate, ectopy and variability for each period of a recording, as a study needs them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from protoserve.bundle.pipeline import Rules
from protoserve.ecg.summary.stretches import Stretch
from protoserve.ecg.summary.variability import (
    intervals_ms,
    normal_to_normal,
    variability_of,
    why_withheld,
)
from protoserve.errors import UsageError

_SHORTEST_S = 5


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


def period_rows(whole: Stretch, periods: Sequence[Period], rules: Rules) -> list[dict[str, Any]]:
    """An interval counts where both of its beats lie."""
    times = whole.samples / whole.fs
    normal = normal_to_normal(whole, rules) & (not why_withheld(whole))
    every_ms = intervals_ms(whole)
    gaps = np.reshape([span[:2] for span in whole.unreadable], (-1, 2)) / whole.fs
    rows = []
    for start_s, end_s, event in periods:
        first, end = np.searchsorted(times, [start_s, end_s])
        inner = slice(first + 1, max(end, first + 1))
        recorded_s = np.ptp(np.clip([start_s, end_s], 0, whole.received / whole.fs))
        known_ms = every_ms[inner][every_ms[inner] > 0]
        row: dict[str, Any] = {} if event is None else {"event": event}
        row |= {
            "start_s": round(start_s, 3),
            "end_s": round(end_s, 3),
            "analysable_s": round(recorded_s - np.diff(gaps.clip(start_s, end_s)).sum(), 3),
            "beats": int(end - first),
            "heart_rate": round(60_000 / known_ms.mean(), 1) if len(known_ms) else None,
        }
        row |= {label: int((whole.labels[first:end] == label).sum()) for label in "SV"}
        own = times[inner] - start_s, every_ms[inner], normal[inner]
        rows.append(row | variability_of(*own, end_s - start_s))
    return rows

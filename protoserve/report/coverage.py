"""Which parts of a long recording's signal its report holds."""

from collections.abc import Iterator, Sequence

import numpy as np

from protoserve._core.arrays import Array
from protoserve.bundle.pipeline import Rules
from protoserve.ecg.rhythm.episodes import by_gravity
from protoserve.ecg.summary.landmarks import landmarks
from protoserve.ecg.summary.stretches import Stretch
from protoserve.kinds.beat import FS
from protoserve.report.packing import PAGE
from protoserve.signals.events import Event

MOST_HOURS = 26  # that are held whole
_MOST_PAGES = 36_000  # fifty hours' worth
_AROUND_BEAT_S, _AROUND_END_S, _WHOLE_S = 2.6, 6, 120


def _spans_s(
    whole: Stretch, beats: Array, diary: Sequence[Event], rules: Rules
) -> Iterator[tuple[float, float]]:
    """The most needed first."""
    fs = whole.fs
    findings = [(one.start_s, one.end_s) for one in diary]
    findings += [(one.first / fs, one.last / fs) for one in landmarks(whole, rules)]
    findings += [(one.time, one.time + one.duration_s) for one in by_gravity(whole.episodes)]
    findings += [(span.start / fs, span.end / fs) for span in whole.unreadable]
    for reach_s in (0, _AROUND_END_S):
        for time_s in (edge_s for finding in findings for edge_s in finding):
            yield time_s - reach_s, time_s + reach_s
        if not reach_s:
            yield from ((at - _AROUND_BEAT_S, at + _AROUND_BEAT_S) for at in (beats / fs).tolist())
    yield from (finding for finding in findings if finding[1] - finding[0] <= _WHOLE_S)


def held_pages(
    whole: Stretch, beats: Array, diary: Sequence[Event], count: int, rules: Rules
) -> Array:
    """A flag for each of `count` pages. `beats` are the samples of those that the page draws."""
    if count * PAGE <= MOST_HOURS * 3600 * FS:
        return np.ones(count, bool)
    page_s = PAGE * whole.step / whole.fs
    held = np.zeros(count, bool)
    left = _MOST_PAGES
    for start_s, end_s in _spans_s(whole, beats, diary, rules):
        pages = held[max(int(start_s / page_s), 0) : max(int(end_s / page_s) + 1, 0)]
        left -= int((~pages).sum())
        if left < 0:
            break
        pages[:] = True
    return held

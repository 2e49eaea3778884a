"""The rhythm that each beat is set against. An interval is valid if all of it is readable."""

from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve._core.streams import Ragged, samples_from
from protoserve.bundle.pipeline import History
from protoserve.ecg.beats.timeline import Timeline
from protoserve.kinds.beat import HISTORY


class IntervalState(NamedTuple):
    rr_s: Array  # (stream, interval): the last valid ones
    total: Array  # (stream,): how many there have been


class Rhythm(NamedTuple):
    """A row for each ready beat, as `CutBeats` has them."""

    intervals: Array
    usual_s: Array
    measured_s: Array


def no_intervals(settings: History) -> IntervalState:
    return IntervalState(np.zeros((1, max(settings.means))), np.zeros(1, np.int64))


def _rr_next_s(timeline: Timeline, settings: History, fs: float) -> Array:
    """The time to the next beat, as far as it is waited for; NaN if a break comes first."""
    beats = timeline.beats
    own = timeline.cells()
    following = timeline.cells(1)
    reach = np.minimum(beats.anchor[following], beats.place[own] + settings.longest_next_s * fs)
    rr_s = np.fmin((beats.place[following] - beats.place[own]) / fs, settings.longest_next_s)
    return np.where(beats.break_at[own] >= reach, rr_s, np.nan)


def _unfinished_rr_s(timeline: Timeline, settings: History) -> Array:
    """(stream, beat): before the ready beats, and before any that still waits."""
    rows = Ragged.of(timeline.found - timeline.first)
    columns = (timeline.first + timeline.origin)[rows.streams] + rows.ranks
    rr_s = timeline.beats.rr_previous_s[rows.streams, columns]
    return rows.padded(rr_s.clip(settings.shortest_s, settings.longest_s), np.nan)


def follow_intervals(
    state: IntervalState, timeline: Timeline, settings: History, fs: float
) -> tuple[IntervalState, Rhythm]:
    """Intervals are numbered from the start of their recording."""
    new_s = _unfinished_rr_s(timeline, settings)
    valid = ~np.isnan(new_s)
    known_s = np.hstack([state.rr_s, Ragged.of(valid.sum(axis=1)).padded(new_s[valid], spare=1)])
    tallies = state.total[:, None] + np.pad(valid, ((0, 0), (1, 0))).cumsum(axis=1)

    streams, ranks = timeline.ready.streams, timeline.ready.ranks
    rows = streams[:, None]
    origin = (state.rr_s.shape[1] - state.total)[rows]  # from a number to its column
    shared = (timeline.shared - timeline.first).clip(0)[streams]
    ends = tallies[streams, np.maximum(ranks + 1, shared)][:, None]

    sums = np.pad(known_s, ((0, 0), (1, 0))).cumsum(axis=1)
    starts = np.maximum(ends - np.array(settings.means), 0)
    totals_s = sums[rows, ends + origin] - sums[rows, starts + origin]
    usual_s = np.where(ends > 0, totals_s / np.maximum(ends - starts, 1), settings.default_s)

    # Where there are too few, the first ones repeat.
    back = (tallies[streams, ranks][:, None] - np.arange(HISTORY - 1, 0, -1)) % np.maximum(ends, 1)
    past_s = np.where(ends > 0, known_s[rows, back + origin], settings.default_s)

    next_s = _rr_next_s(timeline, settings, fs)
    own_s = np.column_stack([new_s[streams, ranks], next_s])
    own_s = np.where(np.isnan(own_s), usual_s[:, :1], own_s).clip(min=settings.shortest_s)
    came_s = np.where(next_s < settings.longest_next_s, next_s, np.nan)
    measured_s = np.column_stack([timeline.beats.rr_previous_s[timeline.cells()], came_s])
    columns = np.hstack([past_s, own_s]), usual_s, np.nan_to_num(measured_s)

    total = tallies[np.arange(len(tallies)), timeline.ready.counts]
    kept_s = samples_from(known_s, total - state.total, state.rr_s.shape[1]).copy()
    return IntervalState(kept_s, total), Rhythm._make(one.astype(np.float32) for one in columns)

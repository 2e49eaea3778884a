"""Joining new beats to those before them, and deciding which can be finished.

A beat waits for the next one, for a while. The beats of the first seconds wait for one another,
since they share their usual beat and rhythm.
"""

from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve._core.streams import Ragged, extended, shifted
from protoserve.bundle.pipeline import History
from protoserve.ecg.qrs.locating import BeatTable, Found, no_beats


class TimelineState(NamedTuple):
    beats: BeatTable  # (stream, beat, ...): the last that were found
    found: Array  # (stream,): beats so far
    finished: Array  # (stream,): how many of those have been given out
    shared: Array  # (stream,): the beats of the first seconds; 0 until those are over


class Interruptions(NamedTuple):
    edges: Array  # (stream, frame + 1): where a step's frames start
    breaks: Array  # like `edges`: an unreadable stretch starts, or the recording ends
    alarms: Array  # like `edges`: a frame of VT or VF, where a want of beats is no pause


class Timeline(NamedTuple):
    """A step's beats, old and new. Beats are numbered from the start of their recording."""

    beats: BeatTable
    origin: Array  # (stream,): added to a beat's number, it gives its column
    first: Array  # (stream,): the first beat that was not finished before this step
    found: Array  # (stream,)
    shared: Array  # (stream,)
    decided: Array  # (stream,): as `Found` has it
    ready: Ragged  # the beats that are finished now, from `first` on

    @property
    def numbers(self) -> Array:
        """Of the ready beats."""
        return np.asarray(self.first[self.ready.streams] + self.ready.ranks)

    def cells(self, offset: int = 0) -> tuple[Array, Array]:
        """The ready beats as an index into the table; with `offset`, a neighbour of each."""
        return self.ready.streams, self.numbers + self.origin[self.ready.streams] + offset


def start_timeline(settings: History, fs: float, leads: int, given: Array | None) -> TimelineState:
    """It has room for the beats behind a usual beat, and for any that wait."""
    depth = settings.recent + 1
    if given is not None and len(given):
        warm_up_s = max(settings.warm_up_s, given[0] / fs + settings.longest_next_s) + 1
        depth = max(depth, int(np.searchsorted(given, warm_up_s * fs)))
    none = np.zeros(1, np.int64)
    return TimelineState(no_beats(1, depth, leads), none, none, none)


def _next_event(anchors: Array, edges: Array, events: Array) -> Array:
    """(stream, beat): the first of a stream's events from each anchor on; infinite if none."""
    following = np.full(anchors.shape, np.inf)
    for stream in np.flatnonzero(events.any(axis=1)):
        samples = edges[stream, events[stream]]
        following[stream] = np.append(samples, np.inf)[np.searchsorted(samples, anchors[stream])]
    return following


def _linked(
    beats: BeatTable, depth: int, interruptions: Interruptions, fs: float, longest_s: float
) -> BeatTable:
    """With what lies after each beat, and the intervals before those from column `depth` on."""
    edges, breaks, alarms = interruptions
    break_at = np.minimum(beats.break_at, _next_event(beats.anchor, edges, breaks))
    alarm_at = np.minimum(beats.alarm_at, _next_event(beats.anchor, edges, alarms))
    previous = slice(depth - 1, -1)
    anchors = beats.anchor[:, depth:]
    rr_s = (beats.place[:, depth:] - beats.place[:, previous]) / fs
    broken = break_at[:, previous] < anchors
    broken |= (alarm_at[:, previous] < anchors) & (rr_s >= longest_s)
    rr_s = np.hstack([beats.rr_previous_s[:, :depth], np.where(broken, np.nan, rr_s)])
    return beats._replace(rr_previous_s=rr_s, break_at=break_at, alarm_at=alarm_at)


def extend_timeline(
    state: TimelineState, new: Found, interruptions: Interruptions, settings: History, fs: float
) -> tuple[TimelineState, Timeline]:
    depth = state.beats.place.shape[1]
    beats = extended(state.beats, new.beats)
    beats = _linked(beats, depth, interruptions, fs, settings.longest_next_s)
    streams = np.arange(len(new.counts))
    origin = depth - state.found
    found = state.found + new.counts
    patience = settings.longest_next_s * fs

    first_place = beats.place[streams, origin.clip(0)]
    warm_until = np.maximum(settings.warm_up_s * fs, first_place + patience)
    warmed_up = (state.shared == 0) & (new.decided >= warm_until)
    early = np.count_nonzero(beats.place < warm_until[:, None], axis=1)
    shared = np.where(warmed_up, early, state.shared)

    last_waits = new.decided <= beats.place[streams, found - 1 + origin] + patience
    finished = np.where(shared > 0, found - last_waits, 0)
    ready = Ragged.of(finished - state.finished)
    timeline = Timeline(beats, origin, state.finished, found, shared, new.decided, ready)
    return TimelineState(shifted(beats, new.counts, depth), found, finished, shared), timeline

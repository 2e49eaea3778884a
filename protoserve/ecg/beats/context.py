"""Setting each beat against the patient's own usual beat and rhythm.

Both are built from earlier beats alone (the first few seconds share theirs), so a stream needs no
more of the future than the next beat.
"""

from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array, latest
from protoserve.bundle.pipeline import History
from protoserve.ecg.beats.freeze import FreezeState, TemplateFreeze
from protoserve.ecg.beats.intervals import IntervalState, follow_intervals, no_intervals
from protoserve.ecg.beats.templates import Templates, median_templates, no_template, updates_due
from protoserve.ecg.beats.timeline import Timeline
from protoserve.ecg.qrs.frames import Frames
from protoserve.kinds.beat import CENTRE, WINDOW, CutBeats, no_cut_beats


class ContextState(NamedTuple):
    intervals: IntervalState
    template: Templates  # (stream, ...): that of the last finished beat
    freeze: FreezeState | None


class BeatContext:
    def __init__(self, settings: History) -> None:
        self._settings = settings
        self._freeze = TemplateFreeze(settings, settings.holding) if settings.holding else None

    def start(self, leads: int) -> ContextState:
        freeze = self._freeze.start(leads) if self._freeze else None
        return ContextState(no_intervals(self._settings), no_template(leads), freeze)

    def step_over(
        self, state: ContextState, timeline: Timeline, frames: Frames, names: Array
    ) -> tuple[ContextState, CutBeats]:
        """The ready beats as the beat model takes them, but for AF. `names` is (stream, lead)."""
        streams = timeline.ready.streams
        leads = names.shape[1]
        if not len(streams):
            return state, no_cut_beats(leads)
        intervals, rhythm = follow_intervals(state.intervals, timeline, self._settings, frames.fs)
        state, usual = self._templates(state._replace(intervals=intervals), timeline)

        def in_each_lead(values: Array) -> Array:
            return values[:, None].repeat(leads, axis=1)

        cells = timeline.cells()
        place = self._place(timeline, frames)
        danger = timeline.beats.danger[cells]
        cut = CutBeats(
            wave=_recorded(
                timeline.beats.waves[cells], usual.wave, place, frames.received[streams]
            ),
            usual=usual.wave,
            spread=usual.spread,
            intervals=in_each_lead(rhythm.intervals),
            usual_s=in_each_lead(rhythm.usual_s),
            place=place,
            rhythms=in_each_lead(np.column_stack([danger, np.zeros_like(danger)])),
            measured_s=in_each_lead(rhythm.measured_s),
            lead=names[streams],
            share=_shares(timeline.beats.valid[cells], usual.valid),
        )
        return state, cut

    def _templates(self, state: ContextState, timeline: Timeline) -> tuple[ContextState, Templates]:
        """One for each ready beat."""
        streams = timeline.ready.streams
        updates = updates_due(state.template, timeline, self._settings)
        if not len(updates.seen):
            return state, Templates._make(column[streams] for column in state.template)
        fresh = median_templates(timeline, updates, self._settings)
        freeze = state.freeze
        if self._freeze and freeze:
            freeze, fresh = self._freeze.step_over(freeze, fresh, timeline, updates)

        every = list(map(np.concatenate, zip(state.template, fresh, strict=True)))
        last = np.arange(len(timeline.first))
        rows = np.where(updates.of_beat < 0, streams, len(last) + updates.of_beat)
        np.maximum.at(last, streams, rows)
        template = Templates._make(column[last] for column in every)
        state = state._replace(template=template, freeze=freeze)
        return state, Templates._make(column[rows] for column in every)

    def _place(self, timeline: Timeline, frames: Frames) -> Array:
        beats = timeline.beats
        streams, columns = cells = timeline.cells()
        start = beats.centres[cells] - CENTRE * frames.step  # (beat, lead)
        end = np.minimum(start + WINDOW * frames.step, frames.received[streams, None])
        # A rhythm span stops at an unreadable stretch, as the rhythm features do.
        openers = latest(np.isnan(beats.rr_previous_s))[cells]
        earlier, previous = (
            beats.sample[streams, np.maximum(columns - back, openers), None]
            for back in (self._settings.earlier_beats, 1)
        )
        near = beats.rr_previous_s[streams, columns + 1, None] <= self._settings.longest_next_s
        own_end = np.maximum(end, beats.sample[streams, columns, None] + 1)
        following = np.where(near, beats.sample[streams, columns + 1, None], own_end)
        parts = np.broadcast_arrays(start, frames.step, earlier, previous, following, end)
        return np.stack(parts, axis=2)


def _recorded(waves: Array, usual: Array, place: Array, received: Array) -> Array:
    """What was never recorded must not count as a change from the usual beat."""
    cut_off = np.nonzero((place[..., 0] < 0) | (place[..., -1] >= received[:, None]))
    start, step = place[cut_off][:, :2].T[..., None]
    times = start + step * np.arange(WINDOW)
    outside = (times < 0) | (times >= received[cut_off[0], None])
    waves[cut_off] = np.where(outside, usual[cut_off], waves[cut_off])
    return waves


def _shares(readable: Array, has_template: Array) -> Array:
    """A lead that has only just become readable has no usual beat yet, and waits for one."""
    ready = readable & has_template
    counted = np.where(ready.any(axis=1, keepdims=True), ready, readable)
    return np.asarray(counted / counted.sum(axis=1, keepdims=True), np.float32)

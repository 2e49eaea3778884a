"""Setting each beat against the patient's own usual beat and rhythm.

Both are built from earlier beats alone (the first few seconds share theirs), so a stream needs no
more of the future than the next beat.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array, latest
from protoserve.bundle.pipeline import History
from protoserve.ecg.beats.holding import Holder
from protoserve.ecg.beats.intervals import Intervals
from protoserve.ecg.beats.usual import Usual, usual_beats
from protoserve.ecg.signal.finder import Located, Spotted
from protoserve.kinds.beat import CENTRE, NO_CUT_BEATS, WINDOW, CutBeats, TwoLeads

_IN_DANGER = 0.5  # a beat where VT is likelier than this is no usual beat


class Finished(NamedTuple):
    cut: CutBeats
    samples: Array
    before_s: Array  # the true interval before each beat; NaN across an unreadable stretch
    shared: int = 0  # how many beats of the recording share the first seconds' context
    held: Sequence[int] = ()  # the last beats, by number, at which an older usual beat was kept


def no_beats(leads: int) -> Finished:
    both = TwoLeads.of(NO_CUT_BEATS, NO_CUT_BEATS, np.zeros(0, np.float32))
    return Finished(both if leads > 1 else NO_CUT_BEATS, np.zeros(0, np.int64), np.zeros(0))


class _UsualBeat:
    """In one lead. It is updated at every beat while there are few, then at every `refresh`."""

    def __init__(self, settings: History, calm: int) -> None:
        self._settings = settings
        self.holder = Holder(settings, settings.holding, calm) if settings.holding else None
        self._last: tuple[int, Usual] | None = None  # how many beats it had seen, and the update

    def at(self, seen: Array, waves: Array, before_s: Array, fit: Array, dropped: int) -> Usual:
        """For beats that may each know the first `seen` of the recording."""
        totals, which = np.unique(seen, return_inverse=True)
        known = [self._last[1]] if self._last and self._last[0] == totals[0] else []
        if len(ends := totals[len(known) :] - dropped):
            young = ends + dropped < self._settings.refresh
            known.append(usual_beats(waves, before_s, fit, ends, young, self._settings))
            if self.holder:
                self.holder.hold(known[-1], waves, before_s, ends, dropped)
        updates = Usual._make(map(np.concatenate, zip(*known, strict=True)))
        self._last = int(totals[-1]), Usual._make(column[-1:].copy() for column in updates)
        return Usual._make(column[which] for column in updates)


class Context:
    def __init__(
        self, fs: float, step: float, settings: History, leads: Sequence[str], calm: int = 0
    ) -> None:
        self._fs, self._step, self._settings, self._leads = fs, step, settings, leads
        self._patience = settings.longest_next_s * fs  # samples to wait for the next beat
        # Recent beats. The first `_done` of them are finished, and `_dropped` came before them.
        self._beats: Spotted
        self._places, self._before_s = np.zeros(0), np.zeros(0)
        self._done = self._dropped = 0
        self._breaks, self._alarms = np.zeros(0), np.zeros(0)
        self._intervals = Intervals(settings)
        self._usual = [_UsualBeat(settings, calm) for _ in leads]

    def push(self, located: Located, received: int) -> Finished:
        self._take_in(located)
        beats, shared = self._ready(located.decided)
        if not len(beats):
            return no_beats(len(self._leads))
        after_s, before_s = self._after_s(beats), self._before_s[beats]
        intervals, usual_s = self._intervals.push(
            self._before_s[self._done :], after_s, max(shared - self._done, 0)
        )
        next_s = np.where(after_s < self._settings.longest_next_s, after_s, np.nan)
        measured_s = np.nan_to_num(np.column_stack([before_s, next_s])).astype(np.float32)
        rhythms = np.zeros((len(beats), 2), np.float32)
        rhythms[:, 0] = self._beats.danger[beats]
        cuts, sound = [], []
        for lead, name in enumerate(self._leads):
            usual = self._usual_beats(beats, shared, lead)
            place = self._place(beats, lead, received)
            waves = self._recorded(self._beats.waves[beats, lead], usual.wave, place, received)
            timing = intervals, usual_s, place, rhythms, measured_s
            cuts.append(
                CutBeats(waves, usual.wave, usual.spread, *timing, np.full(len(beats), name))
            )
            sound.append(usual.sound)
        cut = cuts[0] if len(cuts) == 1 else self._both(cuts, beats, np.stack(sound, axis=1))
        held = [number for lead in self._usual if lead.holder for number in lead.holder.held]
        finished = Finished(cut, self._beats.samples[beats], before_s, shared, held)
        self._forget(int(beats[-1]) + 1)
        return finished

    def _both(self, cuts: list[CutBeats], beats: Array, sound: Array) -> TwoLeads:
        """A lead that has only just become readable has no usual beat yet, and waits for one."""
        counts = self._beats.counts[beats]
        counts = np.where((counts & sound).any(axis=1, keepdims=True), counts & sound, counts)
        return TwoLeads.of(cuts[0], cuts[1], (counts[:, 1] / counts.sum(axis=1)).astype(np.float32))

    def _take_in(self, located: Located) -> None:
        self._breaks = np.concatenate([self._breaks, located.breaks])
        self._alarms = np.concatenate([self._alarms, located.alarms])
        new = located.beats
        chain = np.concatenate([self._places[-1:] if len(self._places) else [np.nan], new.places])
        gaps_s = np.diff(chain) / self._fs
        broken = np.diff(np.searchsorted(self._breaks, chain)) > 0
        alarmed = np.diff(np.searchsorted(self._alarms, chain)) > 0
        broken |= alarmed & (gaps_s >= self._settings.longest_next_s)
        self._before_s = np.concatenate([self._before_s, np.where(broken, np.nan, gaps_s)])
        if len(self._places):
            new = Spotted._make(map(np.concatenate, zip(self._beats, new, strict=True)))
        self._beats, self._places = new, new.places
        # Only the first break after the last beat, and the latest, can matter to beats to come.
        last = self._places[-1] if len(self._places) else -np.inf
        after = int(np.searchsorted(self._breaks, last))
        self._breaks = np.delete(self._breaks, slice(after + 1, -1))
        self._alarms = self._alarms[self._alarms >= last][:1]

    def _forget(self, done: int) -> None:
        drop = max(done - self._settings.recent - self._settings.refresh, 0)
        self._done, self._dropped = done - drop, self._dropped + drop
        self._beats = Spotted._make(column[drop:].copy() for column in self._beats)
        self._places, self._before_s = self._beats.places, self._before_s[drop:].copy()
        self._breaks = self._breaks[self._breaks >= self._places[self._done - 1]]

    def _ready(self, decided: float) -> tuple[Array, int]:
        """The beats that can be finished, and how many share the first seconds' context."""
        places, shared = self._places, 0
        if len(places) and not self._dropped:
            warm_until = max(self._settings.warm_up_s * self._fs, places[0] + self._patience)
            if decided < warm_until:
                return np.zeros(0, dtype=np.int64), 0
            shared = int(np.searchsorted(places, warm_until))
        waiting = len(places) > 0 and decided <= places[-1] + self._patience
        return np.arange(self._done, len(places) - waiting), shared

    def _after_s(self, beats: Array) -> Array:
        """The time to the next beat, as far as it is waited for; NaN if a break comes first."""
        places = self._places[beats]
        following = np.append(self._places, np.inf)[beats + 1]
        reach = np.minimum(following, places + self._patience)
        unbroken = np.searchsorted(self._breaks, places) == np.searchsorted(self._breaks, reach)
        after_s = np.minimum((following - places) / self._fs, self._settings.longest_next_s)
        return np.where(unbroken, after_s, np.nan)

    def _usual_beats(self, beats: Array, shared: int, lead: int) -> Usual:
        settings, numbers, recent = self._settings, beats + self._dropped, self._beats
        last_update = numbers // settings.refresh * settings.refresh
        seen = np.maximum(np.where(numbers < settings.recent, numbers + 1, last_update), shared)
        fit = recent.counts[:, lead] & (recent.danger < _IN_DANGER)
        return self._usual[lead].at(seen, recent.waves[:, lead], self._before_s, fit, self._dropped)

    def _recorded(self, waves: Array, usual: Array, place: Array, received: int) -> Array:
        """What was never recorded must not count as a change from the usual beat."""
        starts, ends = place[:, 0], place[:, -1]
        for row in np.flatnonzero((starts < 0) | (ends >= received)):
            times = starts[row] + self._step * np.arange(WINDOW)
            waves[row] = np.where((times < 0) | (times >= received), usual[row], waves[row])
        return waves

    def _place(self, beats: Array, lead: int, received: int) -> Array:
        start = self._beats.centres[beats, lead] - CENTRE * self._step
        end = np.minimum(start + WINDOW * self._step, received)
        samples = self._beats.samples
        # A rhythm span stops at an unreadable stretch, as the rhythm features do.
        openers = latest(np.isnan(self._before_s)).clip(0)[beats]
        earlier, previous = (samples[np.maximum(beats - back, openers)] for back in (4, 1))
        near = np.append(self._before_s, np.nan)[beats + 1] <= self._settings.longest_next_s
        following = np.where(
            near, np.append(samples, 0)[beats + 1], np.maximum(end, samples[beats] + 1)
        )
        return np.column_stack(
            [start, np.full(len(beats), self._step), earlier, previous, following, end]
        )

"""Setting each beat against the patient's own usual beat and rhythm.

Both are built from earlier beats alone (the first few seconds share theirs), so a stream needs no
more of the future than the next beat.
"""

from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.bundle.pipeline import History
from protoserve.ecg.beats.intervals import Intervals
from protoserve.ecg.beats.usual import usual_beats
from protoserve.ecg.signal.finder import Located
from protoserve.kinds.beat import CENTRE, NO_CUT_BEATS, WINDOW, CutBeats


class Finished(NamedTuple):
    cut: CutBeats
    samples: Array
    before_s: Array  # the true interval before each beat; NaN across an unreadable stretch


NO_BEATS = Finished(NO_CUT_BEATS, np.zeros(0, np.int64), np.zeros(0))


class Context:
    def __init__(self, fs: float, step: float, settings: History) -> None:
        self._fs, self._step, self._settings = fs, step, settings
        self._patience = settings.longest_next_s * fs  # samples to wait for the next beat
        # Recent beats. The first `_done` of them are finished, and `_dropped` came before them.
        self._places, self._before_s = np.zeros(0), np.zeros(0)
        self._samples = np.zeros(0, dtype=np.int64)
        self._waves = np.zeros((0, WINDOW), dtype=np.float32)
        self._done = self._dropped = 0
        self._breaks = np.zeros(0)
        self._intervals = Intervals(settings)

    def push(self, located: Located, received: int) -> Finished:
        self._take_in(located)
        beats, shared = self._ready(located.decided)
        if not len(beats):
            return NO_BEATS
        intervals, usual_s = self._intervals.push(
            self._before_s[self._done :], self._after_s(beats), max(shared - self._done, 0)
        )
        usual, spread = self._usual_beats(beats, shared)
        place = self._place(beats, received)
        waves = self._recorded_waves(beats, usual, place, received)
        cut = CutBeats(waves, usual, spread, intervals, usual_s, place)
        finished = Finished(cut, self._samples[beats], self._before_s[beats])
        self._forget(int(beats[-1]) + 1)
        return finished

    def _take_in(self, located: Located) -> None:
        self._breaks = np.concatenate([self._breaks, located.breaks])
        chain = np.concatenate(
            [self._places[-1:] if len(self._places) else [np.nan], located.places]
        )
        unbroken = np.diff(np.searchsorted(self._breaks, chain)) == 0
        before_s = np.where(unbroken, np.diff(chain) / self._fs, np.nan)
        self._before_s = np.concatenate([self._before_s, before_s])
        self._places = np.concatenate([self._places, located.places])
        self._samples = np.concatenate([self._samples, located.samples])
        self._waves = np.concatenate([self._waves, located.waves])
        # Only the first break after the last beat, and the latest, can matter to beats to come.
        last = self._places[-1] if len(self._places) else -np.inf
        after = int(np.searchsorted(self._breaks, last))
        self._breaks = np.delete(self._breaks, slice(after + 1, -1))

    def _forget(self, done: int) -> None:
        drop = max(done - self._settings.recent - self._settings.refresh, 0)
        self._done, self._dropped = done - drop, self._dropped + drop
        self._places, self._samples = self._places[drop:].copy(), self._samples[drop:].copy()
        self._before_s, self._waves = self._before_s[drop:].copy(), self._waves[drop:].copy()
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
        reach = np.minimum(np.append(self._places, np.inf)[beats + 1], places + self._patience)
        unbroken = np.searchsorted(self._breaks, places) == np.searchsorted(self._breaks, reach)
        return np.where(unbroken, (reach - places) / self._fs, np.nan)

    def _usual_beats(self, beats: Array, shared: int) -> tuple[Array, Array]:
        """It is updated at every beat while there are few, and at every `refresh` beats later."""
        settings, numbers = self._settings, beats + self._dropped
        last_update = numbers // settings.refresh * settings.refresh
        seen = np.where(numbers < settings.recent, numbers + 1, last_update)
        ends, which = np.unique(np.maximum(seen - self._dropped, shared), return_inverse=True)
        young = ends + self._dropped < settings.refresh
        usual, spread = usual_beats(self._waves, self._before_s, ends, young, settings)
        return usual[which], spread[which]

    def _recorded_waves(self, beats: Array, usual: Array, place: Array, received: int) -> Array:
        """What was never recorded must not count as a change from the usual beat."""
        waves, starts, ends = self._waves[beats], place[:, 0], place[:, -1]
        for row in np.flatnonzero((starts < 0) | (ends >= received)):
            times = starts[row] + self._step * np.arange(WINDOW)
            waves[row] = np.where((times < 0) | (times >= received), usual[row], waves[row])
        return waves

    def _place(self, beats: Array, received: int) -> Array:
        start = self._places[beats] - CENTRE * self._step
        end = np.minimum(start + WINDOW * self._step, received)
        samples = self._samples
        linked = ~np.isnan(self._before_s)
        # A rhythm span stops at an unreadable stretch, as the rhythm features do.
        openers = np.maximum.accumulate(np.where(linked, 0, np.arange(len(samples))))[beats]
        earlier, previous = (samples[np.maximum(beats - back, openers)] for back in (4, 1))
        near = np.append(self._before_s, np.nan)[beats + 1] <= self._settings.longest_next_s
        following = np.where(
            near, np.append(samples, 0)[beats + 1], np.maximum(end, samples[beats] + 1)
        )
        return np.column_stack(
            [start, np.full(len(beats), self._step), earlier, previous, following, end]
        )

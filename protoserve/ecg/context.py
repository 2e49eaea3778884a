"""Setting each beat against the patient's own usual beat and rhythm.

Both are built from earlier beats alone (the first few seconds share theirs), so a stream needs no
more of the future than the next beat.
"""

from typing import NamedTuple

import numpy as np

from protoserve._arrays import Array
from protoserve.ecg.finder import Located
from protoserve.inputs.beats import (
    CENTRE,
    HISTORY,
    LONGEST_NEXT_S,
    STRETCH,
    STRETCHES,
    TYPICAL_SPREAD,
    WINDOW,
    CutBeats,
    parse_beats,
)

_WARM_UP_S = 7.0
_MEANS = (80, 400)  # intervals in the two running means
_RECENT = 64  # beats from which the usual beat is drawn
_TYPICAL = 23  # of those, the ones after the longest intervals: never the early half of bigeminy
_REFRESH = 16  # beats between updates of the usual beat
_SHORTEST_S, _LONGEST_S, _DEFAULT_S = 0.15, 3.0, 0.8


class Finished(NamedTuple):
    cut: CutBeats
    samples: Array
    before_s: Array  # the true interval before each beat; NaN across an unreadable stretch


NO_BEATS = Finished(parse_beats([]), np.zeros(0, np.int64), np.zeros(0))


def _last(ends: Array, count: int) -> Array:
    """The `count` indices before each of `ends`, going round again where there are too few."""
    return np.asarray((ends[:, None] - np.arange(count, 0, -1)) % np.maximum(ends, 1)[:, None])


class Context:
    def __init__(self, fs: float, step: float) -> None:
        self._fs, self._step = fs, step
        # Recent beats. The first `_done` of them are finished, and `_dropped` came before them.
        self._places, self._before_s = np.zeros(0), np.zeros(0)
        self._samples = np.zeros(0, dtype=np.int64)
        self._waves = np.zeros((0, WINDOW), dtype=np.float32)
        self._done = self._dropped = 0
        self._intervals = np.zeros(0)  # the sound ones, up to the last finished beat
        self._breaks = np.zeros(0)

    def push(self, located: Located, received: int) -> Finished:
        self._take_in(located)
        places, fs = self._places, self._fs
        warm = 0  # how many beats share the first seconds' usual beat and rhythm
        if len(places) and not self._dropped:
            warm_until = max(_WARM_UP_S * fs, places[0] + LONGEST_NEXT_S * fs)
            if located.decided < warm_until:
                return NO_BEATS
            warm = int(np.searchsorted(places, warm_until))
        waiting = len(places) > 0 and located.decided <= places[-1] + LONGEST_NEXT_S * fs
        beats = np.arange(self._done, len(places) - waiting)
        if not len(beats):
            return NO_BEATS
        intervals, usual_s = self._rhythm(beats, warm)
        usual, spread = self._usual_beats(beats, warm)
        waves, place = self._waves[beats], self._place(beats, received)
        for row in np.flatnonzero((place[:, 0] < 0) | (place[:, -1] >= received)):
            # What was never recorded must not count as a change from the usual beat.
            times = place[row, 0] + self._step * np.arange(WINDOW)
            waves[row] = np.where((times < 0) | (times >= received), usual[row], waves[row])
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
        drop = max(done - _RECENT - _REFRESH, 0)
        self._done, self._dropped = done - drop, self._dropped + drop
        self._places, self._samples = self._places[drop:].copy(), self._samples[drop:].copy()
        self._before_s, self._waves = self._before_s[drop:].copy(), self._waves[drop:].copy()
        self._breaks = self._breaks[self._breaks >= self._places[self._done - 1]]

    def _rhythm(self, beats: Array, warm: int) -> tuple[Array, Array]:
        ahead = self._before_s[self._done :].clip(_SHORTEST_S, _LONGEST_S)
        sound = ~np.isnan(ahead)
        known = np.concatenate([self._intervals, ahead[sound]])
        counts = len(self._intervals) + np.concatenate([[0], np.cumsum(sound)])
        earlier, including = counts[: len(beats)], counts[1 : len(beats) + 1]
        ends = np.maximum(including, counts[max(warm - self._done, 0)])
        sums = np.concatenate([[0], np.cumsum(known)])
        starts = np.maximum(ends[:, None] - np.array(_MEANS), 0)
        means = (sums[ends, None] - sums[starts]) / np.maximum(ends[:, None] - starts, 1)
        usual_s = np.where(ends[:, None] > 0, means, _DEFAULT_S)
        back = earlier[:, None] - np.arange(HISTORY - 1, 0, -1)
        past = np.append(known, _DEFAULT_S)[
            np.where(ends[:, None] > 0, back % np.maximum(ends, 1)[:, None], -1)
        ]
        before = np.where(sound[: len(beats)], ahead[: len(beats)], usual_s[:, 0])
        places = self._places[beats]
        following = np.append(self._places, np.inf)[beats + 1]
        reach = np.minimum(following, places + LONGEST_NEXT_S * self._fs)
        unbroken = np.searchsorted(self._breaks, places) == np.searchsorted(self._breaks, reach)
        after = np.where(unbroken, (reach - places) / self._fs, usual_s[:, 0]).clip(min=_SHORTEST_S)
        self._intervals = known[: including[-1]][-max(_MEANS) :].copy()
        return np.column_stack([past, before, after]).astype(np.float32), usual_s.astype(np.float32)

    def _usual_beats(self, beats: Array, warm: int) -> tuple[Array, Array]:
        numbers = beats + self._dropped
        ends = np.where(numbers < _RECENT, numbers + 1, numbers // _REFRESH * _REFRESH)
        ends, which = np.unique(np.maximum(ends - self._dropped, warm), return_inverse=True)
        recent = _last(ends, _RECENT)
        # Rounded, so that the choice does not hang on the last bit of a position.
        lateness = np.nan_to_num(self._before_s[recent]).round(3)
        latest = np.argsort(lateness, axis=1, kind="stable")[:, -_TYPICAL:]
        waves = self._waves[np.take_along_axis(recent, latest, axis=1)]  # (update, beat, sample)
        usual = np.sort(np.ascontiguousarray(waves.transpose(0, 2, 1)), axis=2)[..., _TYPICAL // 2]
        change = (waves - usual[:, None]).reshape(len(ends), _TYPICAL, STRETCHES, STRETCH)
        squares = np.einsum("ubes,ubes->ueb", change, change)
        spread = np.sqrt(np.sort(squares, axis=2)[..., _TYPICAL * 2 // 3] / STRETCH)
        young = ends + self._dropped < _REFRESH  # too few beats to tell how far they stray
        spread[young] = np.maximum(
            spread[young], TYPICAL_SPREAD * np.ptp(usual[young], axis=1, keepdims=True)
        )
        return usual[which], spread[which]

    def _place(self, beats: Array, received: int) -> Array:
        start = self._places[beats] - CENTRE * self._step
        end = np.minimum(start + WINDOW * self._step, received)
        samples = self._samples
        linked = ~np.isnan(self._before_s)
        # A rhythm span stops at an unreadable stretch, as the rhythm features do.
        openers = np.maximum.accumulate(np.where(linked, 0, np.arange(len(samples))))[beats]
        earlier, previous = (samples[np.maximum(beats - back, openers)] for back in (4, 1))
        near = np.append(self._before_s, np.nan)[beats + 1] <= LONGEST_NEXT_S
        following = np.where(
            near, np.append(samples, 0)[beats + 1], np.maximum(end, samples[beats] + 1)
        )
        return np.column_stack(
            [start, np.full(len(beats), self._step), earlier, previous, following, end]
        )

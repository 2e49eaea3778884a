"""A raw signal, chunk by chunk, to located beats and unreadable spans."""

from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.ecg.signal.centring import centres, cut_waves, peak_offsets
from protoserve.ecg.signal.detector import FRAME, Detector
from protoserve.ecg.signal.resample import Resampler, State
from protoserve.ecg.signal.stages import Stages
from protoserve.kinds.beat import FS


class Unreadable(NamedTuple):
    """A half-open stretch in the recording's samples. The reason is missing, flat or noise."""

    start: int
    end: int
    reason: str


class Located(NamedTuple):
    places: Array  # each beat's centre, in the recording's samples
    samples: Array  # its R peak, or the position that the caller gave
    waves: Array  # (beat, WINDOW)
    breaks: Array  # where unreadable stretches start, and where the recording ends
    unreadable: list[Unreadable]  # the stretches that have ended
    decided: float  # nothing more will be found before this sample
    trace: Array  # the 125 Hz signal that was decided on


class Finder:
    """With `given` sample numbers, those are the beats, and only readability is detected."""

    def __init__(self, fs: float, stages: Stages, given: Array | None = None) -> None:
        self._settings = stages.settings
        self._resampler = Resampler(fs, self._settings.resampling)
        self._detector = Detector(stages.detector, self._settings.detection)
        self.step = self._resampler.step
        self._given = given
        self._samples = np.zeros(self._detector.history * FRAME, dtype=np.float32)
        self._states = np.full(self._detector.history * FRAME, State.OUTSIDE, dtype=np.int8)
        self._frames = 0  # decided so far
        self._open: tuple[int, int] | None = None  # an unfinished stretch: its start and state

    @property
    def received(self) -> int:
        return self._resampler.received

    def push(self, samples: Array) -> Located | None:
        """None until the samples complete a frame."""
        self._append(*self._resampler.push(samples))
        if len(self._samples) // FRAME <= self._detector.history + self._detector.lookahead:
            return None
        return self._advance(closing=False)

    def close(self) -> Located:
        self._append(*self._resampler.close())
        padding = (self._detector.lookahead + 1) * FRAME + -len(self._samples) % FRAME
        self._append(
            np.full(padding, np.median(self._samples[-FS:])),
            np.full(padding, State.OUTSIDE, np.int8),
        )
        return self._advance(closing=True)

    def _append(self, samples: Array, states: Array) -> None:
        self._samples = np.concatenate([self._samples, samples])
        self._states = np.concatenate([self._states, states])

    def _advance(self, closing: bool) -> Located:
        edge, centring = self._settings.detection.edge, self._settings.centring
        signal, usable = self._samples, len(self._samples) // FRAME * FRAME
        guesses, states = self._detector.detect(signal[:usable], self._states[:usable])
        start, count, behind = (
            self._frames * FRAME,
            len(states) * FRAME,
            self._detector.history * FRAME,
        )
        if self._given is not None:
            ends = np.minimum(np.array([start, start + count]) * self.step, self.received)
            samples = self._given[slice(*np.searchsorted(self._given, ends))]
            guesses = (samples / self.step).round().astype(np.int64) - start
        else:
            inside = guesses + start  # a complex that an end of the recording cuts is left out
            guesses = guesses[(inside >= edge) & ((inside + edge) * self.step <= self.received)]
        found = centres(signal, guesses + behind, centring)
        waves = cut_waves(signal, found, centring.baseline)
        places = (found - behind + start) * self.step
        if self._given is None:
            peaks = places + peak_offsets(waves, centring.peak) * self.step
            samples = peaks.round().clip(0, max(self.received - 1, 0)).astype(np.int64)
        breaks, unreadable = self._stretches(states, closing)
        self._frames += len(states)
        self._samples, self._states = signal[count:].copy(), self._states[count:].copy()
        trace = signal[
            behind : behind + min(count, int(np.ceil(self.received / self.step)) - start)
        ]
        decided = np.inf if closing else (start + count - centring.furthest) * self.step
        return Located(places, samples, waves, breaks, unreadable, decided, trace)

    def _stretches(self, states: Array, closing: bool) -> tuple[Array, list[Unreadable]]:
        if closing:
            states = np.append(states, State.READABLE)
        breaks, ended = [], []
        before = self._open[1] if self._open else State.READABLE
        for frame in np.flatnonzero(np.diff(states, prepend=before)).tolist():
            sample = min(round((self._frames + frame) * FRAME * self.step), self.received)
            state = int(states[frame])
            if self._open is None:
                breaks.append(sample)
                self._open = (sample, state)
            elif state != State.READABLE:  # the edge of a gap looks like noise: keep the cause
                self._open = (self._open[0], max(self._open[1], state))
            else:
                if sample > self._open[0]:
                    ended.append(
                        Unreadable(self._open[0], sample, State(self._open[1]).name.lower())
                    )
                self._open = None
        return np.array(breaks + [self.received] * closing, dtype=np.float64), ended

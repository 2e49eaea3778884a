"""Finding beats and unreadable stretches, with a small convolutional network.

Every step has a finite reach and works on a fixed grid of frames, so the answer does not depend on
how the signal is chunked, and a bad stretch cannot spoil what lies far from it.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from protoserve._core.arrays import Array, sliding_max
from protoserve._core.device import Session
from protoserve.bundle.pipeline import Detection
from protoserve.ecg.signal.resample import State

FRAME = 32  # samples: 256 ms
STRIDE = 4  # samples to one output of the network
OUTPUTS = FRAME // STRIDE


class Found(NamedTuple):
    beats: Array  # samples from the start of the decided frames
    states: Array  # one for each decided frame


def features(
    samples: Array, states: Array, first: int, last: int, settings: Detection
) -> tuple[Array, Array]:
    """The network's input for frames `first` to `last`, and which of them are quiet.

    It is the slope twice over: scaled by the steepest nearby, and by the usual steepest. `states`
    has one entry a frame, and `first` must leave the memory's frames behind it.
    """
    slopes = np.zeros_like(samples)
    np.subtract(samples[1:], samples[:-1], out=slopes[1:])
    frames = slopes.reshape(-1, FRAME)
    peaks = np.ascontiguousarray(np.abs(frames).T).max(axis=0)
    nearby = sliding_max(peaks, settings.peak_back, settings.peak_ahead) + np.float32(1e-25)
    remembered = np.where(states == State.READABLE, nearby, np.float32(np.inf))
    past = sliding_window_view(remembered[first - settings.memory : last], settings.memory + 1)
    past = np.sort(past[:, :: settings.memory_step], axis=1)
    known, rows = (past < np.inf).sum(axis=1), np.arange(last - first)
    nearby, frames = nearby[first:last], frames[first:last]
    usual = np.where(known > 0, past[rows, known // 2], nearby)
    high = past[rows, (known * settings.quiet_rank).astype(int)]
    quiet = (nearby < settings.quiet * high) & (known > 0)
    inputs = np.empty((2, *frames.shape), dtype=np.float32)
    np.divide(frames, nearby[:, None], out=inputs[0])
    np.divide(frames, np.maximum(usual, nearby / 1000)[:, None], out=inputs[1])
    np.tanh(inputs[1], out=inputs[1])
    return inputs.reshape(2, -1), quiet


def frame_states(sample_states: Array, settings: Detection) -> Array:
    """A frame is missing if any of it is, and flat only as part of a longer flat line."""
    by_frame = np.ascontiguousarray(sample_states.reshape(-1, FRAME).T)
    least, more = by_frame.min(axis=0), settings.flat_frames - 1
    flat = sliding_max(~sliding_max(least != State.FLAT, 0, more), more, 0)
    states = np.where(flat, np.int8(State.FLAT), np.int8(State.READABLE))
    states[(by_frame == State.MISSING).any(axis=0)] = State.MISSING
    states[least == State.OUTSIDE] = State.OUTSIDE
    return states


class Detector:
    def __init__(self, session: Session, settings: Detection) -> None:
        self._session, self._settings = session, settings
        self._behind = settings.guard_after + settings.doubt_frames + settings.reach
        # Frames that must lie behind those being decided, and ahead of them.
        self.history = settings.memory + settings.peak_back + self._behind
        self.lookahead = settings.peak_ahead + settings.reach + settings.guard_before

    def detect(self, samples: Array, sample_states: Array) -> Found:
        """Decide all frames but the first `history` and the last `lookahead`."""
        settings = self._settings
        states = frame_states(sample_states, settings)
        first, last = self.history - self._behind, len(states) - settings.peak_ahead
        inputs, quiet = features(samples, states, first, last, settings)
        beat, noise = self._session.run(["logits"], {"slopes": inputs[None]})[0][0]
        states = states[first:last]
        states[self._noisy(noise, quiet) & (states == State.READABLE)] = State.NOISE
        states[states == State.OUTSIDE] = State.READABLE
        decided = slice(self._behind, -settings.guard_before - settings.reach)
        states = sliding_max(states, settings.guard_after, settings.guard_before)[decided]
        peaks = self._peaks(beat, inputs).reshape(-1, OUTPUTS)[decided]
        found = np.flatnonzero(peaks & (states == State.READABLE)[:, None])
        return Found(found * STRIDE + STRIDE // 2, states)

    def _noisy(self, logits: Array, quiet: Array) -> Array:
        """Frames that are surely noise, or that end a doubtful few."""
        settings, frames = self._settings, self._settings.doubt_frames
        noise = np.where(quiet, -np.inf, logits.reshape(-1, OUTPUTS).mean(axis=1))
        lately = np.convolve(noise.clip(*settings.doubt_range), np.full(frames, 1 / frames))
        doubtful = lately[: len(noise)] > settings.doubt_logit
        return np.asarray(((noise > settings.noise_logit) | doubtful) & ~quiet)

    def _peaks(self, logits: Array, inputs: Array) -> Array:
        settings, apart = self._settings, self._settings.refractory
        peaks = (logits > settings.beat_logit) & (logits == sliding_max(logits, apart, apart))
        peaks[1:] &= logits[1:] != logits[:-1]
        unsure = np.flatnonzero(peaks & (logits < settings.faint_logit))
        before, after = settings.faint_reach
        around = unsure[:, None] * STRIDE + np.arange(-before, after + 1)
        steepest = np.abs(inputs[:, around.clip(0, inputs.shape[1] - 1)]).max(axis=2)
        peaks[unsure] = steepest.min(axis=0) > settings.faint
        return np.asarray(peaks)

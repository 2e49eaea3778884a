"""Finding beats and unreadable stretches, with a small convolutional network.

Every step has a finite reach and works on a fixed grid of frames, so the answer does not depend on
how the signal is chunked, and a bad stretch cannot spoil what lies far from it.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from protoserve._core.arrays import Array, moving_sum, sliding_max
from protoserve._core.device import Session
from protoserve.bundle.pipeline import Detection
from protoserve.signals.resample import State

FRAME = 32  # samples: 256 ms
STRIDE = 4  # samples to one output of the network
OUTPUTS = FRAME // STRIDE


class Reading(NamedTuple):
    """What the detector makes of one lead. All but `peaks` have an entry for each frame."""

    peaks: Array  # for each output: a beat's logit, or minus infinity
    logits: Array  # for each output: the beat logit, peak or not
    states: Array
    noise: Array  # the logit
    quiet: Array  # far less steep than the beats before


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
        self._behind = settings.guard_after + settings.doubt_frames + settings.reach_back
        # Frames that must lie behind those being decided, and ahead of them.
        self.history = settings.memory + settings.peak_back + self._behind
        self.lookahead = settings.peak_ahead + settings.reach + settings.guard_before
        # Which frames of a reading those are.
        self.decided = slice(self._behind, -settings.guard_before - settings.reach)

    def read(self, samples: Array, sample_states: Array) -> Reading:
        """Decide all frames but the first `history` and the last `lookahead`."""
        settings = self._settings
        states = frame_states(sample_states, settings)
        first, last = self.history - self._behind, len(states) - settings.peak_ahead
        inputs, quiet = features(samples, states, first, last, settings)
        beat, *others = self._session.run(["logits"], {"slopes": inputs[None]})[0][0]
        noise, *fast = (logits.reshape(-1, OUTPUTS).mean(axis=1) for logits in others)
        tops = beat == sliding_max(beat, settings.refractory, settings.refractory)
        tops[1:] &= beat[1:] != beat[:-1]
        beat = self._favoured(tops, beat, noise, inputs)
        states = states[first:last]
        recorded = states == State.READABLE
        noisy = self._noisy(np.where(quiet, -np.inf, noise)) | self._unsure(tops, beat, noise)
        states[np.where(quiet, self._blocked(noise, inputs), noisy) & recorded] = State.NOISE
        if settings.fast_logit is not None:
            lately = moving_sum(fast[0], settings.fast_frames) / settings.fast_frames
            states[(lately > settings.fast_logit) & recorded] = State.FAST
        states[states == State.OUTSIDE] = State.READABLE
        states = sliding_max(states, settings.guard_after, settings.guard_before)
        peaks = np.where(self._beats(tops, beat, inputs), beat, -np.inf)
        return Reading(peaks, beat, states, noise, quiet)

    def _noisy(self, noise: Array) -> Array:
        """Frames that are surely noise, or that end a doubtful few."""
        settings, frames = self._settings, self._settings.doubt_frames
        lately = moving_sum(noise.clip(*settings.doubt_range), frames) / frames
        return np.asarray((noise > settings.noise_logit) | (lately > settings.doubt_logit))

    def _favoured(self, tops: Array, logits: Array, noise: Array, inputs: Array) -> Array:
        """The network takes a very narrow complex half for a pacemaker's spike."""
        if (settings := self._settings.narrow) is None:
            return logits
        doubted = np.flatnonzero(tops & (logits > -settings.bonus))
        steep = self._steepest(doubted, inputs) > settings.steep
        logits[doubted[steep & (noise[doubted // OUTPUTS] < settings.noise_logit)]] += (
            settings.bonus
        )
        return logits

    def _steepest(self, outputs: Array, inputs: Array) -> Array:
        """Around each, by the scale on which it is less steep."""
        before, after = self._settings.faint_reach
        around = outputs[:, None] * STRIDE + np.arange(-before, after + 1)
        return np.asarray(
            np.abs(inputs.take(around.T, axis=1, mode="clip")).max(axis=1).min(axis=0)
        )

    def _blocked(self, noise: Array, inputs: Array) -> Array:
        """Frames that are no pause if they are quiet. A saturated amplifier drifts back."""
        if (settings := self._settings.blocked) is None:
            return np.zeros(len(noise), bool)
        drift = np.abs(moving_sum(inputs[1].reshape(-1, FRAME).sum(axis=1), 2))
        drifting = (drift > settings.drift) & (noise > settings.drift_logit)
        return np.asarray((noise > settings.logit) | drifting)

    def _unsure(self, tops: Array, logits: Array, noise: Array) -> Array:
        """Frames in which noise leaves it open whether a peak is a beat."""
        low, high = self._settings.unsure
        unsure = (tops & (logits > low) & (logits < high)).reshape(-1, OUTPUTS).any(axis=1)
        return np.asarray(unsure & (noise > self._settings.unsure_noise_logit))

    def _beats(self, tops: Array, logits: Array, inputs: Array) -> Array:
        settings = self._settings
        peaks = tops & (logits > settings.beat_logit)
        unsure = np.flatnonzero(peaks & (logits < settings.faint_logit))
        peaks[unsure] = self._steepest(unsure, inputs) > settings.faint
        return np.asarray(peaks)

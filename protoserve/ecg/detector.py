"""Finding beats and unreadable stretches, with a small convolutional network.

Every step has a finite reach and works on a fixed grid of frames, so the answer does not depend on
how the signal is chunked, and a bad stretch cannot spoil what lies far from it.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from protoserve._arrays import Array
from protoserve.device import Session
from protoserve.ecg.resample import State

FRAME = 32  # samples: 256 ms
STRIDE = 4  # samples to one output of the network
REACH = 3  # frames that the network sees on each side
GRAPH = Path(__file__).parents[1] / "models" / "detector.onnx"
_PEAK_BACK, _PEAK_AHEAD = 5, 3  # frames over which the nearby steepest slope is taken
_MEMORY = 160  # frames over which the usual steepest slope is taken: 41 s
_GUARD_BEFORE, _GUARD_AFTER = 1, 2  # frames given up around an unreadable one
_FLAT_FRAMES = 3
_QUIET = 0.25  # of the usual slope. Below it, a stretch without beats is a pause, not noise
_REFRACTORY = 6  # outputs: 192 ms
_BEAT_LOGIT = 0.0
# The network expects a beat in every gap, so a faint one must be much surer, or pauses would hide.
_FAINT, _FAINT_LOGIT = 0.12, 3.0
_NOISE_LOGIT, _DOUBT_LOGIT, _DOUBT_FRAMES = -1.0, -4.0, 4  # for one frame, and for several in a row
_BEHIND = _GUARD_AFTER + _DOUBT_FRAMES + REACH
HISTORY = _MEMORY + _PEAK_BACK + _BEHIND  # frames kept behind those being decided
LOOKAHEAD = _PEAK_AHEAD + REACH + _GUARD_BEFORE


class Found(NamedTuple):
    beats: Array  # samples from the start of the decided frames
    states: Array  # one for each decided frame


@cache
def _session() -> Session:
    return Session(GRAPH.read_bytes(), threads=1)


def _sliding(values: Array, back: int, ahead: int) -> Array:
    """The largest value from `back` before each place to `ahead` after it."""
    largest = values.copy()
    for shift in range(1, back + 1):
        np.maximum(largest[shift:], values[:-shift], out=largest[shift:])
    for shift in range(1, ahead + 1):
        np.maximum(largest[:-shift], values[shift:], out=largest[:-shift])
    return largest


def features(samples: Array, states: Array, first: int, last: int) -> tuple[Array, Array]:
    """The network's input for frames `first` to `last`, and which of them are quiet.

    It is the slope twice over: scaled by the steepest nearby, and by the usual steepest. `states`
    has one entry a frame, and `first` must leave `_MEMORY` frames behind it.
    """
    slopes = np.zeros_like(samples)
    np.subtract(samples[1:], samples[:-1], out=slopes[1:])
    frames = slopes.reshape(-1, FRAME)
    peaks = np.ascontiguousarray(np.abs(frames).T).max(axis=0)
    nearby = _sliding(peaks, _PEAK_BACK, _PEAK_AHEAD) + np.float32(1e-25)
    remembered = np.where(states == State.READABLE, nearby, np.float32(np.inf))
    past = sliding_window_view(remembered[first - _MEMORY : last], _MEMORY + 1)[:, ::4]
    past = np.sort(past, axis=1)
    known, rows = (past < np.inf).sum(axis=1), np.arange(last - first)
    nearby, frames = nearby[first:last], frames[first:last]
    usual = np.where(known > 0, past[rows, known // 2], nearby)
    quiet = (nearby < _QUIET * past[rows, known * 4 // 5]) & (known > 0)
    inputs = np.empty((2, *frames.shape), dtype=np.float32)
    np.divide(frames, nearby[:, None], out=inputs[0])
    np.divide(frames, np.maximum(usual, nearby / 1000)[:, None], out=inputs[1])
    np.tanh(inputs[1], out=inputs[1])
    return inputs.reshape(2, -1), quiet


def frame_states(sample_states: Array) -> Array:
    """A frame is missing if any of it is, and flat only as part of a longer flat line."""
    by_frame = np.ascontiguousarray(sample_states.reshape(-1, FRAME).T)
    least = by_frame.min(axis=0)
    moving = least != State.FLAT
    flat = _sliding(~_sliding(moving, 0, _FLAT_FRAMES - 1), _FLAT_FRAMES - 1, 0)
    states = np.where(flat, np.int8(State.FLAT), np.int8(State.READABLE))
    states[(by_frame == State.MISSING).any(axis=0)] = State.MISSING
    states[least == State.OUTSIDE] = State.OUTSIDE
    return states


def detect(samples: Array, sample_states: Array) -> Found:
    """Decide all frames but the first `HISTORY` and the last `LOOKAHEAD`."""
    states = frame_states(sample_states)
    first, last = HISTORY - _BEHIND, len(states) - _PEAK_AHEAD
    inputs, quiet = features(samples, states, first, last)
    beat, noise = _session().run(["logits"], {"slopes": inputs[None]})[0][0]
    states = states[first:last]
    outputs = FRAME // STRIDE
    noise = np.where(quiet, -np.inf, noise.reshape(-1, outputs).mean(axis=1))
    lately = np.convolve(noise.clip(-7, 1), np.full(_DOUBT_FRAMES, 1 / _DOUBT_FRAMES))[: len(noise)]
    noisy = ((noise > _NOISE_LOGIT) | (lately > _DOUBT_LOGIT)) & ~quiet
    states[noisy & (states == State.READABLE)] = State.NOISE
    states[states == State.OUTSIDE] = State.READABLE
    decided = slice(_BEHIND, -_GUARD_BEFORE - REACH)
    states = _sliding(states, _GUARD_AFTER, _GUARD_BEFORE)[decided]
    peaks = (beat > _BEAT_LOGIT) & (beat == _sliding(beat, _REFRACTORY, _REFRACTORY))
    peaks[1:] &= beat[1:] != beat[:-1]
    unsure = np.flatnonzero(peaks & (beat < _FAINT_LOGIT))
    around = (unsure[:, None] * STRIDE + np.arange(-6, 11)).clip(0, inputs.shape[1] - 1)
    peaks[unsure] = np.abs(inputs[:, around]).max(axis=2).min(axis=0) > _FAINT
    found = np.flatnonzero(
        peaks.reshape(-1, outputs)[decided] & (states == State.READABLE)[:, None]
    )
    return Found(found * STRIDE + STRIDE // 2, states)

"""Any sampling rate to about another, chunk by chunk.

A windowed sinc, applied to fixed blocks as one matrix product. Library resamplers either keep no
state between chunks, or hold back many seconds at rates this low.
"""

import math
from enum import IntEnum
from fractions import Fraction
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from protoserve._core.arrays import Array, latest
from protoserve.bundle.pipeline import Resampling

_LARGEST = 1e15


class State(IntEnum):
    """What is known about a stretch of signal."""

    READABLE = 0
    NOISE = 1
    FAST = 2  # beats that come faster than the detector follows
    FLAT = 3
    MISSING = 4
    OUTSIDE = 5


@lru_cache(maxsize=16)
def _taps(fs: float, block: int, out: int, reach: int, settings: Resampling) -> Array:
    apart_s = (np.arange(-reach, block + reach)[:, None] - np.arange(out) * (block / out)) / fs
    inside = (1 - (apart_s / settings.reach_s) ** 2).clip(min=0)
    taper = np.i0(settings.taper * inside**0.5) - 1
    taps = np.sinc(2 * min(settings.cutoff_hz, 0.45 * fs) * apart_s) * taper
    return np.asarray(taps / taps.sum(axis=0), np.float32)


class Resampler:
    def __init__(self, fs: float, settings: Resampling, target_fs: float) -> None:
        ratio = Fraction(fs / target_fs).limit_denominator(max(math.ceil(20 * target_fs / fs), 50))
        self.step = float(ratio)  # input samples to an output sample, exactly
        self.fs = fs / self.step  # within 1 % of the target
        self.received = 0
        repeats = math.ceil(25 / ratio.denominator)
        self._block, self._out = ratio.numerator * repeats, ratio.denominator * repeats
        self._reach = math.ceil(settings.reach_s * fs)
        self._bridged = settings.bridged_s * fs
        self._taps = _taps(fs, self._block, self._out, self._reach, settings)
        self._held = np.zeros(self._reach, dtype=np.float32)
        self._gaps = np.zeros(self._reach, dtype=bool)
        self._offset: np.float64 | None = None
        self._sent = 0

    def grid(self, frame: int) -> int:
        """After so many samples, its blocks and frames of `frame` outputs start together again."""
        return math.lcm(self._out, frame) // self._out * self._block

    def skip(self, samples: int) -> int:
        """Start that far into a recording, on the grid. Return the outputs that come before."""
        self.received, self._sent = samples, samples // self._block * self._out
        return self._sent

    def push(self, samples: Array) -> tuple[Array, Array]:
        """The output samples that are now final, and the `State` of each."""
        self.received += len(samples)
        gaps = ~(np.abs(samples) < _LARGEST)
        if self._offset is None and not gaps.all():
            self._offset = np.float64(samples[gaps.argmin()])  # float32 cannot afford a large one
        values = np.empty(len(samples), dtype=np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            np.subtract(samples, self._offset or np.float64(0), out=values, casting="same_kind")
        if gaps.any():
            known = latest(~gaps)
            values = np.where(known < 0, self._held[-1], values[known])
        return self._advance(values, gaps)

    def close(self) -> tuple[Array, Array]:
        due = math.ceil(self.received / self.step) - self._sent
        padding = self._block + self._reach
        values, states = self._advance(np.full(padding, self._held[-1]), np.zeros(padding, bool))
        return values[:due], states[:due]

    def _advance(self, values: Array, gaps: Array) -> tuple[Array, Array]:
        values, gaps = np.concatenate([self._held, values]), np.concatenate([self._gaps, gaps])
        blocks = max((len(values) - 2 * self._reach) // self._block, 0)
        used = blocks * self._block
        self._held, self._gaps = values[used:].copy(), gaps[used:].copy()
        if not blocks:
            return np.zeros(0, np.float32), np.zeros(0, np.int8)
        windows = sliding_window_view(values, len(self._taps))[:: self._block][:blocks]
        own = slice(self._reach, self._reach + used)
        raw = values[own].reshape(blocks, -1)
        states = np.zeros(blocks, dtype=np.int8)
        out, flat = np.ascontiguousarray(windows) @ self._taps, (raw == raw[:, :1]).all(axis=1)
        if flat.any():  # later stages scale up whatever they find, even the product's rounding
            still = flat & (windows == raw[:, :1]).all(axis=1)
            states[flat], out[still] = State.FLAT, raw[still, :1]
        if gaps.any():
            states[gaps[own].reshape(blocks, -1).sum(axis=1) > self._bridged] = State.MISSING
        self._sent += blocks * self._out
        return out.reshape(-1), states.repeat(self._out)

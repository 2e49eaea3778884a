"""Any sampling rate to about another, chunk by chunk, for many streams at once.

A windowed sinc, applied to fixed blocks as one matrix product. Library resamplers either keep no
state between chunks, or hold back many seconds at rates this low.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from fractions import Fraction
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from protoserve._core.arrays import Array, latest
from protoserve._core.streams import samples_from
from protoserve.bundle.pipeline import Resampling

_Count = TypeVar("_Count", int, Array)
Mend = Callable[[Array], Array]  # of (block, input): each block's samples, with those around
_LARGEST = 1e15
_LEVEL_SAMPLES = 5  # that the first is compared with
_ABSURD_LEVEL = 100
_LEAST_OUTPUTS = 25  # to a block


class Quality(IntEnum):
    """What is known about a stretch of signal."""

    READABLE = 0
    NOISE = 1
    FAST = 2  # beats that come faster than the detector follows
    FLAT = 3
    MISSING = 4
    OUTSIDE = 5


class Samples(NamedTuple):
    """The next samples of some streams."""

    values: Array  # (stream, lead, sample). What lies past a stream's count is ignored
    counts: Array  # (stream,)
    closing: Array  # (stream,): whether these are its last

    @classmethod
    def of_one(cls, block: Array, closing: bool = False) -> Self:
        """`block` is (sample, lead)."""
        return cls(block.T[None], np.array([len(block)]), np.array([closing]))


class Resampled(NamedTuple):
    """The output samples that have become final."""

    values: Array  # (stream, lead, sample)
    quality: Array  # like `values`
    counts: Array  # (stream,)


class ResamplerState(NamedTuple):
    received: Array  # (stream,): samples so far
    offset: Array  # (stream, lead): of the first samples, since float32 cannot afford a large level
    tail: Array  # (stream, lead, sample): the last inputs, less the offset, with gaps filled in
    gaps: Array  # like `tail`


def _first_level(values: Array, known: Array) -> Array:
    """(stream, lead): the first known sample, unless it is absurd beside the next. Else NaN."""
    places = known.argmax(axis=2)[..., None] + np.arange(_LEVEL_SAMPLES)
    places = places.clip(max=known.shape[2] - 1)
    first = np.take_along_axis(values, places, axis=2).astype(np.float64)
    first = np.where(np.take_along_axis(known, places, axis=2), first, first[..., :1])
    with np.errstate(invalid="ignore", over="ignore"):
        median = np.median(first, axis=2)
        is_absurd = np.abs(first[..., 0]) > _ABSURD_LEVEL * (np.abs(median) + 1)
    return np.where(known.any(axis=2), np.where(is_absurd, median, first[..., 0]), np.nan)


class Resampler:
    def __init__(
        self, fs: float, settings: Resampling, target_fs: float, mend: Mend | None = None
    ) -> None:
        self._mend = mend
        ratio = Fraction(fs / target_fs).limit_denominator(max(math.ceil(20 * target_fs / fs), 50))
        self.step = float(ratio)  # input samples to an output sample, exactly
        self.fs = fs / self.step  # within 1 % of the target
        repeats = math.ceil(_LEAST_OUTPUTS / ratio.denominator)
        self._inputs = ratio.numerator * repeats  # to a block
        self._outputs = ratio.denominator * repeats
        self._reach = math.ceil(settings.reach_s * fs)
        self._bridged = settings.bridged_s * fs
        self._taps = self._filter(fs, settings)  # (input, output)

    def _filter(self, fs: float, settings: Resampling) -> Array:
        inputs = np.arange(-self._reach, self._inputs + self._reach)
        outputs = np.arange(self._outputs) * (self._inputs / self._outputs)
        apart_s = (inputs[:, None] - outputs) / fs
        inside = (1 - (apart_s / settings.reach_s) ** 2).clip(min=0)
        taper = np.i0(settings.taper * inside**0.5) - 1
        taps = np.sinc(2 * min(settings.cutoff_hz, 0.45 * fs) * apart_s) * taper
        return np.asarray(taps / taps.sum(axis=0), np.float32)

    def start(self, leads: int) -> ResamplerState:
        shape = 1, leads, len(self._taps)
        return ResamplerState(
            received=np.zeros(1, np.int64),
            offset=np.full((1, leads), np.nan),
            tail=np.zeros(shape, np.float32),
            gaps=np.zeros(shape, bool),
        )

    def inputs_for(self, outputs: int) -> int:
        """How many samples an open stream needs to give so many."""
        return -(-outputs // self._outputs) * self._inputs + self._reach

    def outputs_of(self, received: _Count) -> _Count:
        """How many samples an open stream has given."""
        blocks = (received - self._reach) // self._inputs
        outputs: _Count = blocks * (blocks > 0) * self._outputs
        return outputs

    def step_over(self, state: ResamplerState, new: Samples) -> tuple[ResamplerState, Resampled]:
        received = state.received + new.counts
        sent = self.outputs_of(state.received)
        whole = np.ceil(received / self.step).astype(np.int64)
        counts = np.where(new.closing, whole, self.outputs_of(received)) - sent
        blocks = max(-(-int(counts.max()) // self._outputs), 1)

        depth = len(self._taps)
        starts = sent // self._outputs * self._inputs - self._reach - state.received + depth
        length = blocks * self._inputs + 2 * self._reach
        offset, values, gaps = self._joined(state, new, int(starts.max()) + length)
        outputs, quality = self._filtered(
            samples_from(values, starts, length), samples_from(gaps, starts, length)
        )
        tail = samples_from(values, new.counts, depth).copy()
        tail_gaps = samples_from(gaps, new.counts, depth).copy()
        return ResamplerState(received, offset, tail, tail_gaps), Resampled(
            outputs, quality, counts
        )

    def _joined(
        self, state: ResamplerState, new: Samples, least: int
    ) -> tuple[Array, Array, Array]:
        """The offset, and the tail with what is new. Gaps and padding repeat the last value."""
        streams, leads, count = new.values.shape
        depth = len(self._taps)
        shape = streams, leads, max(depth + count, least)
        values = np.zeros(shape, np.float32)
        gaps = np.zeros(shape, bool)
        values[..., :depth] = state.tail
        gaps[..., :depth] = state.gaps
        fresh = slice(depth, depth + count)
        gaps[..., fresh] = ~(np.abs(new.values) < _LARGEST)

        offset = state.offset
        if count and np.isnan(offset).any():
            known = ~gaps[..., fresh] & (np.arange(count) < new.counts[:, None, None])
            offset = np.where(np.isnan(offset), _first_level(new.values, known), offset)
        level = np.nan_to_num(offset)[..., None]
        with np.errstate(over="ignore", invalid="ignore"):
            np.subtract(new.values, level, out=values[..., fresh], casting="same_kind")

        gappy = gaps[..., fresh].any(axis=2)
        if gappy.any():
            held = latest(~gaps[gappy] | (np.arange(shape[2]) < depth))
            values[gappy] = np.take_along_axis(values[gappy], held, axis=1)
        ends = depth + new.counts
        ragged = slice(ends.min(), None)
        padding = np.arange(shape[2])[ragged] >= ends[:, None, None]
        np.copyto(values[..., ragged], samples_from(values, ends - 1, 1), where=padding)
        gaps[..., ragged] &= ~padding
        return offset, values, gaps

    def _filtered(self, values: Array, gaps: Array) -> tuple[Array, Array]:
        """Whole blocks, with the filter's reach on each side, to outputs and their quality."""
        windows = sliding_window_view(values, len(self._taps), axis=2)[:, :, :: self._inputs]
        windows = np.ascontiguousarray(windows).reshape(-1, len(self._taps))  # (block, input)
        windows = self._mend(windows) if self._mend else windows
        outputs = windows @ self._taps
        quality = np.zeros(len(windows), np.int8)
        own = windows[:, self._reach : -self._reach]
        flat = (own == own[:, :1]).all(axis=1)
        if flat.any():  # later stages scale up whatever they find, even the product's rounding
            quality[flat] = Quality.FLAT
            still = flat & (windows == own[:, :1]).all(axis=1)
            outputs[still] = own[still, :1]
        if gaps.any():
            quality[self._too_gappy(gaps)] = Quality.MISSING
        shape = *values.shape[:2], -1
        return outputs.reshape(shape), quality.repeat(self._outputs).reshape(shape)

    def _too_gappy(self, gaps: Array) -> Array:
        """(block,): those that lack too many samples, or hold a part of a gap that is too long."""
        around = sliding_window_view(gaps, len(self._taps), axis=2)[:, :, :: self._inputs]
        around = around.reshape(-1, len(self._taps))
        own = around[:, self._reach : -self._reach]
        missing = own.sum(axis=1)
        before = np.logical_and.accumulate(around[:, self._reach - 1 :: -1], axis=1).sum(axis=1)
        after = np.logical_and.accumulate(around[:, -self._reach :], axis=1).sum(axis=1)
        return np.asarray(missing + before * own[:, 0] + after * own[:, -1] > self._bridged)

    def over(self, blocks: Iterable[Array], leads: int) -> Iterator[tuple[Array, Array]]:
        """One recording's blocks, (sample, lead), to values and their quality, (lead, sample)."""

        def every() -> Iterator[Samples]:
            yield from map(Samples.of_one, blocks)
            yield Samples.of_one(np.zeros((0, leads)), closing=True)

        state = self.start(leads)
        for samples in every():
            state, (values, quality, (count,)) = self.step_over(state, samples)
            yield values[0, :, :count], quality[0, :, :count]

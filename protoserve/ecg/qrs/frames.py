"""Laying the 125 Hz signal out in frames, with what must be seen before and after them.

Every stage has a finite reach and works on this fixed grid, so the answer does not depend on how
the signal is chunked, and a bad stretch cannot spoil what lies far from it.
"""

from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve._core.streams import samples_from
from protoserve.bundle.pipeline import Pipeline
from protoserve.ecg.qrs.rate import ecg_resampler
from protoserve.kinds.beat import FS
from protoserve.signals.resample import Quality, Resampled, ResamplerState, Samples

FRAME = 32  # samples: 256 ms


class FramerState(NamedTuple):
    resampler: ResamplerState
    samples: Array  # (stream, lead, sample): the last seconds at 125 Hz
    quality: Array  # like `samples`


class Frames(NamedTuple):
    """The frames that a step decides. In each row, `behind` frames come before them."""

    samples: Array  # (stream, lead, sample)
    quality: Array  # like `samples`
    behind: int
    first: Array  # (stream,): the number of the first, from the recording's start
    counts: Array  # (stream,)
    received: Array  # (stream,): the recording's own samples so far
    closing: Array  # (stream,)
    fs: float  # the recording's own rate
    step: float  # its samples to one at 125 Hz

    @property
    def width(self) -> int:
        """How many frames a row has room for."""
        return max(int(self.counts.max()), 1)

    def edges(self) -> Array:
        """(stream, frame + 1): where each starts, in the recording's samples."""
        numbers = self.first[:, None] + np.arange(self.width + 1)
        return np.asarray(np.minimum((numbers * FRAME * self.step).round(), self.received[:, None]))

    def present(self) -> Array:
        """(stream, frame): which are no padding."""
        return np.asarray(np.arange(self.width) < self.counts[:, None])

    def traces(self) -> list[Array]:
        """For each stream, (lead, sample): what was recorded of them."""
        recorded = np.ceil(self.received / self.step).astype(np.int64) - self.first * FRAME
        start = self.behind * FRAME
        ends = start + np.minimum(self.counts * FRAME, recorded)
        return [row[:, start:end].copy() for row, end in zip(self.samples, ends, strict=True)]


class Framer:
    def __init__(self, settings: Pipeline, fs: float) -> None:
        detection = settings.detection
        self._fs = fs
        self._resampler = ecg_resampler(fs, settings.resampling)
        self._behind = 1 + detection.peak_back + detection.frames_before  # one for the first slope
        self._ahead = detection.peak_ahead + detection.frames_after
        self._depth = (self._behind + self._ahead + 1) * FRAME

    @property
    def step(self) -> float:
        return self._resampler.step

    def start(self, leads: int) -> FramerState:
        shape = 1, leads, self._depth
        outside = np.full(shape, Quality.OUTSIDE, np.int8)
        return FramerState(self._resampler.start(leads), np.zeros(shape, np.float32), outside)

    def decided(self, received: int) -> int:
        """How many frames an open stream has decided."""
        return max(self._resampler.outputs_of(received) // FRAME - self._ahead, 0)

    def next_due(self, received: int) -> int:
        """How many samples an open stream must have in all, before it decides another frame."""
        return self._resampler.inputs_for((self.decided(received) + self._ahead + 1) * FRAME)

    def step_over(self, state: FramerState, samples: Samples) -> tuple[FramerState, Frames]:
        before = self._resampler.outputs_of(state.resampler.received)
        resampler, new = self._resampler.step_over(state.resampler, samples)
        after = before + new.counts
        first = np.maximum(before // FRAME - self._ahead, 0)
        end = np.maximum(after // FRAME - self._ahead, 0)
        end = np.where(samples.closing, -(-after // FRAME) + 1, end)

        starts = (first - self._behind) * FRAME - before + self._depth
        length = (self._behind + max(int((end - first).max()), 1) + self._ahead) * FRAME
        values, quality = self._joined(state, new, samples.closing, int(starts.max()) + length)
        frames = Frames(
            samples_from(values, starts, length),
            samples_from(quality, starts, length),
            self._behind,
            first,
            end - first,
            resampler.received,
            samples.closing,
            self._fs,
            self._resampler.step,
        )
        kept = (samples_from(one, new.counts, self._depth).copy() for one in (values, quality))
        return FramerState(resampler, *kept), frames

    def _joined(
        self, state: FramerState, new: Resampled, closing: Array, least: int
    ) -> tuple[Array, Array]:
        """Past the end of a recording lies a flat line, at the level of its last second."""
        spare = max(least - self._depth - new.values.shape[2], 0)
        shape = *new.values.shape[:2], spare
        values = np.concatenate([state.samples, new.values, np.zeros(shape, np.float32)], axis=2)
        quality = np.concatenate([state.quality, new.quality, np.zeros(shape, np.int8)], axis=2)
        for stream in np.flatnonzero(closing):
            end = self._depth + new.counts[stream]
            values[stream, :, end:] = np.median(values[stream, :, end - FS : end], axis=1)[:, None]
            quality[stream, :, end:] = Quality.OUTSIDE
        return values, quality

"""What the detector's network reads. Arrays may have any axes before those that are named."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from protoserve._core.arrays import Array, sliding_max
from protoserve.bundle.pipeline import Detection
from protoserve.ecg.qrs.frames import FRAME
from protoserve.signals.resample import Quality


class Slopes(NamedTuple):
    values: Array  # (frame, sample)
    mean: Array  # (frame,): of their sizes
    steepest: Array  # (frame,): in it and the frames nearby
    remembered: Array  # (frame,): the same, but infinite where the frame is not readable


class Usual(NamedTuple):
    """Of the steepest slopes that are remembered at each frame."""

    median: Array
    high: Array
    frames: Array  # how many readable ones they stand for


def across_frames(samples: Array) -> Array:
    """(sample of a frame, frame), since NumPy is slow to reduce short rows."""
    return np.ascontiguousarray(samples.reshape(-1, FRAME).T)


def frame_quality(sample_quality: Array, settings: Detection) -> Array:
    """A frame is missing if any of it is, and flat only as part of a longer flat line."""
    shape = *sample_quality.shape[:-1], -1
    by_frame = across_frames(sample_quality)
    least = by_frame.min(axis=0).reshape(shape)
    missing = (by_frame == Quality.MISSING).any(axis=0).reshape(shape)
    more = settings.flat_frames - 1
    flat = sliding_max(~sliding_max(least != Quality.FLAT, 0, more), more, 0)
    quality = np.where(flat, np.int8(Quality.FLAT), np.int8(Quality.READABLE))
    quality[missing] = Quality.MISSING
    quality[least == Quality.OUTSIDE] = Quality.OUTSIDE
    return quality


def slopes_of(samples: Array, quality: Array, settings: Detection) -> Slopes:
    """`quality` has an entry for each frame."""
    slopes = np.zeros(samples.shape, np.float32)
    np.subtract(samples[..., 1:], samples[..., :-1], out=slopes[..., 1:])
    sizes = across_frames(np.abs(slopes))
    peaks = sizes.max(axis=0).reshape(quality.shape)
    mean = sizes.mean(axis=0).reshape(quality.shape)
    steepest = sliding_max(peaks, settings.peak_back, settings.peak_ahead) + np.float32(1e-25)
    remembered = np.where(quality == Quality.READABLE, steepest, np.float32(np.inf))
    return Slopes(slopes.reshape(*quality.shape, FRAME), mean, steepest, remembered)


def usual_slopes(memory: Array, settings: Detection) -> Usual:
    """At each frame of `memory` but its first `settings.memory`. They are 0 where none is known."""
    past = sliding_window_view(memory, settings.memory + 1, axis=-1)
    past = np.sort(past[..., :: settings.memory_step], axis=-1)
    known = np.count_nonzero(past < np.inf, axis=-1)
    ranks = np.stack([known // 2, (known * settings.quiet_rank).astype(int)], axis=-1)
    picked = np.where(known[..., None] > 0, np.take_along_axis(past, ranks, axis=-1), np.float32(0))
    return Usual(picked[..., 0], picked[..., 1], known * settings.memory_step)


def features(
    slopes: Slopes, frames: slice, usual: Usual, settings: Detection
) -> tuple[Array, Array]:
    """The network's input for `frames`, (2, ..., frame, sample), and which of them are quiet.

    It is the slope twice over: scaled by the steepest nearby, and by the usual steepest.
    """
    steepest = slopes.steepest[..., frames]
    values = slopes.values[..., frames, :]
    scale = np.where(usual.median > 0, usual.median, steepest)
    scale = np.maximum(scale, steepest / settings.steepest_gain)
    inputs = np.empty((2, *values.shape), dtype=np.float32)
    np.divide(values, steepest[..., None], out=inputs[0])
    np.divide(values, scale[..., None], out=inputs[1])
    np.tanh(inputs[1], out=inputs[1])
    return inputs, steepest < settings.quiet * usual.high

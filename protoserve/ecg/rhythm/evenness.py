"""The test by which a bundle with `overrides` spares its window model most of a day."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from protoserve._core.arrays import Array
from protoserve.bundle.pipeline import Overrides
from protoserve.ecg.qrs.features import across_frames
from protoserve.ecg.qrs.frames import FRAME, Frames
from protoserve.kinds.window import SAMPLES


def evenness(frames: Frames, openings: Array, settings: Overrides) -> Array:
    """(stream, window, lead): the mean slope, against the steepest of one of its steep frames.

    It is low only where a few narrow complexes stand out of a quiet line. `openings` are the
    windows' first frames.
    """
    skipped = frames.behind + int(openings.min())
    slopes = np.abs(np.diff(frames.samples[..., skipped * FRAME - 1 :]))
    by_frame = across_frames(slopes)
    shape = *slopes.shape[:2], -1
    streams = np.arange(len(slopes))[:, None]

    def in_windows(values: Array) -> Array:
        every = sliding_window_view(values.reshape(shape), SAMPLES // FRAME, axis=2)
        return every[streams, :, frames.behind + openings - skipped]

    mean = in_windows(by_frame.mean(axis=0, dtype=np.float64)).mean(axis=3)
    steep = np.sort(in_windows(by_frame.max(axis=0)), axis=3)[..., -settings.spiky_rank]
    return np.asarray((mean + 1e-25) / (steep + 1e-25))

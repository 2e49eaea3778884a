"""The network's graphs before its heads."""

from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve._core.device import Session
from protoserve.ecg.padding import padded_size
from protoserve.ecg.signal.frames import FRAME
from protoserve.signals.resample import Quality


class Seen(NamedTuple):
    """The trunk's outputs. The first axis is the stream, and figures are probabilities."""

    peaks: Array  # (cell,): the sample within it at which a QRS peaks, or -1
    vf: Array  # (frame,)
    danger: Array  # (frame,): of VT or VF
    noise: Array  # (lead, frame)
    fast: Array  # (lead, frame): whether the beats are too fast to follow
    quiet: Array  # (lead, frame): whether it is far smaller than the beats before
    p_waves: Array  # (lead, cell): marks
    traces: Array  # (lead, cell, 2)
    views: Array  # (lead, step, feature)
    memories: Array  # (lead, frame, 2)
    vf_logits: Array  # (lead, frame, class)
    vf_traits: Array  # (lead, frame, part + 1, feature)
    vf_figures: Array  # (lead, frame, figure)


class InContext(NamedTuple):
    """The outputs on beats. They are (stream, beat, lead, ...), and the first are a cut beat's."""

    usual: Array
    spread: Array
    intervals: Array
    usual_s: Array
    rhythms: Array
    context: Array
    figures: Array
    share: Array
    chances: Array  # of each rhythm, by both leads
    lasting: Array  # the same, over the last few beats
    rhythm_logits: Array
    rhythm_traits: Array
    rhythm_figures: Array
    rows: Array  # of the history
    sums_after: Array


def see(trunk: Session, samples: Array, quality: Array, memory: Array) -> Seen:
    """`quality` has an entry for each frame. Arrays may come back with more frames."""
    spare = padded_size(quality.shape[2], trunk) - quality.shape[2]
    by_frame = samples.reshape(*quality.shape, FRAME)
    recorded = ~np.isin(quality, (Quality.FLAT, Quality.MISSING))
    if spare:
        by_frame = np.pad(by_frame, ((0, 0), (0, 0), (0, spare), (0, 0)))
        recorded = np.pad(recorded, ((0, 0), (0, 0), (0, spare)))
    feed = {"samples": np.ascontiguousarray(by_frame), "recorded": recorded, "memory": memory}
    return Seen._make(trunk.run(Seen._fields, feed))

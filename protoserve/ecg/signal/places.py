"""Where a finished beat and its neighbours lie in their recording."""

import numpy as np

from protoserve._core.arrays import Array, latest
from protoserve.ecg.signal.frames import Frames
from protoserve.ecg.signal.timeline import Timeline
from protoserve.kinds.beat import CENTRE, WINDOW


def places_of(
    timeline: Timeline, frames: Frames, earlier_beats: int, longest_next_s: float
) -> Array:
    """(ready beat, lead, 6): the `place` of each cut beat."""
    beats = timeline.beats
    streams, columns = cells = timeline.cells()
    start = beats.centres[cells] - CENTRE * frames.step  # (beat, lead)
    end = np.minimum(start + WINDOW * frames.step, frames.received[streams, None])
    # A rhythm span stops at an unreadable stretch, as the rhythm features do.
    openers = latest(np.isnan(beats.rr_previous_s))[cells]
    earlier, previous = (
        beats.sample[streams, np.maximum(columns - back, openers), None]
        for back in (earlier_beats, 1)
    )
    near = beats.rr_previous_s[streams, columns + 1, None] <= longest_next_s
    own_end = np.maximum(end, beats.sample[streams, columns, None] + 1)
    following = np.where(near, beats.sample[streams, columns + 1, None], own_end)
    parts = np.broadcast_arrays(start, frames.step, earlier, previous, following, end)
    return np.stack(parts, axis=2)


def recorded(waves: Array, usual: Array, place: Array, received: Array) -> Array:
    """What was never recorded must not count as a change from the usual beat."""
    cut_off = np.nonzero((place[..., 0] < 0) | (place[..., -1] >= received[:, None]))
    start, step = place[cut_off][:, :2].T[..., None]
    times = start + step * np.arange(WINDOW)
    outside = (times < 0) | (times >= received[cut_off[0], None])
    waves[cut_off] = np.where(outside, usual[cut_off], waves[cut_off])
    return waves

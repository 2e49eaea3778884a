"""The frames' quality as unreadable stretches."""

from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.ecg.qrs.frames import Frames
from protoserve.signals.resample import Quality


class Unreadable(NamedTuple):
    """A half-open stretch in the recording's samples.

    The reason is missing, flat, noise, fast (beats that cannot be followed) or marked by a person.
    """

    start: int
    end: int
    reason: str


class UnreadableState(NamedTuple):
    quality: Array  # (stream,): of the last frame
    since: Array  # (stream,): the sample at which that quality began
    # Of the stretch that is under way:
    start: Array  # (stream,)
    opening: Array  # (stream,): its first quality
    lengths: Array  # (stream, quality): the samples in each, or -1 if it has not occurred


class Breaks(NamedTuple):
    starts: Array  # (stream, frame + 1): whether a stretch starts there, or the recording ends
    ended: dict[int, list[Unreadable]]  # by stream


def no_unreadable() -> UnreadableState:
    zeros = np.zeros(1, np.int64)
    return UnreadableState(zeros, zeros, zeros, zeros, np.full((1, len(Quality)), -1))


def _reason(lengths: Array, opening: int) -> str:
    """The edge of a gap looks like noise, and noise now and then like a fast rate."""
    cause = np.flatnonzero(lengths >= 0)[-1]  # the gravest
    if cause <= Quality.FAST:
        cause = opening if lengths[opening] == lengths.max() else lengths.argmax()
    return Quality(cause).name.lower()


def follow_unreadable(
    state: UnreadableState, quality: Array, frames: Frames
) -> tuple[UnreadableState, Breaks]:
    """`quality` is (stream, frame). The end of a recording ends its last stretch."""
    quality = np.pad(np.where(frames.present(), quality, Quality.READABLE), ((0, 0), (0, 1)))
    places = np.arange(quality.shape[1])
    known = places < (frames.counts + frames.closing)[:, None]
    changes = (np.diff(quality, prepend=state.quality[:, None]) != 0) & known
    breaks = Breaks((places == frames.counts[:, None]) & frames.closing[:, None], {})
    if not changes.any():
        return state, breaks

    state = UnreadableState._make(column.copy() for column in state)
    edges = frames.edges()
    for stream, frame in np.argwhere(changes).tolist():
        sample = int(edges[stream, frame])
        lengths = state.lengths[stream]
        was = state.quality[stream]
        now = quality[stream, frame]
        if was == Quality.READABLE:
            breaks.starts[stream, frame] = True
            state.start[stream] = sample
            state.opening[stream] = now
            lengths[:] = -1
        else:
            lengths[was] = max(lengths[was], 0) + sample - state.since[stream]
        start = int(state.start[stream])
        if now == Quality.READABLE and sample > start:
            stretch = Unreadable(start, sample, _reason(lengths, state.opening[stream]))
            breaks.ended.setdefault(stream, []).append(stretch)
        state.since[stream] = sample
        state.quality[stream] = now
    return state, breaks

"""Putting pacing spikes back into the trace that pictures show. The 35 Hz filter flattens them."""

from dataclasses import replace

import numpy as np

from protoserve._core.arrays import Array, sliding_max
from protoserve.ecg.scored import Beats

_LOWEST_FS = 200
_HALF_WIDTH_S = 0.004
_NARROW = 0.6  # of its height, lost within that time. An R peak loses a third at most
_ABOVE_NOISE = 12
_TALLEST = 1000  # times the range of the trace. Anything taller is a recorder's glitch


def _spikes(signal: Array, fs: float) -> tuple[Array, Array]:
    """Their samples and heights."""
    near = max(round(_HALF_WIDTH_S * fs), 1)
    padded = np.pad(np.nan_to_num(signal), 3 * near, "edge")

    def height_over(reach: int) -> Array:
        sides = np.roll(padded, reach) + np.roll(padded, -reach)
        return np.asarray((padded - sides / 2)[3 * near : -3 * near])

    sharpness = np.abs(height_over(near))
    heights = height_over(3 * near)
    is_spike = sharpness > np.maximum(
        _NARROW * np.abs(heights), _ABOVE_NOISE * np.median(sharpness)
    )
    is_spike &= sharpness == sliding_max(sharpness, 3 * near, 3 * near)
    is_spike &= ~sliding_max(np.isnan(signal), 3 * near, 3 * near)
    return np.flatnonzero(is_spike), heights[is_spike]


def with_spikes(beats: Beats, signal: Array) -> Beats:
    """`signal` is (lead, sample): the last that the beats' one stretch has received.

    They are looked for only beside paced beats and pauses, where they tell a reader something.
    """
    (stretch,) = beats.stretches
    has_pause = any(episode.label == "pause" for episode in stretch.episodes)
    if stretch.fs < _LOWEST_FS or not signal.size or not (has_pause or "Q" in stretch.labels):
        return beats
    trace = stretch.trace.copy()
    for drawn, raw in zip(trace, signal, strict=True):
        samples, heights = _spikes(raw, stretch.fs)
        samples += stretch.received - len(raw)
        places = (samples / stretch.step).round().astype(int) - stretch.start
        inside = (places >= 2) & (places < len(drawn) - 2)
        inside &= np.abs(heights) < _TALLEST * np.ptp(drawn) if len(drawn) else False
        places = places[inside]
        drawn[places] = (drawn[places - 2] + drawn[places + 2]) / 2 + heights[inside]
    return replace(beats, stretches=[stretch._replace(trace=trace)])

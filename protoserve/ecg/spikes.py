"""Putting pacing spikes back into the trace that pictures show. The 35 Hz filter flattens them."""

from dataclasses import replace

import numpy as np

from protoserve._core.arrays import Array
from protoserve.ecg.scored import Beats

_LOWEST_FS = 200
_HALF_WIDTH_S = 0.004
_NARROW = 0.6  # of its height, lost within that time. An R peak loses a third at most
_ABOVE_NOISE = 12
_TALLEST = 1000  # times the range of the trace. Anything taller is a recorder's glitch


def _spikes(signal: Array, fs: float) -> tuple[Array, Array]:
    """Their samples and heights."""
    near = max(round(_HALF_WIDTH_S * fs), 1)
    far = 3 * near
    padded = np.pad(signal, near, "edge")
    sharpness = np.abs(signal - (padded[: -2 * near] + padded[2 * near :]) / 2)
    sharpness[np.isnan(sharpness)] = 0
    middle = len(signal) // 2
    noise = np.partition(sharpness, middle)[middle]  # the median

    samples = np.flatnonzero(sharpness > _ABOVE_NOISE * noise)
    sides = signal.take(samples - far, mode="clip") + signal.take(samples + far, mode="clip")
    heights = signal[samples] - sides / 2
    is_narrow = sharpness[samples] > _NARROW * np.abs(heights)
    samples, heights = samples[is_narrow], heights[is_narrow]

    around = samples + np.arange(-far, far + 1)[:, None]
    is_sharpest = sharpness[samples] == sharpness.take(around, mode="clip").max(axis=0)
    is_spike = is_sharpest & ~np.isnan(signal.take(around, mode="clip")).any(axis=0)
    return samples[is_spike], heights[is_spike]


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

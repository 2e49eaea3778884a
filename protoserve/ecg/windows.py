"""Centring each beat and cutting its window from the 125 Hz signal."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from protoserve._arrays import Array
from protoserve.inputs.beats import CENTRE, WINDOW

_SEARCH = 16  # samples on each side in which the QRS complex is sought
_BASELINE = 94  # samples on each side over which the baseline is fitted
_TAPS = 4  # cubic interpolation


def centres(samples: Array, guesses: Array) -> Array:
    """The centre of each complex's slope energy, to a fraction of a sample.

    Unlike the tallest peak it does not jump between R and S, and it ignores polarity.
    """
    around = sliding_window_view(samples, 2 * _SEARCH + 2)[guesses - _SEARCH]
    slopes = np.diff(around, axis=1)
    energy = np.square(slopes / (np.abs(slopes).max(axis=1, keepdims=True) + np.float32(1e-25)))
    places = np.arange(-_SEARCH, _SEARCH + 1, dtype=np.float32) + np.float32(0.5)
    shift = np.zeros((len(guesses), 1), dtype=np.float32)
    for _ in range(2):
        weights = energy * (1 - np.square((places - shift) / 13)).clip(min=0)
        total = weights.sum(axis=1, keepdims=True) + np.float32(1e-9)
        shift = (weights * places).sum(axis=1, keepdims=True) / total
    return np.asarray(guesses + shift[:, 0].astype(np.float64).clip(-9, 9))


@cache
def _baseline_filter() -> Array:
    """Maps a long window to the baseline under a short one: a weighted local parabola."""
    places = np.linspace(-1, 1, 2 * _BASELINE + 1)
    weights, powers = np.cos(places * np.pi / 2), np.vander(places, 3, increasing=True)
    kernel = np.linalg.pinv(powers * weights[:, None])[0] * weights
    width = WINDOW + _TAPS - 1
    matrix = np.zeros((width + 2 * _BASELINE, width), dtype=np.float32)
    for column in range(width):
        matrix[column : column + len(kernel), column] = kernel
    return matrix


def cut_waves(samples: Array, places: Array) -> Array:
    """(beat, WINDOW), with each of `places` on sample `CENTRE` and the baseline at zero."""
    whole = np.floor(places).astype(np.int64)
    baseline = _baseline_filter()
    long = sliding_window_view(samples, len(baseline))[whole - CENTRE - 1 - _BASELINE]
    long -= samples[whole][:, None]
    short = long[:, _BASELINE:-_BASELINE] - long @ baseline
    t = (places - whole).astype(np.float32)[:, None]
    taps = (-t * (1 - t) ** 2, 2 - t * t * (5 - 3 * t), t * (1 + t * (4 - 3 * t)), -t * t * (1 - t))
    waves = np.zeros((len(places), WINDOW), dtype=np.float32)
    for i, tap in enumerate(taps):
        waves += tap / 2 * short[:, i : i + WINDOW]
    return np.asarray(waves - np.sort(waves[:, 1::3], axis=1)[:, WINDOW // 6, None])


def peak_offsets(waves: Array) -> Array:
    """How far each beat's largest deflection, its R peak as a rule, lies from its centre."""
    heights = np.abs(waves[:, CENTRE - 7 : CENTRE + 8])
    top, rows = heights[:, 1:-1].argmax(axis=1) + 1, np.arange(len(waves))
    left, middle, right = (heights[rows, top + i] for i in (-1, 0, 1))
    bend = np.maximum(2 * middle - left - right, np.float32(1e-25))
    return np.asarray(top - 7 + (right - left).clip(-bend, bend) / (2 * bend))

"""Centring each beat and cutting its window from the 125 Hz signal."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from protoserve._core.arrays import Array
from protoserve.bundle.pipeline import Centring
from protoserve.kinds.beat import CENTRE, WINDOW

_TAPS = 4  # cubic interpolation


def centres(samples: Array, guesses: Array, settings: Centring) -> Array:
    """The centre of each complex's slope energy, to a fraction of a sample.

    Unlike the tallest peak it does not jump between R and S, and it ignores polarity.
    """
    search = settings.search
    furthest = settings.furthest
    around = sliding_window_view(samples, 2 * search + 2)[guesses - search]
    slopes = np.diff(around, axis=1)
    energy = np.square(slopes / (np.abs(slopes).max(axis=1, keepdims=True) + np.float32(1e-25)))
    places = np.arange(-search, search + 1, dtype=np.float32) + np.float32(0.5)
    shift = np.zeros((len(guesses), 1), dtype=np.float32)
    for _ in range(settings.rounds):
        weights = energy * (1 - np.square((places - shift) / settings.focus)).clip(min=0)
        total = weights.sum(axis=1, keepdims=True) + np.float32(1e-9)
        shift = (weights * places).sum(axis=1, keepdims=True) / total
    return np.asarray(guesses + shift[:, 0].astype(np.float64).clip(-furthest, furthest))


@cache
def _baseline_filter(reach: int) -> Array:
    """Maps a long window to the baseline under a short one: a weighted local parabola."""
    places = np.linspace(-1, 1, 2 * reach + 1)
    weights, powers = np.cos(places * np.pi / 2), np.vander(places, 3, increasing=True)
    kernel = np.linalg.pinv(powers * weights[:, None])[0] * weights
    width = WINDOW + _TAPS - 1
    matrix = np.zeros((width + 2 * reach, width), dtype=np.float32)
    for column in range(width):
        matrix[column : column + len(kernel), column] = kernel
    return matrix


def cut_waves(samples: Array, places: Array, reach: int) -> Array:
    """(beat, WINDOW), with each of `places` on sample `CENTRE` and the baseline at zero."""
    whole = np.floor(places).astype(np.int64)
    baseline = _baseline_filter(reach)
    long = sliding_window_view(samples, len(baseline))[whole - CENTRE - 1 - reach]
    long -= samples[whole][:, None]
    short = long[:, reach:-reach] - long @ baseline
    t = (places - whole).astype(np.float32)[:, None]
    taps = (-t * (1 - t) ** 2, 2 - t * t * (5 - 3 * t), t * (1 + t * (4 - 3 * t)), -t * t * (1 - t))
    waves = np.zeros((len(places), WINDOW), dtype=np.float32)
    for i, tap in enumerate(taps):
        waves += tap / 2 * short[:, i : i + WINDOW]
    return np.asarray(waves - np.sort(waves[:, 1::3], axis=1)[:, WINDOW // 6, None])


def peak_offsets(waves: Array, reach: int) -> Array:
    """How far each beat's largest deflection, its R peak as a rule, lies from its centre."""
    heights = np.abs(waves[:, CENTRE - reach : CENTRE + reach + 1])
    top, rows = heights[:, 1:-1].argmax(axis=1) + 1, np.arange(len(waves))
    left, middle, right = (heights[rows, top + i] for i in (-1, 0, 1))
    bend = np.maximum(2 * middle - left - right, np.float32(1e-25))
    return np.asarray(top - reach + (right - left).clip(-bend, bend) / (2 * bend))

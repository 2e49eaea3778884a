"""Measuring four seconds of ECG. Each window is scaled by itself, so units and polarity drop out.

Arrays are (window, ...).
"""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from protoserve._core.arrays import Array, row_maxima, row_means, row_sums
from protoserve.kinds._named_traits import Measured, in_pieces, packed
from protoserve.kinds.beat import FS
from protoserve.kinds.window import SAMPLES

_TINY = np.float32(1e-6)
_HALF = SAMPLES // 2
_TIMES = (np.arange(SAMPLES) + 0.5) / SAMPLES
_SWAY = (np.cos(np.pi * _TIMES[:, None] * np.arange(9)) * (2 / SAMPLES) ** 0.5).astype(np.float32)
_SWAY[:, 0] /= 2**0.5  # now an orthonormal basis of what is slower than 1 Hz
_TAPER = np.sin(np.pi * _TIMES[::2]).astype(np.float32) ** 0.5
_HZ = np.fft.rfftfreq(SAMPLES, 2 / FS)  # of a half-rate window, padded to twice its length
_LAGS = np.array([7, 10, 13, 16, 19, 22, 25, 28, 32, 37, 44, 54, 70, 100])  # at half the rate
_COMPLEX = 20  # samples on each side of a steepest slope
_RANKS = (np.array([0.05, 0.15, 0.3, 0.45, 0.6, 0.7, 0.8, 0.87, 0.93, 0.97]) * _HALF).astype(int)
_LEVELS = np.arange(3, _HALF, 19)  # ranks of the wave's samples
_AT_REST = 0.1  # of a typical complex's steepest slope


def _bands(edges_hz: Array) -> Array:
    """(frequency, band): sums a spectrum over each."""
    inside = [(low <= _HZ) & (high > _HZ) for low, high in pairwise(edges_hz)]
    return np.array(inside, np.float32).T


_RATE_BANDS = _bands(np.geomspace(1.2, 10, 17))
_WIDE_BANDS = _bands(np.array([0.5, 2, 3.5, 5, 7, 10, 14, 19, 25, 32]))
_ECHO = np.cos(2 * np.pi * _HZ[:, None] * np.arange(_LAGS[-1]) * 2 / FS).astype(np.float32)


def _log(values: Array, floor: float) -> Array:
    """From 0 to 1, onto -2 to 2, with room for the small ones."""
    return np.asarray(2 - 4 * np.log(values + np.float32(floor)) / np.float32(np.log(floor)))


def _split(values: Array, parts: int) -> Array:
    return values.reshape(len(values), parts, values.shape[1] // parts)


def _spectrum(values: Array) -> Array:
    """The share of power at each of `_HZ`."""
    padded = np.zeros((len(values), SAMPLES), np.float32)
    np.multiply(values - row_means(values)[:, None], _TAPER, out=padded[:, :_HALF])
    # NumPy transforms several rows at once in float32 only if it has a scale and no padding to add.
    power = np.square(np.abs(np.fft.rfft(padded, norm="ortho")))
    power /= row_sums(power)[:, None] + _TINY / SAMPLES
    return np.asarray(power)


def _steps(values: Array) -> Array:
    """From each sample's predecessor to it, and 0 at the first."""
    steps = np.empty_like(values)
    np.subtract(values.ravel()[1:], values.ravel()[:-1], out=steps.ravel()[1:])
    steps[:, 0] = 0
    return steps


def _complexes(waves: Array, slopes: Array) -> tuple[Array, Array]:
    """The wave round each second's steepest slope, over that slope; and those slopes."""
    rows = np.arange(len(waves))[:, None]
    inner = _split(np.abs(slopes[:, _COMPLEX:-_COMPLEX]), 4)
    places = inner.argmax(axis=2) + inner.shape[2] * np.arange(4)
    steepest = slopes[rows, places + _COMPLEX]
    around = sliding_window_view(waves, 2 * _COMPLEX, axis=1)[rows, places]
    around -= row_means(around)[..., None]
    return around / (steepest + np.copysign(_TINY, steepest))[..., None], np.abs(steepest)


def _rate(spectra: tuple[Array, Array], echoes: tuple[Array, Array]) -> Measured:
    """Both the wave and its steepness repeat at the rate of the beats."""
    bands = [_log(spectrum @ _RATE_BANDS, 0.002) for spectrum in spectra]
    both = echoes[0] + echoes[1]
    by_lag = np.maximum.reduceat(both, _LAGS[:-1], axis=1)
    inner = both[:, _LAGS[0] : -1]
    tops = (inner >= both[:, _LAGS[0] - 1 : -2]) & (inner >= both[:, _LAGS[0] + 1 :])
    heights = np.where(tops, inner, -2)
    best = heights.max(axis=1, keepdims=True)
    lag = (heights >= best - 0.3 * np.abs(best)).argmax(axis=1) + _LAGS[0]
    bpm = 60 * FS / 2 / lag
    return Measured([*bands, 2 * by_lag, 2 * np.log(bpm / 150)], [bpm.round()])


def _width(complexes: Array, spectrum: Array) -> Measured:
    middles = complexes[..., _COMPLEX - 10 : _COMPLEX + 10]
    rises = np.sort(row_maxima(middles) + row_maxima(-middles), axis=1)
    rises = rises.clip(1, 20)  # the samples that each would take at its steepest
    shape = complexes[..., 4:-4].mean(axis=1)
    features = [shape / 1.5, 3 * np.log(rises / 4), _log(spectrum @ _WIDE_BANDS, 0.002)]
    return Measured(features, [(rises[:, 1:3].mean(axis=1) * 1000 / FS).round()])


def _baseline(waves: Array, steepness: Array, steepest: Array) -> Measured:
    """How the time is shared between rest and movement. Both are at half the rate."""
    ordered = np.sort(steepness, axis=1)
    typical = np.sort(steepest, axis=1)[:, 1:3].mean(axis=1, keepdims=True) + _TINY
    levels = np.sort(waves, axis=1)
    median = levels[:, _HALF // 2, None]
    upwards = levels[:, _LEVELS] - median
    downwards = median - levels[:, -1 - _LEVELS]
    span = upwards[:, :1] + downwards[:, :1]  # less than 0
    levels = np.where(downwards[:, :1] < upwards[:, :1], upwards, downwards) / (_TINY - span)
    by_second = np.sort(row_means(_split(steepness, 4)) / (steepest + _TINY))
    at_rest = (ordered < _AT_REST * typical).mean(axis=1)
    features = [_log(ordered[:, _RANKS] / typical, 0.01), 5 * levels, _log(by_second, 0.03)]
    return Measured([*features, 4 * at_rest - 2], [at_rest])


def _regularity(complexes: Array, steepness: Array, echoes: tuple[Array, Array]) -> Measured:
    unit = complexes / (np.sqrt(row_sums(np.square(complexes)))[..., None] + _TINY)
    first, second = np.triu_indices(4, 1)
    likeness = np.sort(np.abs(unit @ unit.swapaxes(1, 2))[:, first, second], axis=1)
    sizes = np.sort(row_means(_split(steepness, 8)), axis=1)
    peaks = np.sort(row_maxima(_split(steepness, 8)), axis=1)
    extremes = [
        3 * sign * row_maxima(sign * echo[:, lags])
        for echo in echoes
        for lags in (slice(_LAGS[0], 30), slice(30, None))
        for sign in (1, -1)
    ]
    spreads = [_log(one[:, :-1] / (one[:, -1:] + _TINY), 0.03) for one in (sizes, peaks)]
    features = [-_log(1 - likeness.clip(max=1), 0.01), *spreads, *extremes]
    return Measured(features, [likeness[:, 2:4].mean(axis=1)])


def _noise(slopes: Array, steepness: Array, sway: Array, waves: Array) -> Measured:
    """Hiss is in the bends of the quietest quarter seconds, and sway below 1 Hz."""
    bends = _split(np.abs(_steps(slopes)), 16)
    mean_slope = row_means(steepness)[:, None] + _TINY
    hiss = np.sort(row_means(bends), axis=1) / mean_slope
    sway_power = np.square(sway[:, 1:])
    shares = sway_power / (row_sums(sway_power) + np.vecdot(waves, waves) + _TINY)[:, None]
    swaying = shares.sum(axis=1)
    features = [
        _log(hiss / 2, 0.02),
        _log(shares[:, ::2] + shares[:, 1::2], 0.003),
        4 * swaying - 2,
    ]
    return Measured(features, [swaying])


def _measured(samples: Array) -> tuple[Array, Array]:
    samples = samples - samples[:, :1]
    samples /= np.abs(samples).max(axis=1, keepdims=True) + np.float32(1e-25)
    sway = samples @ _SWAY
    waves = samples - sway @ _SWAY.T
    slopes = _steps(waves)
    sizes = np.abs(slopes)
    steepness = (sizes[:, ::2] + sizes[:, 1::2]) / 2
    complexes, steepest = _complexes(waves, slopes)
    spectra = _spectrum(slopes[:, ::2] + slopes[:, 1::2]), _spectrum(steepness)
    echoes = spectra[0] @ _ECHO, spectra[1] @ _ECHO
    return packed(
        [
            _rate(spectra, echoes),
            _width(complexes, spectra[0]),
            _baseline(waves[:, ::2], steepness, steepest),
            _regularity(complexes, steepness, echoes),
            _noise(slopes, steepness, sway, waves),
        ]
    )


def measure_windows(samples: Array) -> tuple[Array, Array]:
    """As `packed` gives them: rate, width, baseline, regularity and noise."""
    return in_pieces(lambda rows: _measured(samples[rows]), len(samples), 512)

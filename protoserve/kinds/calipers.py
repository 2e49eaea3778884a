"""What a reader measures on a beat: the width of its QRS, and whether it has a P wave.

A small network, fitted to the bounds that `ludb` annotates; thresholds on slopes did no better
than a constant. It puts the evidence into words, and has no say in any label or contribution.
"""

import io
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array, row_maxima

TYPICAL_MS = 100
_CENTRE, _SEEN = 45, 72  # samples of a cut beat


class Readings(NamedTuple):
    """Of each beat in one lead, and of its usual beat."""

    qrs_ms: Array
    usual_qrs_ms: Array
    p_wave: Array  # the probability that there is one
    usual_p_wave: Array


def inputs_of(waves: Array) -> Array:
    """A beat up to its ST stretch, with a QRS of height 1 that points upwards, and its slopes."""
    qrs = waves[:, _CENTRE - 12 : _CENTRE + 13]
    high, low = row_maxima(qrs), -row_maxima(-qrs)
    height = np.maximum(high - low, np.float32(1e-20))
    signed_height = np.where(high >= -low, height, -height)
    with np.errstate(over="ignore"):
        upright = (waves[:, :_SEEN] / signed_height[:, None]).clip(-3, 3)
    slopes = np.abs(np.diff(upright, axis=1))
    return np.hstack([upright / (0.15 + 0.35 * np.abs(upright)), 3 * slopes / (0.04 + slopes) - 1])


class Calipers:
    def __init__(self, weights: bytes) -> None:
        """An `.npz` file with a matrix for each layer, whose last row is its biases."""
        with np.load(io.BytesIO(weights)) as file:
            self._layers = [file[name].astype(np.float32) for name in file.files]

    def measure(self, waves: Array) -> tuple[Array, Array]:
        """Each beat's QRS in milliseconds, and the probability that a P wave comes before it."""
        *hidden, last = self._layers
        seen = inputs_of(waves)
        for layer in hidden:
            seen = np.maximum(seen @ layer[:-1] + layer[-1], 0)
        log_width, p_wave = (seen @ last[:-1] + last[-1]).T
        width_ms = (TYPICAL_MS * np.exp(log_width.clip(-1, 1))).round()
        return width_ms, (1 + np.tanh(p_wave / 2)) / 2

    def read(self, waves: Array, usual: Array) -> Readings:
        """Beats in a row mostly share their usual beat, which is then measured once."""
        is_new = np.ones(len(usual), bool)
        is_new[1:] = (usual[1:] != usual[:-1]).any(axis=1)
        own_usual = is_new.cumsum() - 1
        qrs_ms, p_wave = self.measure(waves)
        usual_qrs_ms, usual_p_wave = self.measure(usual[is_new])
        return Readings(qrs_ms, usual_qrs_ms[own_usual], p_wave, usual_p_wave[own_usual])

"""The patient's usual beat, and how far ordinary beats stray from it."""

from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.bundle.pipeline import History
from protoserve.kinds.beat import STRETCH, STRETCHES


class Usual(NamedTuple):
    """An entry for each update."""

    wave: Array
    spread: Array
    sound: Array  # whether enough of the beats behind it were fit


def _least_early(before_s: Array, fit: Array, ends: Array, settings: History) -> Array:
    """(update, beat): of the recent beats before each of `ends`, those after the longest gaps.

    Beats that are not `fit` come last.
    """
    back = ends[:, None] - np.arange(settings.recent, 0, -1)
    recent = back % np.maximum(ends, 1)[:, None]  # going round again where there are too few
    # Rounded, so that the choice does not hang on the last bit of a position.
    lateness = np.where(fit, np.nan_to_num(before_s).round(3), -1)[recent]
    latest = np.argsort(lateness, axis=1, kind="stable")[:, -settings.typical :]
    return np.take_along_axis(recent, latest, axis=1)


def _median_beat(waves: Array) -> Array:
    """(update, beat, sample) to (update, sample). Sorting rows is faster than `np.median`."""
    by_sample = np.ascontiguousarray(waves.transpose(0, 2, 1))
    return np.sort(by_sample, axis=2)[..., waves.shape[1] // 2]


def _spread(waves: Array, usual: Array, rank: int) -> Array:
    change = (waves - usual[:, None]).reshape(*waves.shape[:2], STRETCHES, STRETCH)
    squares = np.einsum("ubes,ubes->ueb", change, change)
    return np.asarray(np.sqrt(np.sort(squares, axis=2)[..., rank] / STRETCH))


def usual_beats(
    waves: Array, before_s: Array, fit: Array, ends: Array, young: Array, settings: History
) -> Usual:
    """The usual beat and its spread, as the beats before each of `ends` give them.

    `young` marks the ends with too few beats behind them to tell how far those stray.
    """
    chosen = _least_early(before_s, fit, ends, settings)
    typical = waves[chosen]
    usual = _median_beat(typical)
    spread = _spread(typical, usual, settings.spread_rank)
    least = settings.young_spread * np.ptp(usual[young], axis=1, keepdims=True)
    spread[young] = np.maximum(spread[young], least)
    return Usual(usual, spread, fit[chosen].sum(axis=1) > settings.spread_rank)

"""A few numbers for each channel of a series, which tell a broken sensor from a working one.

Noise holds some stretch like any other, so the matches alone cannot tell.
"""

import numpy as np

from protoserve._core.arrays import Array

TRAITS = ("level", "log spread", "log roughness", "log slow roughness", "stuck share")
_TINY = 1e-3  # of the channel's standard deviation in training
_SLOW_STEPS = 4
_COARSEST_DIGIT = 0.05  # of the standard deviation, that is taken for rounding
_EQUAL_TO_ONE_APART = 3


def _mean(values: Array, known: Array) -> Array:
    return np.asarray((values * known).sum(axis=2) / known.sum(axis=2).clip(min=1))


def _changes(samples: Array, present: Array, steps: int) -> tuple[Array, Array]:
    known = present[..., steps:] & present[..., :-steps]
    return samples[..., steps:] - samples[..., :-steps], known


def _stuck_share(changes: Array, known: Array) -> Array:
    """Of samples that equal the one before, less as many as rounding accounts for.

    Where rounding makes neighbours equal, it also leaves many just one digit apart.
    """
    sizes = np.abs(changes)
    digit = np.where(known & (sizes > 0), sizes, np.inf).min(axis=2, keepdims=True)
    one_apart = (sizes > 0) & (sizes < 1.5 * digit) & (digit < _COARSEST_DIGIT)
    by_rounding = _EQUAL_TO_ONE_APART * _mean(one_apart, known)
    return np.asarray((_mean(sizes == 0, known) - by_rounding).clip(min=0))


def beyond(found: Array, lowest: Array, highest: Array) -> Array:
    """How far each trait lies outside its range, at the most favourable end of its own."""
    least, most = found[..., 0], found[..., 1]
    return np.asarray(np.maximum(lowest - most, least - highest).clip(min=0))


def traits(samples: Array, present: Array) -> Array:
    """From (row, channel, time), standardised, to (row, channel, trait, 2): its least and most.

    Those differ only for the stuck share, since equal samples may or may not come of rounding.
    """
    level = _mean(samples, present)
    spread = np.sqrt(_mean((samples - level[..., None]) ** 2, present)) + _TINY
    found = [level, np.log(spread)]
    for steps in (1, _SLOW_STEPS):
        changes, known = _changes(samples, present, steps)
        found.append(np.log(np.sqrt(_mean(changes**2, known)) / spread + _TINY))
    changes, known = _changes(samples, present, 1)
    least = np.stack([*found, _stuck_share(changes, known)], axis=2)
    most = np.stack([*found, _mean(changes == 0, known)], axis=2)
    return np.stack([least, most], axis=3)

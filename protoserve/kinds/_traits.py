"""A few numbers for each channel of a series, which tell a broken sensor from a working one.

Noise holds some stretch like any other, so the matches alone cannot tell.
"""

import numpy as np

from protoserve._core.arrays import Array

TRAITS = ("level", "log spread", "log roughness", "log slow roughness", "stuck share")
_TINY = 1e-3  # of the channel's standard deviation in training
_SLOW_STEPS = 4


def _mean(values: Array, known: Array) -> Array:
    return np.asarray((values * known).sum(axis=2) / known.sum(axis=2).clip(min=1))


def _changes(samples: Array, present: Array, steps: int) -> tuple[Array, Array]:
    known = present[..., steps:] & present[..., :-steps]
    return samples[..., steps:] - samples[..., :-steps], known


def traits(samples: Array, present: Array) -> Array:
    """From (row, channel, time), standardised, to (row, channel, trait)."""
    level = _mean(samples, present)
    spread = np.sqrt(_mean((samples - level[..., None]) ** 2, present)) + _TINY
    found = [level, np.log(spread)]
    for steps in (1, _SLOW_STEPS):
        changes, known = _changes(samples, present, steps)
        found.append(np.log(np.sqrt(_mean(changes**2, known)) / spread + _TINY))
    changes, known = _changes(samples, present, 1)
    found.append(_mean(changes == 0, known))
    return np.stack(found, axis=2)

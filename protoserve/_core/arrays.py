"""The array type, and the array idioms that many modules need."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def runs(flags: Array) -> Array:
    """The half-open stretches where `flags` is true, as (stretch, 2)."""
    return np.flatnonzero(np.diff(flags.astype(np.int8), prepend=0, append=0)).reshape(-1, 2)


def softmax(logits: Array) -> Array:
    shifted = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(shifted / shifted.sum(axis=-1, keepdims=True))


def sliding_max(values: Array, back: int, ahead: int) -> Array:
    """The largest value from `back` before each place to `ahead` after it."""
    largest = values.copy()
    for shift in range(1, back + 1):
        np.maximum(largest[shift:], values[:-shift], out=largest[shift:])
    for shift in range(1, ahead + 1):
        np.maximum(largest[:-shift], values[shift:], out=largest[:-shift])
    return largest


def latest(flags: Array) -> Array:
    """At each place, the last one up to it where `flags` is true; -1 before the first."""
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), -1))


def moving_sum(values: Array, count: int) -> Array:
    """The sum of the last `count` values at each place, in an order that no chunking changes."""
    padded = np.concatenate([np.zeros((count - 1, *values.shape[1:]), values.dtype), values])
    return np.asarray(sum(padded[i : i + len(values)] for i in range(count)))


def delayed(values: Array) -> Array:
    """One step later along the last axis."""
    return np.concatenate([values[..., :1], values[..., :-1]], axis=-1)

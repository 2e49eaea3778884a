"""The array type, and the array idioms that many modules need."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def runs(flags: Array) -> Array:
    """The half-open stretches where `flags` is true, as (stretch, 2)."""
    edged = np.zeros(len(flags) + 2, bool)
    edged[1:-1] = flags
    return np.flatnonzero(edged[1:] != edged[:-1]).reshape(-1, 2)


def row_sums(values: Array) -> Array:
    """Over the last axis. On short rows, this and the next two take a third of NumPy's own time."""
    return np.asarray(np.einsum("...i->...", values))


def row_means(values: Array) -> Array:
    return np.asarray(row_sums(values) / values.shape[-1])


def row_maxima(values: Array) -> Array:
    starts = np.arange(0, values.size, values.shape[-1])
    return np.asarray(np.maximum.reduceat(values.ravel(), starts).reshape(values.shape[:-1]))


def softmax(logits: Array) -> Array:
    shifted = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(shifted / shifted.sum(axis=-1, keepdims=True))


def sliding_max(values: Array, back: int, ahead: int) -> Array:
    """Along the last axis, the largest value from `back` before each place to `ahead` after it."""
    largest = values.copy()
    for shift in range(1, back + 1):
        np.maximum(largest[..., shift:], values[..., :-shift], out=largest[..., shift:])
    for shift in range(1, ahead + 1):
        np.maximum(largest[..., :-shift], values[..., shift:], out=largest[..., :-shift])
    return largest


def latest(flags: Array) -> Array:
    """Along the last axis, the last place so far where `flags` is true; -1 before the first."""
    return np.maximum.accumulate(np.where(flags, np.arange(flags.shape[-1]), -1), axis=-1)


def moving_sum(values: Array, count: int) -> Array:
    """Along the last axis, the sum of the last `count` values, in an order no chunking changes."""
    *others, length = values.shape
    padded = np.concatenate([np.zeros((*others, count - 1), values.dtype), values], axis=-1)
    return np.asarray(sum(padded[..., i : i + length] for i in range(count)))


def delayed(values: Array) -> Array:
    """One step later along the last axis."""
    return np.concatenate([values[..., :1], values[..., :-1]], axis=-1)

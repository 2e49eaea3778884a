"""Time series: a list of numbers, or one such list per channel."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from protoserve._arrays import Array
from protoserve.errors import InputError
from protoserve.inputs.elements import Row, Sequences, even_bounds
from protoserve.inputs.spec import SeriesSpec

_LARGEST = 1e30
_FURTHEST_STDS = 1e3  # keeps the graph's arithmetic finite


def numbers(value: Any, what: str, row: int | None = None) -> Array:
    """`value` as a non-empty array of finite floats."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"{what} has lists of different lengths.", row) from None
    if array.dtype.kind not in "fiu" or array.ndim == 0 or array.size == 0:
        raise InputError(f"{what} must be a non-empty list of numbers.", row)
    array = array.astype(np.float64, copy=False)
    if not np.abs(array).max() < _LARGEST:
        raise InputError(f"{what} holds a missing or infinite value. Fill it in first.", row)
    return array


def cut_series(inputs: Sequence[Any], spec: SeriesSpec) -> Sequences:
    mean, std = np.array(spec.mean)[:, None], np.array(spec.std)[:, None]
    channels, step = len(mean), spec.element_length
    rows = []
    for index, value in enumerate(inputs):
        source = numbers(value, "the series", index)
        series = np.atleast_2d(source)
        if series.ndim != 2 or len(series) != channels:
            raise InputError(
                f"the series has shape {source.shape}, but this model takes {channels} "
                "channel(s), each a list of numbers.",
                index,
            )
        length = min(series.shape[1], spec.max_length)
        bounds = even_bounds(length, step)
        padded = np.zeros((channels, len(bounds) * step), dtype=np.float32)
        padded[:, :length] = ((series[:, :length] - mean) / std).clip(
            -_FURTHEST_STDS, _FURTHEST_STDS
        )
        values = padded.reshape(channels, -1, step).transpose(1, 0, 2).reshape(len(bounds), -1)
        rows.append(Row(source, values, bounds, length < series.shape[1]))
    return Sequences(rows)

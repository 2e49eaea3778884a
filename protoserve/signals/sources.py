"""What a caller may give as a signal, and as a model."""

from functools import cache
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from protoserve._core.arrays import Array
from protoserve.errors import InputError, UsageError
from protoserve.model import Model, load

Source = str | PathLike[str] | ArrayLike
ModelSource = Model | str | PathLike[str]


@cache
def _shipped() -> Model:
    return load("ecg")


def loaded(model: ModelSource | None) -> Model:
    if isinstance(model, Model):
        return model
    if not isinstance(model, str | PathLike | None):
        raise UsageError('model must be what `load` returns, the folder of a bundle, or "ecg".')
    return (
        _shipped()
        if model is None or model == "ecg"
        else load(model if isinstance(model, str) else Path(model))
    )


def samples_of(samples: ArrayLike) -> Array:
    try:
        array = np.asarray(samples)
        if array.dtype.kind == "O":  # None marks a missing sample
            array = array.astype(np.float64)
    except (TypeError, ValueError):
        raise InputError("the signal must be a flat list of numbers, or of pairs.") from None
    if array.dtype.kind not in "fiu":
        raise InputError(f"the signal must be numbers, not {array.dtype.name}.")
    if np.ma.isMaskedArray(samples):
        array = np.where(np.ma.getmaskarray(samples), np.nan, array)
    return array

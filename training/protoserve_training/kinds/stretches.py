"""Time series that are matched against real stretches."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from protoserve.errors import InputError
from protoserve.kinds import Cutter
from protoserve.kinds.stretches import ManySeries, StretchesSpec, channels_of
from protoserve_training.data.labelled import load_labelled
from protoserve_training.data.windows import window_settings
from protoserve_training.kinds import Kind
from protoserve_training.recipe import Recipe

_MOST_COUNTED = 5000  # rows, for the means and the traits
_LONGER = 4  # times the longest training series, that is still read whole
_OUTLIERS = 0.002  # at each end of a trait's range
_LEAST_SLACK = (0.3, 0.3, 0.15, 0.15, 0.1)  # by trait


def _with_traits(spec: StretchesSpec, series: Sequence[Any]) -> StretchesSpec:
    """The fewer the rows, the more of a trait's true range lies beyond theirs."""
    elements = Cutter(spec)(series)
    assert isinstance(elements, ManySeries)
    lowest, highest = np.quantile(elements.traits()[..., 0], [_OUTLIERS, 1 - _OUTLIERS], axis=0)
    slack = (highest - lowest) * (0.1 + 2 / np.sqrt(len(series))) + _LEAST_SLACK
    found = {"lowest_traits": lowest, "highest_traits": highest, "trait_slack": slack}
    return spec.model_copy(update={name: one.round(5).tolist() for name, one in found.items()})


def _fit(recipe: Recipe, inputs: Sequence[Any]) -> tuple[Cutter, Tensor | None]:
    data, windows = recipe.data, window_settings(recipe.data)
    names = windows.leads if windows else data.columns.text
    names = list(inputs[0]) if isinstance(inputs[0], dict) else names
    counted, longest, every = [], 0, -(-len(inputs) // _MOST_COUNTED)
    for row, value in enumerate(inputs):
        samples = channels_of(value, names, row)
        longest = max(longest, samples.shape[1])
        if row % every == 0:
            counted.append(samples)
        if len(samples) != len(counted[0]):
            raise InputError(
                f"it has shape {samples.shape}; the first row has {len(counted[0])} channel(s).",
                row,
            )
    joined = np.ma.masked_invalid(np.hstack(counted))
    spec = StretchesSpec(
        max_length=data.max_length or _LONGER * longest,
        usual_length=min(longest, data.max_length or longest),
        channels=names if len(names) == len(joined) else [],
        mean=joined.mean(axis=1).filled(0).tolist(),
        std=[std or 1.0 for std in joined.std(axis=1).filled(0).tolist()],
        fs=windows.fs if windows else data.fs,
        windows=windows,
    )
    return Cutter(_with_traits(spec, counted)), None


KIND = Kind(partial(load_labelled, _fit))

"""Time series."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from protoserve.errors import InputError
from protoserve.kinds import Cutter, Elements, numbers
from protoserve.kinds.series import SeriesSpec
from protoserve_training.data.labelled import load_labelled
from protoserve_training.data.windows import window_settings
from protoserve_training.kinds import Kind
from protoserve_training.models.embedding import SeriesEmbedding
from protoserve_training.recipe import Recipe


def _fit(recipe: Recipe, inputs: Sequence[Any]) -> tuple[Cutter, Tensor | None]:
    series = [np.atleast_2d(numbers(value, "the series", i)) for i, value in enumerate(inputs)]
    for i, one in enumerate(series):
        if one.ndim != 2 or len(one) != len(series[0]):
            raise InputError(
                f"it has shape {one.shape}; the first row has {len(series[0])} channel(s).", i
            )
    joined = np.hstack(series)
    length = recipe.data.max_length or max(one.shape[1] for one in series)
    spec = SeriesSpec(
        max_length=length,
        element_length=recipe.data.element_length or math.ceil(length / 24),
        mean=joined.mean(axis=1).tolist(),
        std=[std or 1.0 for std in joined.std(axis=1).tolist()],
        windows=window_settings(recipe.data),
    )
    return Cutter(spec), None


def _embedding(spec: SeriesSpec, width: int, _: object) -> nn.Module:
    positions = math.ceil(spec.max_length / spec.element_length)
    return SeriesEmbedding(positions, spec.element_length * len(spec.mean), width)


def _average(members: Elements) -> Any:
    sources = [np.asarray(members.source(i)) for i in range(len(members))]
    shortest = min(source.shape[-1] for source in sources)
    return np.mean([source[..., :shortest] for source in sources], axis=0).round(6).tolist()


KIND = Kind(partial(load_labelled, _fit), _embedding, average=_average)

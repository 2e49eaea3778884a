"""Time series: a list of numbers, or one such list per channel."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

from protoserve._core.arrays import Array, delayed
from protoserve.errors import InputError
from protoserve.kinds._elements import Elements
from protoserve.kinds._sequences import Row, Sequences, even_bounds
from protoserve.kinds._spec import NUMBER, Cutter, Spec, json_list, listed, numbers
from protoserve.tables.columns import Cells

_NOISE = 0.01  # of a series' standard deviation, when it is disturbed


class Windows(BaseModel, frozen=True):
    """How a model's series are cut from long recordings."""

    window_s: PositiveFloat
    leads: list[str]  # empty for the one that looks most like an ECG
    background: str  # the label that makes no episode
    scaled: bool  # whether each window is divided by its own spread
    resampling: dict[str, float]
    fs: PositiveFloat = 125  # of the windows. Formats 1 and 2 knew no other
    centred: bool = True  # whether its median is taken off. Before format 4 it always was


class SeriesSpec(Spec, frozen=True):
    """Standardised per channel, and cut into elements that do not overlap."""

    kind: Literal["series"] = "series"
    max_length: PositiveInt  # samples
    element_length: PositiveInt
    mean: list[float]
    std: list[float]
    furthest_stds: float = 1e3  # keeps the graph's arithmetic finite
    windows: Windows | None = Field(default=None, exclude_if=lambda windows: windows is None)

    noun = "a time series"
    cells = Cells(texts=0)

    def cutting(self, tokenizer: str | None) -> Callable[[Sequence[Any]], Elements]:
        return partial(_cut, spec=self)

    def example(self) -> Any:
        channels = [[round(mean, 3)] * min(self.max_length, 8) for mean in self.mean]
        return channels if len(channels) > 1 else channels[0]

    def json_form(self, longest_text: int) -> dict[str, Any]:
        return {"anyOf": [json_list(NUMBER, 1), json_list(json_list(NUMBER, 1), 1)]}

    def subject(self, evidence: dict[str, Any], source: Any) -> str:
        ranges = [f"{span['start']}–{span['end'] - 1}" for span in evidence["spans"]]
        return f"samples {listed(ranges)}"

    def disturbed(
        self, elements: Elements, cut: Cutter, rng: np.random.Generator
    ) -> dict[str, Elements]:
        series = [np.array(elements.source(i)) for i in range(len(elements))]
        noisy = [one + rng.normal(0, _NOISE * one.std(), one.shape) for one in series]
        return {"noise": cut(noisy), "shift": cut([delayed(one) for one in series])}

    def flat(self, source: Any) -> Array:
        values = np.atleast_2d(source)[:, : self.max_length]
        return np.pad(values, ((0, 0), (0, self.max_length - values.shape[1]))).reshape(-1)

    @property
    def row_length(self) -> int:
        return self.max_length


SPEC = SeriesSpec


def _cut(inputs: Sequence[Any], spec: SeriesSpec) -> Sequences:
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
            -spec.furthest_stds, spec.furthest_stds
        )
        values = padded.reshape(channels, -1, step).transpose(1, 0, 2).reshape(len(bounds), -1)
        rows.append(Row(source, values, bounds, length < series.shape[1]))
    return Sequences(rows)

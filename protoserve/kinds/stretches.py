"""Time series that are matched against real stretches of training series. They may have gaps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from protoserve._core.arrays import Array, delayed
from protoserve.errors import InputError
from protoserve.kinds._channel_traits import in_the_callers_units, trait_words
from protoserve.kinds._elements import Elements, Layout, Measure, batches_by_length
from protoserve.kinds._sequences import Listed
from protoserve.kinds._spec import Cutter, Spec, json_list, numbers
from protoserve.kinds._traits import beyond, traits
from protoserve.kinds.series import Windows
from protoserve.tables.columns import Cells

_FURTHEST_STDS = 100  # keeps the graph's arithmetic exact enough
_NOISE = 0.01  # of a series' standard deviation, when it is disturbed
_SAMPLES_AT_ONCE = 1 << 18
_SAMPLE = {"anyOf": [{"type": "number"}, {"type": "null"}]}


class Series(NamedTuple):
    samples: Array  # (channel, time), in the caller's units; NaN where one is missing
    truncated: bool


@dataclass(frozen=True)
class ManySeries(Listed):
    """An element is one sample of one channel. A row's channels follow one another."""

    rows: Sequence[Series]
    spec: "StretchesSpec"

    @property
    def lengths(self) -> Array:
        return np.array([row.samples.size for row in self.rows], dtype=np.int64)

    def feed(self) -> dict[str, Array]:
        mean, std = (np.array(one)[:, None] for one in (self.spec.mean, self.spec.std))
        longest = max(max(row.samples.shape[1] for row in self.rows), 2)
        padded = np.full((len(self), len(mean), longest), np.nan)
        for target, row in zip(padded, self.rows, strict=True):
            target[:, : row.samples.shape[1]] = row.samples
        present = ~np.isnan(padded)
        samples = np.where(present, (padded - mean) / std, 0).clip(-_FURTHEST_STDS, _FURTHEST_STDS)
        return {"samples": samples.astype(np.float32), "present": present}

    def traits(self) -> Array:
        """(row, channel, trait, 2): the least and the most that each may be."""
        batches = batches_by_length(self.lengths, _SAMPLES_AT_ONCE)
        found = np.concatenate([traits(**self.take(rows).feed()) for rows in batches])
        return np.asarray(found[np.argsort(np.concatenate(batches))])

    def blanked(self, where: Array) -> Self:
        """A straight line takes the samples' place."""
        rows = []
        for row, chosen in zip(self.rows, where, strict=True):
            samples, times = row.samples.copy(), np.arange(row.samples.shape[1])
            gone = chosen[: samples.size].reshape(samples.shape)
            for values, own, mean in zip(samples, gone, self.spec.mean, strict=True):
                kept = ~own & ~np.isnan(values)
                values[own] = (
                    np.interp(times[own], times[kept], values[kept]) if kept.any() else mean
                )
            rows.append(row._replace(samples=samples))
        return replace(self, rows=rows)

    def apart(self) -> None:
        return None

    def layout(self) -> Layout:
        bounds = np.zeros((3, len(self), self.lengths.max(initial=1)), dtype=np.int64)
        for i, row in enumerate(self.rows):
            channels, times = np.indices(row.samples.shape).reshape(2, -1)
            bounds[:, i, : row.samples.size] = times, times + 1, channels
        return Layout(bounds[0], bounds[1], bounds[2], self.spec.regions)

    def source(self, row: int) -> Any:
        channels = list(map(as_json, self.rows[row].samples))
        if len(channels) == 1:
            return channels[0]
        return (
            dict(zip(self.spec.channels, channels, strict=True)) if self.spec.channels else channels
        )


def as_json(samples: Array) -> list[float | None]:
    values: list[float | None] = samples.tolist()
    for missing in np.flatnonzero(np.isnan(samples)).tolist():
        values[missing] = None
    return values


class StretchesSpec(Spec, frozen=True):
    kind: str = "stretches"
    max_length: PositiveInt  # samples that are read
    usual_length: PositiveInt  # the longest in training
    channels: list[str] = []  # their names, if they have any
    mean: list[float]
    std: list[float]
    fs: PositiveFloat | None = None
    # (channel, trait): the range that training had, and how far beyond it familiarity falls by e.
    lowest_traits: list[list[float]] = []
    highest_traits: list[list[float]] = []
    trait_slack: list[list[float]] = []
    windows: Windows | None = None

    noun = "a time series"
    cells = Cells(texts=0)
    likens = True
    tells_absence = True
    takes_gaps = True
    region_field = "channel"

    def cutting(self, tokenizer: str | None) -> Callable[[Sequence[Any]], Elements]:
        return partial(_cut, spec=self)

    def example(self) -> Any:
        channels = [[round(mean, 3)] * min(self.max_length, 8) for mean in self.mean]
        return channels if len(channels) > 1 else channels[0]

    def json_form(self, longest_text: int) -> dict[str, Any]:
        one = json_list(_SAMPLE, 1)
        return {"anyOf": [one, json_list(one, 1), {"type": "object", "additionalProperties": one}]}

    @property
    def regions(self) -> Sequence[str | None]:
        unnamed = [f"channel {i + 1}" for i in range(len(self.mean))]
        return self.channels or (unnamed if len(unnamed) > 1 else [None])

    @property
    def samples_a_second(self) -> float | None:
        return self.fs

    def traits(self, traits: Array, channels: Array, measures: Array) -> dict[str, Measure]:
        means, stds = np.take(self.mean, channels), np.take(self.std, channels)
        fs = self.windows.fs if self.windows else self.fs
        return in_the_callers_units(traits, measures, means, stds, fs)

    def subject(self, evidence: dict[str, Any], source: Any) -> str:
        (span,) = evidence["spans"]
        channel = span.get("channel")
        if words := trait_words(evidence, self.std[self.regions.index(channel)]):
            return f"how {channel or 'the series'} {words}"
        if "end_s" in span:
            decimals = max(2 - math.ceil(math.log10(max(span["end_s"] - span["start_s"], 1e-6))), 0)
            start, end = (f"{span[edge]:.{decimals}f}" for edge in ("start_s", "end_s"))
            return f"{channel or 'the series'} from {start} to {end} s"
        return f"samples {span['start']}–{span['end'] - 1}" + f" of {channel}" * bool(channel)

    def likeness(self, example: Any) -> str:
        if "trait" in example.spans[0]:
            return f", as in {example.references[0]}"
        return f", like a stretch of {example.label} from training ({example.references[0]})"

    def bias_words(self, rival: str) -> str:
        return f"how little of it is like {rival}"

    def cautions(self, elements: Elements) -> list[str]:
        assert isinstance(elements, ManySeries)
        gapped = sum(bool(np.isnan(row.samples).any()) for row in elements.rows)
        caution = f"{gapped:,} of {len(elements):,} series have gaps. No stretch is matched there."
        return [caution] if gapped else []

    def plainness(self, elements: Elements) -> Array:
        assert isinstance(elements, ManySeries)
        if not len(elements):
            return super().plainness(elements)
        lowest, highest = np.array(self.lowest_traits), np.array(self.highest_traits)
        outside = beyond(elements.traits(), lowest, highest)
        return np.asarray(np.exp(-((outside / self.trait_slack).max(axis=(1, 2)) ** 2)), np.float32)

    def disturbed(
        self, elements: Elements, cut: Cutter, rng: np.random.Generator
    ) -> dict[str, Elements]:
        assert isinstance(elements, ManySeries)
        series = [row.samples for row in elements.rows]
        noisy = [one + rng.normal(0, _NOISE * np.nanstd(one), one.shape) for one in series]
        return {"noise": cut(noisy), "shift": cut([delayed(one) for one in series])}

    def flat(self, source: Any) -> Array:
        values = channels_of(source, self.channels, 0)[:, : self.usual_length]
        values = np.where(np.isnan(values), np.array(self.mean)[:, None], values)
        return np.pad(values, ((0, 0), (0, self.usual_length - values.shape[1]))).reshape(-1)

    @property
    def row_length(self) -> int:
        return self.usual_length


SPEC = StretchesSpec


def channels_of(value: Any, names: Sequence[str], row: int) -> Array:
    """(channel, time), from a list, a list for each channel, or such lists by their names."""
    if isinstance(value, dict):
        if not names or not value.keys() >= set(names):
            wanted = f"the channels {', '.join(names)}" if names else "lists with no names"
            raise InputError(f"this model takes {wanted}.", row)
        value = [value[name] for name in names]
    samples = np.atleast_2d(numbers(value, "the series", row, gaps=True))
    if samples.ndim != 2:
        raise InputError(
            f"the series has shape {samples.shape}. Give a list for each channel.", row
        )
    return samples


def _cut(inputs: Sequence[Any], spec: StretchesSpec) -> ManySeries:
    rows = []
    for index, value in enumerate(inputs):
        samples = channels_of(value, spec.channels, index)
        if len(samples) != len(spec.mean):
            raise InputError(
                f"the series has shape {samples.shape}, but this model takes {len(spec.mean)} "
                "channel(s), each a list of numbers.",
                index,
            )
        rows.append(Series(samples[:, : spec.max_length], samples.shape[1] > spec.max_length))
    return ManySeries(rows, spec)

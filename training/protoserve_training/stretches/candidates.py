"""Stretches cut at random from training series, and how closely every series matches each."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from protoserve._core.arrays import Array
from protoserve.bundle.manifest import Prototype
from protoserve.errors import InputError
from protoserve.kinds import Elements, batches_by_length
from protoserve.kinds.stretches import ManySeries, as_json
from protoserve_training.data.examples import Examples
from protoserve_training.loop import tensors
from protoserve_training.models.stretches import ANYWHERE, Shapes, groups_of, match, normalised

_DILATIONS = 6
_BY_SHAPE = 0.7  # of the candidates
_TOLERANCES = (0.02, 0.06, 0.15)  # of the series' length, for the half that are tied to a place
_DISTANCES_AT_ONCE = 1 << 22
_MOST_SHOWN = 200  # samples of a prototype, in its picture


class Candidates(NamedTuple):
    shapes: Shapes
    sources: Tensor  # the row that each was cut from

    def take(self, rows: Tensor) -> "Candidates":
        return Candidates(self.shapes.take(rows), self.sources[rows])


def series_of(examples: Examples) -> ManySeries:
    assert isinstance(examples.elements, ManySeries)
    return examples.elements


def usual_length(series: ManySeries) -> int:
    return int(np.median(series.lengths)) // len(series.spec.mean)


def dilations_for(length: int, points: int, longest: float) -> Array:
    widest = max((length * longest - 1) / max(points - 1, 1), 1)
    return np.unique(np.geomspace(1, widest, _DILATIONS).astype(np.int64))


def cut_candidates(
    examples: Examples, count: int, points: int, dilations: Array, rng: np.random.Generator
) -> Candidates:
    """Small classes give more than their share. One that would touch a gap is left out."""
    series = series_of(examples)
    spec, sizes = series.spec, np.bincount(examples.labels)[examples.labels]
    lengths = series.lengths // len(spec.mean)
    sources = rng.choice(len(series), count, p=sizes**-0.5 / (sizes**-0.5).sum())
    steps = np.sort(rng.choice(dilations, count))
    channels = rng.integers(len(spec.mean), size=count)
    room = lengths[sources] - (points - 1) * steps
    starts = rng.integers(room.clip(min=1))
    values = np.full((count, points), np.nan)
    for i in np.flatnonzero(room > 0):
        values[i] = series.rows[sources[i]].samples[channels[i], starts[i] :: steps[i]][:points]
    values = (values - np.take(spec.mean, channels)[:, None]) / np.take(spec.std, channels)[:, None]
    by_shape = torch.from_numpy((rng.random(count) < _BY_SHAPE) & (points > 2))
    tied = (rng.random(count) < 0.5) & (spec.windows is None)  # a window may start anywhere
    tolerances = np.where(tied, rng.choice(_TOLERANCES, count) * usual_length(series), ANYWHERE)
    raw = torch.from_numpy(values).float()
    shapes = Shapes(
        torch.where(by_shape[:, None], normalised(raw, dim=1), raw),
        torch.from_numpy(steps),
        torch.from_numpy(channels),
        by_shape,
        torch.from_numpy(starts),
        torch.from_numpy(tolerances).float(),
    )
    whole = raw.isfinite().all(dim=1)
    if not whole.any():
        raise InputError(f"no series has {points} samples in a row. Lower model.points.")
    return Candidates(shapes, torch.from_numpy(sources)).take(whole)


@torch.no_grad()
def distances_to(shapes: Shapes, series: Elements, device: torch.device) -> Tensor:
    """(row, stretch), on `device`."""
    shapes = Shapes._make(column.to(device) for column in shapes)
    groups = list(groups_of(shapes.dilations))
    found = torch.zeros(len(series), len(shapes.points), device=device)
    most = max(_DISTANCES_AT_ONCE // int(series.lengths.max()), 64)  # stretches at once
    groups = [
        (dilation, slice(first, min(first + most, rows.stop)))
        for dilation, rows in groups
        for first in range(rows.start, rows.stop, most)
    ]
    widest = max(rows.stop - rows.start for _, rows in groups)
    for rows in batches_by_length(series.lengths, _DISTANCES_AT_ONCE // max(widest, 64)):
        feed = tensors(series.take(rows).feed(), device)
        found[rows] = match(feed["samples"], feed["present"], shapes, groups)[0]
    return found


def as_prototypes(chosen: Candidates, examples: Examples, names: list[str]) -> list[Prototype]:
    """Each with its samples as `input`, thinned if they are many, and its place as its span."""
    series, shapes, prototypes = series_of(examples), chosen.shapes, []
    columns = (chosen.sources, shapes.channels, shapes.starts, shapes.lengths, shapes.by_shape)
    rows = zip(*(column.tolist() for column in columns), strict=True)
    for number, (row, channel, start, length, by_shape) in enumerate(rows):
        shown = np.linspace(start, start + length - 1, min(length, _MOST_SHOWN)).round().astype(int)
        span = {"start": start, "end": start + length, "channel": series.spec.regions[channel]}
        prototypes.append(
            Prototype(
                id=f"p{number}",
                head=None,
                label=names[examples.labels[row]],
                input=as_json(series.rows[row].samples[channel, shown]),
                spans=[span | {"channel_index": channel, "by_shape": by_shape}],
                references=[str(examples.references[row])],
            )
        )
    return prototypes

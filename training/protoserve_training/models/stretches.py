"""The stretch model: real stretches of training series vote for their classes where they match.

It is the dilated shapelet transform of Guillaume et al. (2022), with three departures, each so
that a match is a reason. A stretch only ever votes for its own class. It gives nothing below a
floor, so a stretch that matches nowhere is no evidence. And in place of features for where and how
often it matched, it may be tied to about the place where it was cut.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from protoserve_training.models.evidence import Evidence
from protoserve_training.models.voting import PrototypeVotes

ANYWHERE = 1e9  # a tolerance
_FAR = 1e6  # the squared distance of a place where a stretch cannot lie
_LEAST_VARIANCE = 1e-3  # so that a flat stretch's rounding is not scaled up to a shape


class Shapes(NamedTuple):
    """Stretches, sorted by dilation. Each field has a row for each."""

    points: Tensor  # (stretch, point): standardised, and normalised if it is matched by shape
    dilations: Tensor  # samples from one point to the next
    channels: Tensor
    by_shape: Tensor  # whether its own level and size are taken out
    starts: Tensor  # where it was cut
    tolerances: Tensor  # how many samples from there it may match

    def take(self, rows: Tensor | slice) -> "Shapes":
        return Shapes._make(column[rows] for column in self)

    @property
    def lengths(self) -> Tensor:
        return (self.points.shape[1] - 1) * self.dilations + 1


def normalised(points: Tensor, dim: int) -> Tensor:
    centred = points - points.mean(dim=dim, keepdim=True)
    variance = centred.square().mean(dim=dim, keepdim=True)
    scaled: Tensor = centred * (variance + _LEAST_VARIANCE).rsqrt()
    return scaled


def _taps(values: Tensor, count: int, dilation: int) -> Tensor:
    """(batch, channel, time) to (batch, channel, point, time): the stretch from each time on."""
    padded = functional.pad(values, (0, (count - 1) * dilation))
    times = torch.arange(values.shape[2], device=values.device)
    offsets = torch.arange(count, device=values.device)[:, None] * dilation
    places = (offsets + times).flatten()
    taps: Tensor = padded.index_select(2, places).unflatten(2, (count, -1))
    return taps


def _weights(shapes: Shapes, channels: int) -> Tensor:
    """What turns the terms in `_best` into each stretch's squared distance, less its own norm."""
    count = shapes.points.shape[1]
    own = torch.cat([-2 * shapes.points / count, torch.ones_like(shapes.points[:, :1])], dim=1)
    by_shape = shapes.by_shape[:, None].float()
    terms = torch.cat(
        [own * (1 - by_shape), own * by_shape, torch.full_like(by_shape, _FAR)], dim=1
    )
    on_channel = functional.one_hot(shapes.channels, channels).float()
    return (on_channel[..., None] * terms[:, None]).flatten(1)


def _best(samples: Tensor, present: Tensor, shapes: Shapes, dilation: int) -> tuple[Tensor, Tensor]:
    """For stretches of one dilation, the least mean squared distance and its start."""
    count = shapes.points.shape[1]
    raw = _taps(samples, count, dilation)  # (batch, channel, point, time)
    shaped = normalised(raw, dim=2)
    lacking = 1 - _taps(present, count, dilation).amin(dim=2, keepdim=True)
    powers = [one.square().mean(dim=2, keepdim=True) for one in (raw, shaped)]
    terms = torch.cat([raw, powers[0], shaped, powers[1], lacking], dim=2).flatten(1, 2)
    times = torch.arange(samples.shape[2], device=samples.device)
    too_far = (times - shapes.starts[:, None]).abs() > shapes.tolerances[:, None]
    constant = shapes.points.square().mean(dim=1, keepdim=True) + _FAR * too_far
    squares = _weights(shapes, samples.shape[1]) @ terms + constant  # (batch, stretch, time)
    starts = squares.argmin(dim=2)
    return squares.gather(2, starts[..., None])[..., 0], starts


def groups_of(dilations: Tensor) -> Iterator[tuple[int, slice]]:
    first = 0
    for dilation, members in groupby(dilations.tolist()):
        count = len(list(members))
        yield dilation, slice(first, first + count)
        first += count


def match(
    samples: Tensor, present: Tensor, shapes: Shapes, groups: list[tuple[int, slice]]
) -> tuple[Tensor, Tensor]:
    """(batch, stretch): the RMS distance of each one's best match, and where that starts."""
    found = [_best(samples, present.float(), shapes.take(rows), step) for step, rows in groups]
    squares, starts = (torch.cat(column, dim=1) for column in zip(*found, strict=True))
    # The root would magnify the rounding of a perfect match.
    return (squares.clamp(min=0) + 1e-3).sqrt(), starts


def closeness(distances: Tensor, floors: Tensor) -> Tensor:
    """From 0 at the floor or beyond, to 1 at a perfect match."""
    return (1 - distances / floors).relu()


class Stretches(PrototypeVotes):
    floors: Tensor
    kin: Tensor  # each prototype's class
    strengths: Tensor
    tables = ("prototypes",)
    matches = True

    def __init__(self, classes: int) -> None:
        super().__init__(1, 1, classes)
        del self.classifier
        for name in ("prototypes", *Shapes._fields[1:], "floors", "kin", "strengths"):
            self.register_buffer(name, torch.zeros(0))
        self._groups: list[tuple[int, slice]] = []
        self.register_load_state_dict_pre_hook(_taking_their_sizes)  # type: ignore[no-untyped-call]

    @property
    def shapes(self) -> Shapes:
        return Shapes(self.prototypes, *(getattr(self, name) for name in Shapes._fields[1:]))

    def fill(self, shapes: Shapes, floors: Tensor, kin: Tensor, strengths: Tensor) -> None:
        self.prototypes = shapes.points
        for name in Shapes._fields[1:]:
            setattr(self, name, getattr(shapes, name))
        self.floors, self.kin, self.strengths = floors, kin, strengths
        self._groups = list(groups_of(shapes.dilations))

    def forward(self, samples: Tensor, present: Tensor) -> Evidence:
        shapes = self.shapes
        distances, starts = match(samples, present, shapes, self._groups)  # (batch, prototype)
        weights = closeness(distances, self.floors)
        votes = functional.one_hot(self.kin, len(self.bias)) * self.strengths[:, None]
        places = torch.stack(
            [starts, starts + shapes.lengths, shapes.channels.expand_as(starts)], 2
        )
        similarities = (1 - distances.square() / 2).clamp(min=-1)[
            ..., None
        ]  # by shape: Pearson's r
        gates = (weights > 0).float()[..., None]
        return Evidence(
            weights[..., None] * votes, weights, gates, gates, similarities, places=places
        )


def _taking_their_sizes(model: Stretches, weights: dict[str, Tensor], *_: object) -> None:
    shapes = Shapes(weights["prototypes"], *(weights[name] for name in Shapes._fields[1:]))
    model.fill(shapes, weights["floors"], weights["kin"], weights["strengths"])

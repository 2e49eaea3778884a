"""How far each prototype is from a series, at the place where it matches best."""

from collections.abc import Iterator
from enum import IntEnum
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from protoserve_training.models.whole_channel import comparable, measured

ANYWHERE = 1e9  # a tolerance
OUTLINE_POINTS = 32
_FAR = 1e6  # the squared distance of a place where a stretch cannot lie


class View(IntEnum):
    """What a prototype is compared with. The last three are traits of a whole channel."""

    SAMPLES = 0  # as they are. Only models of format 3 have these
    SMOOTHED = 1  # each point is the mean of the samples round it
    SLOPE = 2  # the same, of the changes from sample to sample
    LEVEL = 3
    SPREAD = 4
    FREQUENCY = 5


class Shapes(NamedTuple):
    """Prototypes, sorted by view and then by dilation. Each field has a row for each."""

    # (prototype, point): standardised, and normalised if it is matched by shape. Of a trait, the
    # first is its value.
    points: Tensor
    dilations: Tensor  # samples from one point to the next; of a trait, its spectrum's segment
    channels: Tensor
    by_shape: Tensor  # whether its own level and size are taken out
    starts: Tensor  # where it was cut
    tolerances: Tensor  # how many samples from there it may match
    views: Tensor
    outlines: Tensor  # (prototype, outline point): its own samples, as a reader sees them

    def take(self, rows: Tensor | slice) -> "Shapes":
        return Shapes._make(column[rows] for column in self)

    @property
    def are_traits(self) -> Tensor:
        return self.views >= View.LEVEL

    @property
    def lengths(self) -> Tensor:
        """Of stretches, in samples."""
        return (self.points.shape[1] - 1) * self.dilations + 1

    @property
    def outline_offsets(self) -> Tensor:
        steps = torch.arange(OUTLINE_POINTS, device=self.dilations.device)
        return (self.lengths[:, None] - 1) * steps // (OUTLINE_POINTS - 1)

    def order(self) -> Tensor:
        return (self.views * (int(self.dilations.max()) + 1) + self.dilations).argsort(stable=True)


class Group(NamedTuple):
    """Prototypes that are matched together. All traits are one group, under `View.LEVEL`."""

    view: View
    dilation: int
    rows: slice


def groups_of(shapes: Shapes) -> Iterator[Group]:
    first, views = 0, shapes.views.clamp(max=View.LEVEL).tolist()
    for (view, dilation), members in groupby(zip(views, shapes.dilations.tolist(), strict=True)):
        count = len(list(members))
        yield Group(View(view), dilation, slice(first, first + count))
        first += count


def normalised(points: Tensor, dim: int, view: View) -> Tensor:
    """A flat stretch's rounding is not scaled up to a shape. Slopes are smaller than samples."""
    centred = points - points.mean(dim=dim, keepdim=True)
    variance = centred.square().mean(dim=dim, keepdim=True)
    scaled: Tensor = centred * (variance + (1e-6 if view == View.SLOPE else 1e-3)).rsqrt()
    return scaled


def viewed(samples: Tensor, present: Tensor, view: View, dilation: int) -> tuple[Tensor, Tensor]:
    """(batch, channel, time): the values that a stretch's points lie on, and which are known."""
    if view == View.SLOPE:
        present = present * functional.pad(present[..., 1:], (0, 1))
        samples = (functional.pad(samples[..., 1:], (0, 1)) - samples) * present
    if view == View.SAMPLES or dilation == 1:
        return samples, present
    reach = dilation // 2
    sums, counts = (functional.avg_pool1d(x, 2 * reach + 1, 1, reach) for x in (samples, present))
    return sums / counts.clamp(min=1e-9), present


def _taps(values: Tensor, weights: Tensor, dilation: int) -> Tensor:
    """(batch, channel, time) to (batch, channel, sum, time), over the stretch from each time on.

    `weights` is (sum, point). In ONNX Runtime a convolution is much quicker than gathering.
    """
    padded = functional.pad(values, (0, (weights.shape[1] - 1) * dilation))
    sums = functional.conv1d(padded.flatten(0, 1)[:, None], weights[:, None], dilation=dilation)
    return sums.reshape(-1, values.shape[1], len(weights), values.shape[2])


def _weights(shapes: Shapes, channels: int, view: View) -> Tensor:
    """What turns the terms in `_best` into each stretch's squared distance, less its own norm."""
    count = shapes.points.shape[1]
    own = torch.cat([-2 * shapes.points / count, torch.ones_like(shapes.points[:, :1])], dim=1)
    by_shape = shapes.by_shape[:, None].float()
    as_it_is = [] if view == View.SLOPE else [own * (1 - by_shape)]
    terms = torch.cat([*as_it_is, own * by_shape, torch.full_like(by_shape, _FAR)], dim=1)
    on_channel = functional.one_hot(shapes.channels, channels).float()
    return (on_channel[..., None] * terms[:, None]).flatten(1)


def _best(samples: Tensor, present: Tensor, shapes: Shapes, group: Group) -> tuple[Tensor, Tensor]:
    """For a group's stretches, the least mean squared distance and its start."""
    count, (view, dilation, _) = shapes.points.shape[1], group
    values, known = viewed(samples, present, view, dilation)
    each_point = torch.eye(count, device=values.device)
    raw = _taps(values, each_point, dilation)  # (batch, channel, point, time)
    shaped = normalised(raw, 2, view)
    terms = []
    for one in [shaped] if view == View.SLOPE else [raw, shaped]:  # a slope goes by its shape
        terms += [one, one.square().mean(dim=2, keepdim=True)]
    lacking = (_taps(known, torch.ones_like(each_point[:1]), dilation) < count - 0.5).float()
    stacked = torch.cat([*terms, lacking], dim=2).flatten(1, 2)
    times = torch.arange(samples.shape[2], device=samples.device)
    too_far = (times - shapes.starts[:, None]).abs() > shapes.tolerances[:, None]
    constant = shapes.points.square().mean(dim=1, keepdim=True) + _FAR * too_far
    squares = (
        _weights(shapes, samples.shape[1], view) @ stacked + constant
    )  # (batch, stretch, time)
    starts = squares.argmin(dim=2)
    return squares.gather(2, starts[..., None])[..., 0], starts


def _apart_in_traits(measures: Tensor, shapes: Shapes) -> tuple[Tensor, Tensor]:
    """As `_best`. A trait starts where its series does."""
    own = shapes.channels * measures.shape[2] + shapes.views - View.LEVEL
    values, known = (one.flatten(1).float().index_select(1, own) for one in comparable(measures))
    squares = (values - shapes.points[:, 0]).square() + _FAR * (1 - known)
    return squares, torch.zeros_like(squares, dtype=torch.int64)


class Matches(NamedTuple):
    distances: Tensor  # (batch, prototype): root mean square
    starts: Tensor
    measures: Tensor | None  # (batch, channel, trait), if any prototype is a trait


def match(samples: Tensor, present: Tensor, shapes: Shapes, groups: list[Group]) -> Matches:
    found, measures, present = [], None, present.float()
    for group in groups:
        if group.view == View.LEVEL:
            measures = measured(samples, present, group.dilation)
            found.append(_apart_in_traits(measures, shapes.take(group.rows)))
        else:
            found.append(_best(samples, present, shapes.take(group.rows), group))
    squares, starts = (torch.cat(column, dim=1) for column in zip(*found, strict=True))
    # The root would magnify the rounding of a perfect match.
    return Matches((squares.clamp(min=0) + 1e-3).sqrt(), starts, measures)


def likeness(samples: Tensor, present: Tensor, shapes: Shapes, starts: Tensor) -> Tensor:
    """(batch, stretch): how alike each one and its match look, from -1 to 1.

    It is Pearson's r for a match by shape, and otherwise Lin's concordance, in which level and size
    count too. Both go by the stretches' own size, and by more samples than the match compared.
    """
    length = samples.shape[2]
    times = (starts[..., None] + shapes.outline_offsets).clamp(max=length - 1)
    places = (times + length * shapes.channels[:, None]).flatten(1)
    theirs, known = (
        one.flatten(1).gather(1, places).unflatten(1, (-1, OUTLINE_POINTS))
        for one in (samples, present.float())
    )

    counts: Tensor = known.sum(dim=2, keepdim=True).clamp(min=1)

    def mean(values: Tensor) -> Tensor:
        total: Tensor = (values * known).sum(dim=2, keepdim=True)
        return total / counts

    their_level, own_level = mean(theirs), mean(shapes.outlines)
    theirs, own = theirs - their_level, shapes.outlines - own_level
    tiny = 1e-6  # with it two level lines are alike, and their rounding is no shape
    their_variance, own_variance = mean(theirs.square()) + tiny, mean(own.square()) + tiny
    covariance = mean(theirs * own) + tiny
    pearson = covariance / (their_variance * own_variance).sqrt()
    lin = 2 * covariance / (their_variance + own_variance + (their_level - own_level).square())
    alike: Tensor = torch.where(shapes.by_shape, pearson[..., 0], lin[..., 0])
    return alike.clamp(-1, 1)

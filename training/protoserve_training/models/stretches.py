"""The stretch model: real stretches of training series vote for their classes where they match.

It is the dilated shapelet transform of Guillaume et al. (2022), with departures, each so that a
match is a reason. A stretch only ever votes for its own class. It gives nothing below a floor, so a
stretch that matches nowhere is no evidence. In place of features for where and how often it
matched, it may be tied to about the place where it was cut. And a prototype may be a trait of a
whole training channel, for classes that differ in no one place.
"""

import torch
from torch import Tensor
from torch.nn import functional

from protoserve_training.models.evidence import Evidence
from protoserve_training.models.matching import (
    OUTLINE_POINTS,
    Group,
    Shapes,
    View,
    groups_of,
    likeness,
    match,
)
from protoserve_training.models.voting import PrototypeVotes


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
        self._groups: list[Group] = []
        self.register_load_state_dict_pre_hook(_taking_their_sizes)  # type: ignore[no-untyped-call]

    @property
    def shapes(self) -> Shapes:
        return Shapes(self.prototypes, *(getattr(self, name) for name in Shapes._fields[1:]))

    def fill(self, shapes: Shapes, floors: Tensor, kin: Tensor, strengths: Tensor) -> None:
        self.prototypes = shapes.points
        for name in Shapes._fields[1:]:
            setattr(self, name, getattr(shapes, name))
        self.floors, self.kin, self.strengths = floors, kin, strengths
        self._groups = list(groups_of(shapes))

    def forward(self, samples: Tensor, present: Tensor) -> Evidence:
        shapes, are_traits = self.shapes, self.shapes.are_traits
        distances, starts, measures = match(samples, present, shapes, self._groups)
        weights = closeness(distances, self.floors)  # (batch, prototype)
        votes = functional.one_hot(self.kin, len(self.bias)) * self.strengths[:, None]

        times = torch.arange(1, samples.shape[2] + 1, device=samples.device)
        last = (present.long() * times).flatten(1).amax(dim=1, keepdim=True)
        ends = last.where(are_traits, starts + shapes.lengths)
        places = torch.stack([starts, ends, shapes.channels.expand_as(starts)], dim=2)
        traits = (shapes.views - View.SLOPE).clamp(min=0).expand_as(starts)

        fits = (-distances).exp().where(are_traits, (1 - distances.square() / 2).clamp(min=-1))
        have_outlines = ~are_traits & (shapes.views != View.SAMPLES)
        similarities = likeness(samples, present, shapes, starts).where(have_outlines, fits)
        typicality = (weights * fits.relu()).sum(dim=1) / weights.sum(dim=1).clamp(min=1e-9)
        gates = (weights > 0).float()[..., None]
        return Evidence(
            weights[..., None] * votes,
            weights,
            gates,
            gates,
            similarities[..., None],
            places=places,
            typicality=typicality,
            traits=None if measures is None else traits,
            measures=measures,
        )


def _taking_their_sizes(model: Stretches, weights: dict[str, Tensor], *_: object) -> None:
    count = len(weights["prototypes"])
    weights.setdefault("views", torch.full((count,), View.SAMPLES))
    weights.setdefault("outlines", torch.zeros(count, OUTLINE_POINTS))
    shapes = Shapes(weights["prototypes"], *(weights[name] for name in Shapes._fields[1:]))
    model.fill(shapes, weights["floors"], weights["kin"], weights["strengths"])

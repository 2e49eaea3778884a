"""Centring each beat, and cutting it out with its baseline at zero. Nothing here is learned."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from protoserve.ecg.network.shapes import CUT_AFTER, CUT_BEFORE, FURTHEST
from protoserve.kinds.beat import CENTRE, WINDOW

# In samples on each side:
_SEARCH = 16  # in which the QRS complex is sought
_FOCUS = 13  # over which its slopes are weighed
_BASELINE = 94  # over which the baseline is fitted
_PEAK = 7  # in which the R peak is sought
_TINY = 1e-25


class Cut(NamedTuple):
    waves: Tensor  # (beat, WINDOW)
    centres: Tensor  # (beat,): from the place that was given, to a fraction of a sample
    peaks: Tensor  # (beat,): the largest deflection, from the same place


def _levelling() -> Tensor:
    """Maps a long window to its middle, less a parabola that is fitted around each sample."""
    places = np.linspace(-1, 1, 2 * _BASELINE + 1)
    weights = np.cos(places * np.pi / 2)
    fitted = np.linalg.pinv(np.vander(places, 3, increasing=True) * weights[:, None])[0] * weights
    kernel = np.eye(len(places))[_BASELINE] - fitted
    spare = CUT_BEFORE + CUT_AFTER - len(kernel)
    columns = [np.pad(kernel, (first, spare - first)) for first in range(spare + 1)]
    return torch.tensor(np.column_stack(columns), dtype=torch.float32)


def centres_of(around: Tensor) -> Tensor:
    """The centre of slope energy. Unlike the tallest peak, it does not jump between R and S."""
    middle = around[:, CUT_BEFORE - _SEARCH : CUT_BEFORE + _SEARCH + 1]
    slopes = middle[:, 1:] - middle[:, :-1]
    energy = (slopes / slopes.abs().amax(dim=1, keepdim=True).clamp(min=_TINY)).square()
    places = torch.arange(-_SEARCH, _SEARCH, device=around.device) + 0.5
    shift = torch.zeros_like(energy[:, :1])
    for _ in range(2):
        weights = energy * (1 - ((places - shift) / _FOCUS).square()).relu()
        total = weights.sum(dim=1, keepdim=True).clamp(min=_TINY)
        shift = (weights * places).sum(dim=1, keepdim=True) / total
    return shift[:, 0].clamp(-FURTHEST, FURTHEST)


def _interpolated(level: Tensor, starts: Tensor) -> Tensor:
    """A window from each of `starts`, by cubic interpolation."""
    whole = starts.floor()[:, None]
    t = starts[:, None] - whole
    wide = level.gather(1, whole.long() + torch.arange(-1, WINDOW + 2, device=level.device))
    weights = -t * (1 - t) ** 2, 2 - t * t * (5 - 3 * t), t * (1 + t * (4 - 3 * t)), t * t * (t - 1)
    terms = [weight / 2 * wide[:, tap : tap + WINDOW] for tap, weight in enumerate(weights)]
    return terms[0] + terms[1] + terms[2] + terms[3]


def _peak_offsets(waves: Tensor) -> Tensor:
    heights = waves[:, CENTRE - _PEAK : CENTRE + _PEAK + 1].abs()
    top = heights[:, 1:-1].argmax(dim=1, keepdim=True) + 1
    left, middle, right = (heights.gather(1, top + side) for side in (-1, 0, 1))
    bend = (2 * middle - left - right).clamp(min=_TINY)
    return (top - _PEAK + ((right - left) / bend).clamp(-1, 1) / 2)[:, 0]


class Cutting(nn.Module):
    levelling: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("levelling", _levelling(), persistent=False)

    def forward(self, around: Tensor) -> Cut:
        """`around` is (beat, sample), with each beat's peak at `CUT_BEFORE`."""
        around = around - around[:, CUT_BEFORE, None]
        centres = centres_of(around)
        waves = _interpolated(around @ self.levelling, centres + CUT_BEFORE - _BASELINE - CENTRE)
        median = waves[:, 1::3].topk(WINDOW // 6 + 1).values[:, -1:]
        peaks = centres + _peak_offsets(waves - median)
        return Cut(waves - median, centres, peaks.clamp(-FURTHEST, FURTHEST))

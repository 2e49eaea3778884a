"""Passages of beats. Waves are relative to the usual beat, so gain and polarity drop out."""

import torch
from torch import Tensor, nn

from protoserve.kinds.passage import CENTRE, WAVE
from protoserve_training.ecg.passage_examples import load_passages
from protoserve_training.kinds import Feed, Kind
from protoserve_training.kinds.beat import compress, gain_of

_TIMING = 10  # features
_ATRIAL = CENTRE - 6  # samples before the QRS


def _before(values: Tensor, steps: int) -> Tensor:
    return torch.cat([torch.zeros_like(values[:, :steps]), values[:, :-steps]], dim=1)


def _timing(intervals: Tensor) -> Tensor:
    """(passage, beat, feature): each interval, against the mean and against the three before."""
    known = (intervals > 0).to(intervals.dtype)
    logs = 3 * intervals.clamp(0.15, 3.0).log() * known
    mean = logs.sum(dim=1, keepdim=True) / known.sum(dim=1, keepdim=True).clamp(min=1)
    steps = [(logs - _before(logs, lag)) * known * _before(known, lag) for lag in (1, 2, 3)]
    # Fine differences tell a steady heart from one that only looks steady.
    sizes = [(1 + 12 * step.abs()).log() / 2 for step in steps]
    columns = [logs + known, (logs - mean) * known, mean.expand_as(logs) + 1, 1 - known]
    return 2 * torch.stack([*columns, *steps, *sizes], dim=2).clamp(-4, 4)


def features(feed: Feed) -> Feed:
    """Each beat's timing, its wave, and its change from the usual one at half the rate."""
    gain = gain_of(feed["usual"], CENTRE)[:, None]
    waves = (feed["waves"] * gain).clamp(-6, 6)
    change = waves - (feed["usual"][:, None] * gain).clamp(-6, 6)
    sizes = [
        (0.1 + (part * part).mean(dim=2, keepdim=True).sqrt() / 0.05).log() / 2
        for part in (change[..., :_ATRIAL], change[..., _ATRIAL:])
    ]
    coarse = change.unflatten(2, (-1, 2)).mean(dim=3)
    elements = torch.cat([_timing(feed["intervals"]), *sizes, compress(waves), compress(coarse)], 2)
    return {"elements": elements, "segments": (feed["intervals"] >= 0).to(torch.int64)}


class BeatEmbedding(nn.Module):
    """The shape passes a narrow layer first, so that it cannot drown the timing."""

    def __init__(self, _: object, width: int, __: object) -> None:
        super().__init__()
        self.shape = nn.Sequential(nn.Linear(WAVE + WAVE // 2, 48), nn.ReLU(), nn.Dropout(0.1))
        self.whole = nn.Sequential(nn.Linear(48 + _TIMING + 2, width), nn.ReLU())

    def forward(self, elements: Tensor) -> Tensor:
        plain, waves = elements[..., : _TIMING + 2], elements[..., _TIMING + 2 :]
        vectors: Tensor = self.whole(torch.cat([plain, self.shape(waves)], dim=2))
        return vectors


KIND = Kind(load_passages, BeatEmbedding, lambda _: features)

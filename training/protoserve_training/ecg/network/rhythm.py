"""The rhythm at each beat, from four named parts. Arrays are (row, beat, feature)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from protoserve.kinds.beat import HISTORY
from protoserve.kinds.rhythm import KINDS, RhythmSpec
from protoserve_training.ecg.network.features import LOG_GAIN
from protoserve_training.ecg.network.layers import mlp
from protoserve_training.ecg.network.past import Past
from protoserve_training.models.named_parts import NamedParts

_SPANS = 1, 3, 8, HISTORY  # beats over which each part is pooled
_WIDTH = RhythmSpec.features // len(_SPANS)
_TOLD, _LASTING = 8, 4  # beats that the figures are of, and over which a rhythm must hold
_OF_AF = 2  # the first of KINDS; the rest are of block


class RhythmInputs(NamedTuple):
    timing: Tensor
    atria: Tensor
    complexes: Tensor
    intervals_s: Tensor
    noise: Tensor
    measured: Tensor  # the QRS in milliseconds, and the probability of a P wave
    blocked: Tensor  # the probability of a blocked P wave before the beat


class Rhythm(NamedTuple):
    logits: Tensor
    lasting: Tensor  # their mean over the last few beats
    kinds: Tensor  # logits: which of KINDS it is, if it is AF or block
    traits: Tensor  # (part + 1, feature)
    figures: Tensor


class RhythmStage(nn.Module):
    def __init__(self, head: NamedParts, timing: int, atria: int, complexes: int) -> None:
        super().__init__()
        widths = timing, atria, complexes
        self.parts = nn.ModuleList(mlp(width, 48, _WIDTH) for width in widths)
        self.kinds = mlp(2 * RhythmSpec.features, 32, len(KINDS))
        self.head = head

    def forward(self, past: Past, beats: RhythmInputs) -> Rhythm:
        encoded = [part(seen) for part, seen in zip(self.parts, beats, strict=False)]
        rate = LOG_GAIN * beats.intervals_s[..., -2:].log() + 0.6
        single = [functional.pad(one, (0, _WIDTH - one.shape[2])) for one in (rate, beats.noise)]
        every = past.extended(torch.cat([*encoded, *single], dim=2))
        pooled = [past.mean(every, span).unflatten(2, (-1, _WIDTH)) for span in _SPANS]
        traits = torch.cat(pooled, dim=3)
        logits = self.head.logits_of(traits)
        kinds = self.kinds(traits[:, :, :2].flatten(2))
        lasting = past.mean(past.extended(logits.detach()), _LASTING)
        return Rhythm(logits, lasting, kinds, traits, _figures(past, beats, kinds.detach()))


def _figures(past: Past, beats: RhythmInputs, kinds: Tensor) -> Tensor:
    """In the order of `rhythm.TRAITS`."""
    latest_s = beats.intervals_s[..., -_TOLD - 2 : -1]
    changes = (latest_s[..., 1:] / latest_s[..., :-1] - 1).abs()
    typical_change = changes.topk(_TOLD // 2).values[..., -1:]
    lately = past.mean(past.extended(beats.measured), _TOLD)
    columns = [
        *(typical_change, lately[..., 1:], beats.blocked),
        *(kinds[..., :_OF_AF].softmax(dim=2), kinds[..., _OF_AF:].softmax(dim=2)),
        *(beats.measured[..., :1], 60 / latest_s[..., -_LASTING:].mean(dim=2, keepdim=True)),
    ]
    return torch.cat(columns, dim=2)

"""The traits by which a reader tells ventricular fibrillation, over the last four seconds."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from protoserve.ecg.signal.frames import FRAME
from protoserve.kinds.beat import FS
from protoserve.kinds.vf import VfSpec
from protoserve_training.ecg.network.layers import taps, trailing_mean

_SPANS = 4, 16  # frames over which each trait is taken
_BANDS = VfSpec.features // len(_SPANS)
_LOWEST_HZ = 2  # the bands lie 1 Hz apart
_SPECTRUM_FRAMES = 3
_AT_REST = 0.03, 0.1, 0.3  # slopes, of the signal's size
_STEEPEST = 3
_SIZES = 3  # features of the signal's size


def _pooled(values: Tensor) -> list[Tensor]:
    return [trailing_mean(values, span) for span in _SPANS]


def _shares(powers: Tensor) -> Tensor:
    return powers / (powers.sum(dim=2, keepdim=True) + 1e-6)


class VfTraits(nn.Module):
    hertz: Tensor
    sinusoids: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.waves = nn.Linear(width, _BANDS)
        self.quality = nn.Linear(width, _BANDS - _SIZES)
        length = _SPECTRUM_FRAMES * FRAME
        hertz = _LOWEST_HZ + torch.arange(_BANDS).float()
        angles = 2 * math.pi * torch.arange(length)[:, None] / FS * hertz
        both = torch.cat([angles.cos(), angles.sin()], dim=1) * torch.hann_window(length)[:, None]
        self.register_buffer("hertz", hertz, persistent=False)
        self.register_buffer("sinusoids", both, persistent=False)

    def forward(self, frames: Tensor, slopes: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
        """Traits and figures. Size and quality only weigh the parts, and are no reason for VF."""
        slopes = slopes.clamp(-_STEEPEST, _STEEPEST)  # (row, frame, sample)
        spectrum = (taps(slopes, _SPECTRUM_FRAMES) @ self.sinusoids).float().square()
        powers = _pooled(spectrum[..., :_BANDS] + spectrum[..., _BANDS:])
        resting = [(1 - slopes.abs() / level).relu().mean(dim=2) for level in _AT_REST]
        at_rest = _pooled(torch.stack(resting, dim=2))
        parts = [
            _pooled(self.waves(frames).float().relu()),
            [(_BANDS * _shares(power) + 0.1).log() for power in powers],
            [4 * share - 1 for share in at_rest],
            _pooled(torch.cat([sizes, self.quality(frames).float().relu()], dim=2)),
        ]
        rows = [torch.cat(part, dim=2) for part in parts]
        padded = [functional.pad(row, (0, VfSpec.features - row.shape[2])) for row in rows]
        strongest = _shares(_shares(powers[-1] / self.hertz.square()).square())
        per_minute = 60 * (strongest * self.hertz).sum(dim=2)
        return torch.stack(padded, dim=2), torch.stack([per_minute, at_rest[-1][..., -1]], dim=2)

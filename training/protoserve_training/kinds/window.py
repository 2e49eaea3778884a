"""Windows of raw signal. Each is scaled by its own size, so units and gain drop out."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from protoserve.kinds.beat import FS
from protoserve.kinds.window import ELEMENTS, STRETCH
from protoserve_training.ecg.window_examples import load_windows
from protoserve_training.kinds import Feed, Kind

_PATCH = 4  # samples
_HZ = torch.arange(20) * 0.4 + 1.2
_AROUND = 5  # elements over which each one's spectra are taken


def _fourier() -> Tensor:
    """(patch, 2 * frequency): tapered cosines and sines, blind to a constant."""
    count = _AROUND * STRETCH // _PATCH
    angles = 2 * torch.pi * _HZ * torch.arange(count)[:, None] * _PATCH / FS
    taper = torch.hann_window(count, periodic=False)[:, None]
    waves = torch.cat([angles.cos(), angles.sin()], dim=1) * taper
    return (waves - waves.sum(dim=0) / taper.sum() * taper) / taper.sum()


_FOURIER = _fourier()


def _spectra(values: Tensor) -> Tensor:
    """How strongly the signal around each element repeats itself, at each rate."""
    patches = values.unflatten(2, (-1, _PATCH)).mean(dim=3)
    padded = functional.pad(patches, (0, 0, _AROUND // 2, _AROUND // 2))
    parts = _neighbours(padded, _AROUND, 1) @ _FOURIER.to(values.device)
    cosines, sines = (parts * parts).chunk(2, dim=2)
    return (1 + 400 * (cosines + sines)).log() / 2


def _scaled(values: Tensor) -> Tensor:
    """(window, element, sample), over the window's typical size, with tall peaks tamed."""
    tallest = values.abs().amax(dim=(1, 2), keepdim=True)
    values = values / tallest.clamp(min=1e-20)  # export would drop so small a sum
    values = values / (values.abs().mean(dim=(1, 2), keepdim=True) + 1e-3)
    return values / (1.5 + 0.2 * values.abs())


def features(feed: Feed) -> Feed:
    """Each element's wave, less its own straight baseline, its slopes, and two spectra."""
    stretches = feed["samples"].unflatten(1, (ELEMENTS, STRETCH))
    stretches = stretches - stretches.mean(dim=2, keepdim=True)
    ramp = torch.linspace(-1, 1, STRETCH, device=stretches.device)
    waves = stretches - (stretches * ramp).sum(dim=2, keepdim=True) / ramp.square().sum() * ramp
    slopes = waves[..., 1:] - waves[..., :-1]
    slopes = torch.cat([slopes[..., :1], slopes], dim=2)
    waves, slopes = _scaled(waves), _scaled(slopes)
    patches = torch.cat([one.unflatten(2, (-1, _PATCH)) for one in (waves, slopes)], dim=3)
    steepness = slopes.abs() - slopes.abs().mean(dim=(1, 2), keepdim=True)
    elements = torch.cat([patches.flatten(2), _spectra(slopes), _spectra(steepness)], dim=2)
    return {"elements": elements, "segments": torch.ones_like(elements[..., 0], dtype=torch.int64)}


def _neighbours(steps: Tensor, count: int, stride: int) -> Tensor:
    """(..., step, feature) to what a convolution would read at each of its steps."""
    last = steps.shape[-2] - count + 1
    return torch.cat([steps[..., i : last + i : stride, :] for i in range(count)], dim=-1)


class WindowEmbedding(nn.Module):
    """Three strided convolutions within each element, written as products, which run faster."""

    def __init__(self, _: object, width: int, __: object) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            [nn.Linear(4 * _PATCH, 24), nn.Linear(72, 32), nn.Linear(96, 40)]
        )
        self.whole = nn.Sequential(
            nn.Linear(80 + 2 * len(_HZ), 64), nn.ReLU(), nn.Linear(64, width)
        )

    def forward(self, elements: Tensor) -> Tensor:
        steps = elements[..., : 2 * STRETCH].unflatten(2, (-1, 2 * _PATCH))
        for layer, (count, stride) in zip(self.layers, ((2, 1), (3, 2), (3, 2)), strict=True):
            steps = layer(_neighbours(steps, count, stride)).relu()
        pooled = [steps.mean(dim=2), steps.amax(dim=2), elements[..., 2 * STRETCH :]]
        vectors: Tensor = self.whole(torch.cat(pooled, dim=2))
        return vectors


KIND = Kind(load_windows, WindowEmbedding, lambda _: features)

"""A channel's level, spread and frequency: what tells classes apart that differ in no one place."""

import math

import torch
from torch import Tensor
from torch.nn import functional

LONGEST_SEGMENT = 512  # samples, of those whose spectra are averaged
_LEAST_SPREAD = 1e-3  # of the channel's standard deviation in training
_FEWEST_CYCLES = 2  # in a segment. A slower wave cannot be told from a drift
_LEAST_PEAK = 5  # times the mean power. White noise seldom has so high a one


def _power(centred: Tensor, segment: int) -> Tensor:
    """Welch's spectrum, (batch, channel, bin). Bin k, from 1, has k / 2 cycles in a segment."""
    times = torch.arange(segment, device=centred.device)
    phases = math.pi * ((times[:, None] + 1) * times % (2 * segment)) / segment  # (bin, time)
    hann = (math.pi * (times + 0.5) / segment).sin().square()
    waves = torch.cat([phases.cos(), phases.sin()]) * hann
    # Every segment that touches the series is counted, so more padding changes nothing.
    padded = functional.pad(centred.flatten(0, 1)[:, None], (segment // 2, segment))
    amplitudes = functional.conv1d(padded, waves[:, None], stride=max(segment // 2, 1))
    power = amplitudes.square().sum(dim=2).reshape(-1, centred.shape[1], 2, segment)
    return power.sum(dim=2)


def measured(samples: Tensor, present: Tensor, segment: int) -> Tensor:
    """(batch, channel, 3): the mean, the standard deviation and the cycles a sample.

    The frequency is 0 where none stands out. A channel with no sample has a spread below 0.
    """
    counts = present.sum(dim=2)
    level = (samples * present).sum(dim=2) / counts.clamp(min=1)
    centred = (samples - level[..., None]) * present
    spread = (centred.square().sum(dim=2) / counts.clamp(min=1)).sqrt()
    power = _power(centred, segment)
    cycles = (power.argmax(dim=2) + 1) / 2
    stands_out = power.amax(dim=2) > _LEAST_PEAK * power.mean(dim=2)
    repeats = stands_out & (cycles >= _FEWEST_CYCLES) & (spread > _LEAST_SPREAD)
    return torch.stack([level, spread.where(counts > 0, -1), repeats * cycles / segment], dim=2)


def comparable(measures: Tensor) -> tuple[Tensor, Tensor]:
    """On scales on which a difference means the same everywhere, and whether each is known."""
    level, spread, frequency = measures.unbind(dim=-1)
    logs = [(spread.relu() + _LEAST_SPREAD).log(), frequency.clamp(min=1e-9).log()]
    known = [spread >= 0, spread >= 0, frequency > 0]
    return torch.stack([level, *logs], dim=-1), torch.stack(known, dim=-1)

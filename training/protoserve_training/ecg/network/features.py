"""What is measured of a beat's wave and its intervals. The last axis is the one that is named."""

import torch
from torch import Tensor

from protoserve.kinds.beat import CENTRE
from protoserve_training.ecg.network.layers import signed_log

TALLEST = 6  # usual beats
TIMING_FEATURES, EARLIER_FEATURES = 15, 13
LOG_GAIN = 3  # an early beat then moves a feature by about 1
_FINE_GAIN = 10  # on top of that, for the small changes that tell fibrillation
_LARGE_CHANGE = 0.45  # between two intervals: ectopy, which should not count as jitter
_TYPICAL_JITTER = 0.12
_FARTHEST = 4


def compress(values: Tensor) -> Tensor:
    """Give the P wave, a tenth of the QRS in height, room in the feature's range."""
    return values / (0.15 + 0.35 * values.abs())


def gain_of(waves: Tensor) -> Tensor:
    """What gives each a QRS of height 1 that points upwards."""
    qrs = waves[..., CENTRE - 12 : CENTRE + 13]
    high, low = qrs.amax(dim=-1, keepdim=True), qrs.amin(dim=-1, keepdim=True)
    height = (high - low).clamp(min=1e-20)
    return 1 / torch.where(high >= -low, height, -height)


def scaled(waves: Tensor, gain: Tensor) -> Tensor:
    return (waves * gain).clamp(-TALLEST, TALLEST)


def _mean(values: Tensor) -> Tensor:
    return values.mean(dim=-1, keepdim=True)


def _jitter(past: Tensor, lag: int, count: int) -> Tensor:
    changes = (past[..., lag:] - past[..., :-lag])[..., -count:]
    return _mean(changes.abs().clamp(max=_LARGE_CHANGE)) + _TYPICAL_JITTER / 4


def timing_features(intervals_s: Tensor) -> Tensor:
    """How early a beat is, and what follows it. The last two intervals lie before and after it."""
    logs = LOG_GAIN * intervals_s.log()
    past, before, after = logs[..., :-2], logs[..., -2:-1], logs[..., -1:]
    median = past[..., -7:].topk(4).values[..., -1:]
    both = LOG_GAIN * _mean(intervals_s[..., -2:]).log()
    steps = torch.cat([before - past[..., -4:], after - before], dim=-1)
    columns = [
        *(before - _mean(past), before - _mean(past[..., -6:]), before - median),
        *(after - _mean(past), both - median, steps),
        signed_log(_FINE_GAIN * steps[..., -3:]) / 2,
        signed_log((before - median) / _jitter(past, 1, 12)),
        before / 2 + 0.3,
    ]
    return torch.cat(columns, dim=-1).clamp(-_FARTHEST, _FARTHEST)


def earlier_features(intervals_s: Tensor) -> Tensor:
    """The rhythm before a beat. Bigeminy repeats after two intervals; fibrillation never does."""
    past = LOG_GAIN * intervals_s[..., :-2].log()
    mean, latest = _mean(past), past[..., -8:]
    columns = [
        past[..., -6:] - mean,
        *((_jitter(past, lag, 24) / _TYPICAL_JITTER).log() for lag in (1, 2, 3)),
        latest.amax(dim=-1, keepdim=True) - mean,
        latest.amin(dim=-1, keepdim=True) - mean,
        _mean(past[..., :12]) - mean,
        mean / 2 + 0.3,
    ]
    return torch.cat(columns, dim=-1).clamp(-_FARTHEST, _FARTHEST)

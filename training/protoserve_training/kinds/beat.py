"""Cut beats. Their features are relative to the usual beat, so gain and polarity drop out."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from protoserve.kinds import Elements
from protoserve.kinds.beat import CENTRE, ELEMENTS, STRETCH, STRETCHES, BeatSpec, CutBeats
from protoserve_training.ecg.beat_examples import load_ecg
from protoserve_training.kinds import Feed, Kind
from protoserve_training.models.embedding import StretchEmbedding

FEATURES = 2 * STRETCH + 2
_TALLEST = 6  # usual beats


def compress(values: Tensor) -> Tensor:
    """Give the P wave, a tenth of the QRS in height, room in the feature's range."""
    return values / (0.15 + 0.35 * values.abs())


def gain_of(usual: Tensor, centre: int) -> Tensor:
    """(beat, 1): what gives the usual beat a height of 1, and makes it point upwards."""
    qrs = usual[:, centre - 12 : centre + 13]
    high, low = qrs.amax(dim=1, keepdim=True), qrs.amin(dim=1, keepdim=True)
    height = (high - low).clamp(min=1e-20)
    return 1 / torch.where(high >= -low, height, -height)


def _stretches(wave: Tensor, usual: Tensor, spread: Tensor) -> Tensor:
    """(beat, stretch, feature): the wave, its change from the usual, and how unusual that is."""
    gain = gain_of(usual, CENTRE)
    wave = (wave * gain).clamp(-_TALLEST, _TALLEST)
    change = wave - (usual * gain).clamp(-_TALLEST, _TALLEST)
    spread = (spread * gain.abs()).clamp(max=_TALLEST) + 0.004
    distance = (change * change).reshape(-1, STRETCHES, STRETCH).mean(dim=2).sqrt()
    columns = [compress(wave), compress(change)]
    columns += [(1 + distance / spread).log(), (spread / 0.02).log() / 2]
    return torch.cat([column.unflatten(1, (STRETCHES, -1)) for column in columns], dim=2)


def _smallest(values: Tensor, count: int) -> Tensor:
    return values.topk(count, largest=False).values


def _arcsinh(values: Tensor) -> Tensor:
    """ONNX Runtime has no CUDA kernel for it."""
    return values.sign() * (values.abs() + (values * values + 1).sqrt()).log()


def _onset(logs: Tensor) -> Tensor:
    """The largest sudden rise in rate that has lasted: a run starts so, and exercise does not."""
    since = logs  # becomes the longest interval from each to the last
    for shift in (1, 2, 4, 8, 16):
        since = torch.cat([since[:, :-shift].maximum(since[:, shift:]), since[:, -shift:]], dim=1)
    return (logs[:, :-2].minimum(logs[:, 1:-1]) - since[:, 2:]).amax(dim=1, keepdim=True)


def _rhythm(intervals: Tensor, usual_s: Tensor, rhythms: Tensor | None) -> Tensor:
    """(beat, 2, feature): the beat's own timing, and the rhythm before it."""
    logs = 3 * intervals.log()  # 3: an early beat then moves a feature by about 1
    means = 3 * usual_s.log()
    recent, long = means[:, :1], means[:, 1:]
    past, before, after = logs[:, :-2], logs[:, -2:-1], logs[:, -1:]
    latest = _smallest(past[:, -7:], 7)
    median = latest[:, 3:4]
    # Bigeminy and trigeminy repeat after two or three beats; fibrillation never does.
    lagged = torch.stack([past[:, 3 - lag : -lag] for lag in (1, 2, 3)], dim=1)
    steps = _smallest((past[:, None, 3:] - lagged).abs(), 22)  # (beat, lag, rank)
    unrest = (steps[..., 7::7].flatten(1) / 0.1 + 0.2).log() / 2
    jitter = steps[:, :2, 11].amin(dim=1, keepdim=True) + 0.05
    timing = [before - means, after - means, after - before, before - past[:, -1:]]
    timing += [before - latest[:, 3:6:2], _arcsinh((before - median) / jitter) / 2]
    timing += [before / 2 + 0.3]
    earlier = [past[:, -3:].flip(1) - recent, latest[:, ::3] - recent]
    earlier += [recent - long, recent / 2 + 0.3, unrest]
    if rhythms is not None:
        onset = 2 * _onset(logs[:, :-1])
        timing += [onset]
        earlier += [3 * rhythms, onset, past[:, :12].mean(dim=1, keepdim=True) - median]
    rows = [torch.cat(row, dim=1) for row in (timing, earlier)]
    padded = [functional.pad(row, (0, FEATURES - row.shape[1])) for row in rows]
    return torch.stack(padded, dim=1).clamp(-4, 4)


def features(spec: BeatSpec, feed: Feed) -> Feed:
    rhythms = feed["rhythms"] if spec.hears_rhythms else None
    rhythm = _rhythm(feed["intervals"], feed["usual_s"], rhythms)
    stretches = _stretches(feed["wave"], feed["usual"], feed["spread"])
    return {"elements": torch.cat([stretches, rhythm], dim=1)}


def _embedding(_: object, width: int, __: object) -> nn.Module:
    return StretchEmbedding(ELEMENTS, FEATURES, width)


def _average(members: Elements) -> Any:
    assert isinstance(members, CutBeats)
    scale = members.scale()
    columns = {
        "wave": members.wave / scale,
        "usual": members.usual / scale,
        "spread": members.spread / np.abs(scale),
        "intervals": members.intervals,
        "usual_s": members.usual_s,
        "rhythms": members.rhythms,
    }
    means = {name: values[:, 0].mean(axis=0, dtype=float) for name, values in columns.items()}
    return {name: mean.round(3).tolist() for name, mean in means.items()}


KIND = Kind(load_ecg, _embedding, lambda spec: partial(features, spec), _average)

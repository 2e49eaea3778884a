"""Beats as five named parts. Features are relative to the usual beat, so gain drops out."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from protoserve.kinds import Elements
from protoserve.kinds.beat import STRETCH
from protoserve.kinds.beat_parts import CONTEXT, EDGES, BeatParts, BeatPartsSpec
from protoserve_training.ecg.beat_examples import load_beats
from protoserve_training.ecg.network import features as measured
from protoserve_training.kinds import Feed, Kind, beat

_PIECE = 5  # samples, over which a change is set against the spread
_TYPICAL_SPREAD, _LEAST_SPREAD = 0.02, 0.004  # of the usual beat's height


def _regions(wave: Tensor, usual: Tensor, spread: Tensor) -> list[list[Tensor]]:
    """For each region: the wave, its change from the usual, and how unusual that is."""
    gain = measured.gain_of(usual).detach()
    wave = measured.scaled(wave, gain)
    change = wave - measured.scaled(usual, gain)
    spread = measured.scaled(spread, gain.abs()) + _LEAST_SPREAD
    spread = spread[..., None].expand(-1, -1, STRETCH // _PIECE).flatten(1)
    distance = change.abs().unflatten(1, (-1, _PIECE)).mean(dim=2)
    by_sample = measured.compress(wave), measured.compress(change)
    by_piece = (1 + distance / spread).log(), (spread / _TYPICAL_SPREAD).log() / 2
    return [
        [one[:, start:end] for one in by_sample]
        + [one[:, start // _PIECE : end // _PIECE] for one in by_piece]
        for start, end in pairwise(EDGES)
    ]


def features(feed: Feed) -> Feed:
    before_qrs, qrs, st_t = _regions(feed["wave"], feed["usual"], feed["spread"])
    atria, kin, neighbours, weighing = feed["context"].split(CONTEXT, dim=1)
    intervals_s = feed["intervals"]
    against_sinus = measured.LOG_GAIN * (intervals_s[:, -3:] / feed["usual_s"][:, 1:]).log()
    against_sinus = against_sinus.clamp(-4, 4)
    earlier = measured.earlier_features(intervals_s)
    parts = [
        [*before_qrs, atria],
        [*qrs, kin],
        st_t,
        [measured.timing_features(intervals_s), against_sinus[:, 1:]],
        [earlier, against_sinus[:, :1], 3 * feed["rhythms"], neighbours],
        [weighing],
    ]
    rows = [torch.cat(part, dim=1) for part in parts]
    padded = [functional.pad(row, (0, BeatPartsSpec.features - row.shape[1])) for row in rows]
    return {"elements": torch.stack(padded, dim=1)}


def _average(members: Elements) -> Any:
    assert isinstance(members, BeatParts)
    own = {"context": members.context, "figures": members.figures}
    means = {name: one[:, 0].mean(axis=0, dtype=float).round(3) for name, one in own.items()}
    return beat.KIND.average(members) | {name: one.tolist() for name, one in means.items()}


KIND = Kind(load_beats, features=lambda _: features, average=_average)

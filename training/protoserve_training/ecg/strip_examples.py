"""Strips with their traits, from which the two heads of rhythm get their prototypes."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from protoserve.ecg.network.shapes import PRIMING_BEATS
from protoserve.ecg.signal.frames import FRAME
from protoserve.kinds import rhythm, vf
from protoserve.kinds._strips import MOST_P_WAVES, SAMPLES, Strips
from protoserve.kinds.beat import FS
from protoserve_training.data.examples import Examples
from protoserve_training.ecg.data.augmenting import Strip
from protoserve_training.ecg.data.batches import Labelled, batch_of, verdict_of
from protoserve_training.ecg.data.segments import UNKNOWN, Segment
from protoserve_training.ecg.data.sources import SIMULATED, Sources
from protoserve_training.ecg.losses import beats_in
from protoserve_training.ecg.network.whole import EcgNetwork
from protoserve_training.loop import tensors

_AT_ONCE = 16
_MOMENTS = 3  # of each segment


def _only_class(allowed: int) -> int:
    return UNKNOWN if allowed & (allowed - 1) else int(allowed).bit_length() - 1


def _example(
    kind: type[Strips], segment: Segment, end: int, label: int, own: Sequence[Tensor]
) -> Examples:
    """`own` are its traits and its figures."""
    traits, figures = (one[None].cpu().numpy() for one in own)
    samples = segment.signal[:, end - SAMPLES : end]
    place, no_p_waves = np.array([[0.0, 1.0]]), np.zeros((1, MOST_P_WAVES), np.int64)
    strip = kind(traits, figures, samples - np.median(samples), place, no_p_waves, np.array([""]))
    name = np.array([segment.name or SIMULATED])
    return Examples(strip, np.array([label]), name, name)


def _rhythm_at(segment: Segment, place: int) -> int:
    """Simulated segments show only block, which is the one rhythm without real examples."""
    label = _only_class(segment.tracks["rhythm"][place // FRAME])
    label = verdict_of(segment) if label == UNKNOWN else label
    return label if segment.name or label == rhythm.BLOCK else UNKNOWN


@torch.no_grad()
def _examples(
    network: EcgNetwork, segments: list[Segment], rng: np.random.Generator
) -> Iterator[Examples]:
    arrays = batch_of([Strip.of(one, remembers=False) for one in segments], rng)
    batch = Labelled(**tensors(arrays, network.beat_head.bias.device))
    seen = network.trunk(batch.samples, batch.memory)
    beats = beats_in(network, seen, batch, false=torch.zeros_like(batch.numbers, dtype=torch.bool))
    found = network.context(beats.inputs).rhythm
    for row, segment in enumerate(segments):
        ends = beats.centres[row].long().cpu().numpy() + FS
        fitting = np.flatnonzero((ends > SAMPLES) & (ends < segment.length))
        for beat in rng.permutation(fitting)[:_MOMENTS].tolist():
            if (label := _rhythm_at(segment, ends[beat] - FS)) != UNKNOWN:
                own = [one[row, PRIMING_BEATS + beat] for one in (found.traits, found.figures)]
                yield _example(rhythm.RhythmStrips, segment, ends[beat], label, own)
        for frame in rng.integers(SAMPLES // FRAME, len(segment.tracks), _MOMENTS).tolist():
            if segment.name and (label := _only_class(segment.tracks["waves"][frame])) != UNKNOWN:
                own = [one[row, frame] for one in (seen.vf_traits, seen.vf_figures)]
                yield _example(vf.VfStrips, segment, (frame + 1) * FRAME, label, own)


def strips_of(network: EcgNetwork, sources: Sources, count: int) -> dict[type, Examples]:
    """Of so many segments that are not augmented, by their kind of strip."""
    rng = np.random.default_rng(0)
    every: list[Examples] = []
    for _ in range(-(-count // _AT_ONCE)):
        every += _examples(network, [sources.draw(1, rng) for _ in range(_AT_ONCE)], rng)
    kinds = rhythm.RhythmStrips, vf.VfStrips
    return {
        kind: Examples.join([one for one in every if type(one.elements) is kind]) for kind in kinds
    }

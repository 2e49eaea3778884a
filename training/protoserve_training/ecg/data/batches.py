"""Strips as the arrays of a batch. A row is one lead, and `partner` names the other's row."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from protoserve._core.arrays import Array
from protoserve.ecg.network.shapes import CELL
from protoserve.kinds import rhythm
from protoserve.kinds.beat import FS
from protoserve_training.ecg.data import segments as label
from protoserve_training.ecg.data.augmenting import Augmenter, Strip
from protoserve_training.ecg.data.noises import Noises, Rng
from protoserve_training.ecg.data.segments import Segment, new_beats
from protoserve_training.ecg.data.sources import Sources
from protoserve_training.loop import Batch

MOST_BEATS = 160  # of a strip, with the false beat that leads them
_PAIRED = 0.3  # of the strips, that may keep two leads
_REMEMBERING = 0.6  # of the strips, that go on from earlier beats
_MISSED = 0.003  # of the beats, that the stage of beats is not given
_QRS_REACH, _P_REACH = 3.0, 3.6  # samples from a peak, at which its target has fallen to 0.6
_SINUS_BPM, _FREQUENT = (55, 95), 3  # a verdict's limits, and the early beats that make it other


class Labelled(NamedTuple):
    """A batch as tensors. The first axis is the row."""

    samples: Tensor
    memory: Tensor  # (2,): of the QRS's size
    partner: Tensor
    qrs: Tensor  # (sample,): its target
    p_peaks: Tensor  # (cell,)
    blocked: Tensor  # (cell,)
    numbers: Tensor  # (sample,): the number of the beat that is there, or -1
    # By a beat's number. Its bounds count from the strip's start.
    classes: Tensor
    p_wave: Tensor
    bounds: Tensor
    # By frame, as a segment's tracks and a strip have them.
    beats_known: Tensor
    p_known: Tensor
    rhythm: Tensor
    kind: Tensor
    waves: Tensor
    noise: Tensor
    fast: Tensor
    shown: Tensor
    # Of the whole strip.
    holds: Tensor
    verdict: Tensor


def _heat(places: Array, count: int, step: int, reach: float) -> Array:
    """A target with a bump at each place, and an entry for every `step` samples."""
    heat = np.zeros(count, np.float32)
    near = (places[:, None] / step).astype(int) + np.arange(-8 // step, 8 // step + 1)
    apart = near * step + (step - 1) / 2 - places[:, None]
    heat.put(near, np.exp(-0.5 * (apart / reach) ** 2), mode="clip")
    return heat


def verdict_of(segment: Segment) -> int:
    """Where every beat has its own label, those give one."""
    beats, classes = segment.beats, segment.beats["classes"]
    is_exact = len(beats) > 8 and not (classes & (classes - 1)).any()
    if segment.verdict >= 0 or not is_exact or (segment.tracks["rhythm"] != label.PLAIN).any():
        return segment.verdict
    odd = np.count_nonzero((classes != label.N) | (beats["p_wave"] == 0))
    bpm = 60 * FS / np.quantile(np.diff(beats["place"]), [1, 0.5])
    if not odd and bpm[0] > 0.8 * _SINUS_BPM[0] and _SINUS_BPM[0] < bpm[1] < _SINUS_BPM[1]:
        return rhythm.SINUS
    return rhythm.OTHER if odd >= _FREQUENT else label.UNKNOWN


def _rows(strip: Strip, first: int, rng: Rng) -> Iterator[dict[str, Array]]:
    segment, leads = strip.segment, len(strip.segment.signal)
    tracks, length, p_waves = segment.tracks, segment.length, segment.p_waves
    given = segment.beats[rng.random(len(segment.beats)) > _MISSED][: MOST_BEATS - 1]
    table = new_beats(np.zeros(MOST_BEATS), label.Q)
    table[1 : 1 + len(given)] = given
    numbers = np.full(length, label.UNKNOWN)
    guesses = given["place"] + rng.normal(0.5, 1, len(given))
    numbers.put(guesses.astype(int), 1 + np.arange(len(given)), mode="clip")
    shared = {
        "qrs": _heat(segment.beats["place"], length, 1, _QRS_REACH),
        "p_peaks": _heat(p_waves["place"], length // CELL, CELL, _P_REACH),
        "blocked": _heat(p_waves["place"][p_waves["blocked"]], length // CELL, CELL, _P_REACH),
        "numbers": numbers,
        **{name: table[name] for name in ("classes", "p_wave")},
        "bounds": table["bounds"] + table["place"][:, None].astype(np.float32),
        **{name: tracks[name] for name in tracks.dtype.names or ()},
        "holds": np.array(segment.holds),
        "verdict": np.array(verdict_of(segment)),
    }
    for lead in range(leads):
        memory = np.array([rng.normal(0, 0.2), 1], np.float32) * strip.remembers
        own = {"samples": segment.signal[lead], "noise": strip.noise[lead], "memory": memory}
        yield (
            shared
            | own
            | {"shown": strip.shown[lead], "partner": np.array(first + leads - 1 - lead)}
        )


def batch_of(strips: Sequence[Strip], rng: Rng) -> Batch:
    rows: list[dict[str, Array]] = []
    for strip in strips:
        rows += _rows(strip, len(rows), rng)
    batch = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
    return {name: one.astype(int) if one.dtype.kind == "i" else one for name, one in batch.items()}


def random_batch(sources: Sources, noises: Noises, size: int, rng: Rng) -> Batch:
    strips = []
    while size:
        segment = sources.draw(1 + (rng.random() < _PAIRED and size > 1), rng)
        remembers = rng.random() < _REMEMBERING and segment.verdict != rhythm.NOISE
        strips.append(Strip.of(segment, remembers))
        Augmenter(strips[-1], noises, rng).apply()
        size -= len(segment.signal)
    return batch_of(strips, rng)

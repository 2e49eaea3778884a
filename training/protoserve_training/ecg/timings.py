"""Real rhythms to lay beats out in: `afdb` has the times of its beats, and where AF lies."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.ndimage import median_filter

from protoserve._core.arrays import Array
from protoserve.ecg.annotations import read_annotations, within
from protoserve_training.ecg.patients import N, S
from protoserve_training.ecg.rhythms import Rhythm

_EARLY = 0.82  # of the intervals around
_FLUTTER_CYCLE_S = 0.21


def early(intervals_s: Array) -> Array:
    return np.asarray(intervals_s < _EARLY * median_filter(intervals_s, 9))


def read_timing(header: Path) -> Rhythm:
    """Outside AF and flutter, an early beat is taken for S."""
    times = read_annotations(header.with_suffix(".qrs"))
    reference = read_annotations(header.with_suffix(".atr"))
    samples = times.samples[1:]
    intervals_s = np.diff(times.samples) / (times.fs or 250)
    fluttering = within(samples, reference.during("AFL"))
    fibrillating = within(samples, reference.fibrillation) | fluttering
    labels = np.where(early(intervals_s) & ~fibrillating, S, N)
    waves = (intervals_s / _FLUTTER_CYCLE_S).round().astype(int) * fluttering
    sound = (intervals_s > 0.27) & (intervals_s < 2.5) & ~within(samples, reference.during("J"))
    return Rhythm(intervals_s[sound], labels[sound], fibrillating[sound], waves[sound])


def borrowed(
    timings: Sequence[Rhythm], shares: Sequence[float], count: int, rng: np.random.Generator
) -> Rhythm:
    """`shares` are the chances of a stretch in AF, at its onset or end, and among ectopic beats."""
    whole = timings[int(rng.integers(len(timings)))]
    marks = (whole.fibrillating, np.diff(whole.fibrillating), whole.labels == S)
    places = np.flatnonzero(marks[rng.choice(len(marks), p=shares)])
    first = max(int(rng.choice(places)) - count // 2, 0) if len(places) else 0
    return Rhythm._make(column[first : first + count] for column in whole)

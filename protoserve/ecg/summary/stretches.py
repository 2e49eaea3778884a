"""What is kept of a recording as it goes by, for its summary and its pictures."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array, runs
from protoserve.ecg.qrs.unreadable import Unreadable
from protoserve.ecg.rhythm.episodes import Episode, Log
from protoserve.ecg.rhythm.fibrillation import NO_VOTES
from protoserve.ecg.rhythm.limits import RateLimits
from protoserve.signals.clock import Clock

SURE = 90  # per cent. A beat whose label is less probable is doubtful


class About(NamedTuple):
    """What is known of a recording beside its signal."""

    clock: Clock = Clock()
    millivolts: Sequence[float | None] = ()  # to one unit of each lead
    notes: Sequence[str] = ()  # warnings from opening it
    fingerprint: str = ""  # of all that has been read
    corrections: int = 0
    source: Path | None = None  # its file


class Stretch(NamedTuple):
    """The part of a recording that one call got through."""

    fs: float
    leads: Sequence[str]  # "" for one that has no name
    received: int  # samples so far
    step: float  # samples to one of the trace
    start: int  # where the trace starts, in its own samples
    trace: Array  # (lead, sample): the signal at about 125 Hz
    unreadable: list[Unreadable]
    # The beats finished here, as they were before any selection of rows.
    samples: Array
    labels: Array
    rr_previous_s: Array
    sure: Array  # its label's probability in whole per cent; 100 for a person's
    episodes: Sequence[Episode] = ()  # those that began or grew here
    votes: Array = NO_VOTES  # the passage model's probabilities, summed over beats
    silences: Sequence[tuple[int, float]] = ()  # from a beat to no other, as far as each has got
    about: About = About()
    rate_limits: RateLimits | None = None  # if they were set for this recording

    def without_trace(self) -> "Stretch":
        return self._replace(trace=self.trace[:, :0].copy())

    def trace_alone(self) -> "Stretch":
        none = (column[:0] for column in (self.samples, self.labels, self.rr_previous_s, self.sure))
        return Stretch(*self[:6], [], *none)  # type: ignore[arg-type]

    def from_sample(self, sample: float) -> "Stretch":
        """A copy of its trace and its beats from there on, and nothing else."""
        start = max(int(sample / self.step), self.start)
        later = self.samples >= sample
        beats = (one[later] for one in (self.samples, self.labels, self.rr_previous_s, self.sure))
        trace = self.trace[:, start - self.start :].copy()
        return Stretch(*self[:4], start, trace, [], *beats)  # type: ignore[arg-type]


def in_episodes(whole: Stretch, *labels: str) -> Array:
    """Which beats lie in an episode of any of these labels."""
    within = np.zeros(len(whole.samples), bool)
    for episode in whole.episodes:
        if episode.label in labels:
            ends_s = np.array([episode.time - 1e-3, episode.time + episode.duration_s + 1e-3])
            first, end = np.searchsorted(whole.samples, np.ceil(ends_s * whole.fs).astype(np.int64))
            within[first:end] = True
    return within


def runs_of(whole: Stretch, label: str) -> Array:
    """(run, 2): the first and last of two or more such beats, with nothing unreadable between."""
    own = whole.labels == label
    return runs(own[1:] & own[:-1] & ~np.isnan(whole.rr_previous_s[1:]))


def traces_between(stretches: Sequence[Stretch], first: float, last: float) -> list[Stretch]:
    """Those that hold any of the trace between two samples, each with a copy of only that."""
    first, last = (int(sample / stretches[0].step) for sample in (first, last))
    near = []
    for one in stretches:
        start = max(first, one.start)
        if start < min(last, one.start + one.trace.shape[1]):
            trace = one.trace[:, start - one.start : last - one.start].copy()
            near.append(one._replace(start=start, trace=trace))
    return near


def episodes_in(stretches: Sequence[Stretch]) -> list[Episode]:
    return Log(episode for stretch in stretches for episode in stretch.episodes).in_order()


def merged(stretches: Sequence[Stretch]) -> Stretch:
    """Consecutive stretches as one, less the trace."""
    if len(stretches) == 1:
        return stretches[0].without_trace()._replace(episodes=episodes_in(stretches))
    return (
        stretches[-1]
        .without_trace()
        ._replace(
            unreadable=[span for stretch in stretches for span in stretch.unreadable],
            samples=np.concatenate([stretch.samples for stretch in stretches]),
            labels=np.concatenate([stretch.labels for stretch in stretches]),
            rr_previous_s=np.concatenate([stretch.rr_previous_s for stretch in stretches]),
            sure=np.concatenate([stretch.sure for stretch in stretches]),
            episodes=episodes_in(stretches),
            votes=np.sum([stretch.votes for stretch in stretches], axis=0),
            silences=list(dict(one for stretch in stretches for one in stretch.silences).items()),
        )
    )

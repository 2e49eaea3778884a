"""Findings and labelled beats, as they arrive, to episodes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.bundle.pipeline import Rules
from protoserve.ecg.findings import Finding, one_row
from protoserve.ecg.rhythm.episodes import Episode
from protoserve.ecg.rhythm.rules import pause_words, rules_over
from protoserve.results import Results

_TAIL = 64  # beats: no finding starts further back
_NEAR_S = 1e-6
_ANY_NETWORK = 1e6  # added to a network's merit, which so explains an episode before a rule does


class Labelled(NamedTuple):
    """An entry for each beat."""

    samples: Array
    labels: Array
    before_s: Array
    merits: Array  # how well each would explain an episode
    example: Callable[[int], Results]

    @classmethod
    def of(cls, beats: Results, before_s: Array) -> "Labelled":
        labels, merits = beats.labels, np.ptp(np.sort(beats.logits)[:, -2:], axis=1)
        if beats.corrected is not None:
            merits = np.where(beats.corrected == "", merits, -1)
        return cls(beats.leading["sample"], labels, before_s, merits, partial(one_row, beats))


class _Tail(NamedTuple):
    times: Array
    labels: Array
    before_s: Array
    tallies: Array  # (beat, 3) up to each: beats, sound intervals, and the seconds in those


@dataclass
class _Growing:
    finding: Finding
    first: Array | None = None  # the tallies at its first beat, and at its last
    last: Array | None = None
    told: Episode | None = None
    settled: Finding | None = None  # as it was when last told, if all its beats had come by then

    def take_in(self, other: "_Growing") -> None:
        """`other` starts no earlier."""
        ours, theirs = self.finding, other.finding
        best = theirs if _merit(theirs) > _merit(ours) else ours
        end_s, sure = max(ours.end_s, theirs.end_s), ours.sure or theirs.sure
        self.finding = best._replace(start_s=ours.start_s, end_s=end_s, sure=sure)
        self.first = other.first if self.first is None else self.first
        self.last = other.last if theirs.end_s > ours.end_s else self.last

    def count(self, tail: _Tail) -> None:
        first = np.searchsorted(tail.times, self.finding.start_s - _NEAR_S)
        end = np.searchsorted(tail.times, self.finding.end_s + _NEAR_S)
        if first < end:
            if first or self.first is None or tail.tallies[0, 0] < self.first[0]:
                self.first = tail.tallies[first].copy()
            self.last = tail.tallies[end - 1].copy()

    def episode(self, now_s: float) -> Episode:
        finding, beats, intervals, seconds = self.finding, 0, 0, 0
        duration_s = min(finding.end_s, now_s) - finding.start_s
        if self.first is not None and self.last is not None and finding.label != "pause":
            beats, intervals, seconds = (self.last - self.first + [1, 0, 0]).tolist()
        if finding.waves_bpm and (finding.label == "VF" or intervals < duration_s):
            rate = finding.waves_bpm
        else:
            rate = 60 * intervals / seconds if seconds else 60 / duration_s
        times = round(finding.start_s, 3), round(duration_s, 3)
        return Episode(finding.label, *times, int(beats), round(rate, 1), finding.rule, finding)


def _merit(finding: Finding) -> float:
    return finding.merit + _ANY_NETWORK * (finding.rule is None)


def _joined(growing: list[_Growing]) -> list[_Growing]:
    joined: list[_Growing] = []
    for one in sorted(growing, key=lambda one: one.finding.start_s):
        # Two pauses share the beat between them, and stay two.
        reach_s = -0.5 if one.finding.label == "pause" else _NEAR_S
        if joined and one.finding.start_s <= joined[-1].finding.end_s + reach_s:
            joined[-1].take_in(one)
        else:
            joined.append(one)
    return joined


class Tracker:
    def __init__(self, rules: Rules, fs: float) -> None:
        self._rules, self._fs = rules, fs
        self._tail = _Tail(np.zeros(0), np.zeros(0, str), np.zeros(0), np.zeros((0, 3)))
        self._growing: dict[str, list[_Growing]] = {}
        self._last_beat: Results | None = None

    def push(
        self,
        beats: Labelled,
        findings: list[Finding],
        silences: list[tuple[int, float]],
        now_s: float,
    ) -> list[Episode]:
        """The episodes that are new or have grown. `silences` run from a beat to no other."""
        old, count = len(self._tail.times), len(beats.samples)
        if count:
            self._take_in(beats)
            findings = [*findings, *self._by_rules(beats, old)]
        findings = [*findings, *self._pauses(beats, old, silences)]
        for finding in findings:
            self._growing.setdefault(finding.label, []).append(_Growing(finding))
        grown = self._grow(now_s) if findings or count else []
        if count:
            self._last_beat = beats.example(count - 1)
            self._tail = _Tail._make(column[-_TAIL:].copy() for column in self._tail)
        return grown

    def _take_in(self, beats: Labelled) -> None:
        before_s, count = beats.before_s, len(beats.samples)
        steps = np.column_stack([np.ones(count), ~np.isnan(before_s), np.nan_to_num(before_s)])
        tallies = np.vstack([self._tail.tallies[-1:], steps]).cumsum(axis=0)[-count:]
        new = _Tail(beats.samples / self._fs, beats.labels, before_s, tallies)
        self._tail = _Tail._make(map(np.concatenate, zip(self._tail, new, strict=True)))

    def _by_rules(self, beats: Labelled, old: int) -> Iterator[Finding]:
        times, merits = self._tail.times, beats.merits
        for label, words, back, sure in rules_over(
            self._tail.labels, self._tail.before_s, old, self._rules
        ):
            hits = old + np.flatnonzero(back[old:])
            if not len(hits):
                continue
            starts = hits - back[hits]
            for group in np.split(np.arange(len(hits)), np.flatnonzero(starts[1:] > hits[:-1]) + 1):
                own, first = hits[group], int(starts[group].min())
                counts = sure is None or bool(sure[own].any())
                if counts or first < old or own[-1] == len(times) - 1:  # it may join another
                    best = int(own[merits[own - old].argmax()]) - old
                    span = float(times[first]), float(times[own[-1]])
                    yield Finding(
                        label, *span, float(merits[best]), beats.example(best), counts, words
                    )

    def _pauses(
        self, beats: Labelled, old: int, silences: list[tuple[int, float]]
    ) -> Iterator[Finding]:
        """The beat that ends a pause explains it; where none does, the beat before."""
        rules, (times, _, before_s, _) = self._rules, self._tail
        for i in np.flatnonzero(before_s[old:] >= rules.pause_s).tolist():
            end_s, example = float(times[old + i]), beats.example(i)
            yield Finding(
                "pause", float(times[old + i - 1]), end_s, 1, example, rule=pause_words(rules)
            )
        for sample, until in silences:
            row = int(np.searchsorted(times, sample / self._fs - _NEAR_S)) - old
            example = beats.example(row) if row >= 0 else self._last_beat  # type: ignore[assignment]
            yield Finding(
                "pause", sample / self._fs, until / self._fs, 0, example, rule=pause_words(rules)
            )

    def _grow(self, now_s: float) -> list[Episode]:
        grown, times = [], self._tail.times
        horizon_s = times[-_TAIL] if len(times) >= _TAIL else 0
        for label, growing in self._growing.items():
            growing = _joined(growing)
            for one in growing:
                if one.told and one.finding is one.settled:
                    continue
                one.settled = one.finding if len(times) and times[-1] > one.finding.end_s else None
                one.count(self._tail)
                if one.finding.sure:
                    episode = one.episode(now_s)
                    if episode != one.told or episode.example is not one.told.example:
                        grown.append(episode)
                    one.told = episode
            self._growing[label] = [one for one in growing if one.finding.end_s >= horizon_s]
        return grown

"""Findings and labelled beats, as they arrive, to episodes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve._core.streams import Ragged, extended, shifted
from protoserve.bundle.pipeline import Rules
from protoserve.ecg.findings import Finding, Findings, one_row
from protoserve.ecg.rhythm.episodes import Episode
from protoserve.ecg.rhythm.growing import OpenEpisode, grow
from protoserve.ecg.rhythm.limits import RateLimits, adult_limits
from protoserve.ecg.rhythm.rules import OTHER, label_codes, pause_words, rules_over
from protoserve.results import Results

TICKS = 10_000  # a second


def in_ticks(seconds: Array) -> Array:
    """Rounded as a report stores intervals, so that a page and a file agree on every rule."""
    return np.asarray((seconds * TICKS).round() / TICKS)


class Labelled(NamedTuple):
    """An entry for each beat, one stream's after another's."""

    samples: Array
    labels: Array
    rr_previous_s: Array
    sure: Array  # as `Stretch` has it
    merits: Array  # how well each would explain an episode
    example: Callable[[int], Results]

    @classmethod
    def of(cls, beats: Results, rr_previous_s: Array) -> "Labelled":
        merits = np.ptp(np.sort(beats.logits)[:, -2:], axis=1)
        sure = 100 * beats.probabilities.max(axis=1)
        if beats.corrected is not None:
            merits = np.where(beats.corrected == "", merits, -1)
            sure = np.where(beats.corrected == "", sure, 100)
        columns = beats.leading["sample"], beats.labels, in_ticks(rr_previous_s)
        return cls(*columns, sure.astype(np.uint8), merits, partial(one_row, beats))


class RecentBeats(NamedTuple):
    times: Array  # (stream, beat), in seconds
    codes: Array  # (stream, beat): their labels
    rr_previous_s: Array  # (stream, beat)
    tallies: Array  # (stream, beat, 3): a `Tally` at each. Zeros where there is no beat


class TrackerState(NamedTuple):
    beats: RecentBeats
    episodes: list[tuple[OpenEpisode, ...]]  # for each stream


class EpisodeTracker:
    def __init__(self, rules: Rules, fs: float, limits: RateLimits | None = None) -> None:
        self._rules = rules
        self._limits = limits or adult_limits(rules)
        self._fs = fs
        self._depth = rules.joined_beats

    def start(self) -> TrackerState:
        shape = 1, self._depth
        codes = np.full(shape, OTHER, np.int8)
        beats = RecentBeats(np.zeros(shape), codes, np.full(shape, np.nan), np.zeros((*shape, 3)))
        return TrackerState(beats, [()])

    def step_over(
        self, state: TrackerState, new: Labelled, rows: Ragged, findings: Findings, now_s: Array
    ) -> tuple[TrackerState, dict[int, list[Episode]]]:
        """By stream, the episodes that are new or have grown."""
        beats = extended(state.beats, self._table(state.beats, new, rows))
        by_stream: dict[int, list[Finding]] = {}
        for stream, finding in (
            *findings,
            *self._by_rules(beats, new, rows),
            *self._pauses(beats, new, rows),
        ):
            by_stream.setdefault(stream, []).append(finding)

        episodes = list(state.episodes)
        grown = {}
        for stream, count in enumerate(rows.counts.tolist()):
            if stream in by_stream or (count and episodes[stream]):
                known = int(state.beats.tallies[stream, -1, 0])
                own = stream, slice(max(self._depth - known, 0), self._depth + count)
                recent = beats.times[own], beats.tallies[own], float(now_s[stream])
                found = by_stream.get(stream, [])
                episodes[stream], grown[stream] = grow(
                    episodes[stream], found, *recent, self._rules
                )
        return TrackerState(shifted(beats, rows.counts, self._depth), episodes), grown

    def over_recording(
        self, beats: Labelled, findings: list[Finding], end_s: float
    ) -> list[Episode]:
        """Of one whole recording."""
        rows = Ragged.of(np.array([len(beats.samples)]))
        own = [(0, finding) for finding in findings]
        return self.step_over(self.start(), beats, rows, own, np.array([end_s]))[1].get(0, [])

    def _table(self, before: RecentBeats, new: Labelled, rows: Ragged) -> RecentBeats:
        rr_s = new.rr_previous_s
        steps = np.column_stack([np.ones(len(rr_s)), ~np.isnan(rr_s), np.nan_to_num(rr_s)])
        tallies = np.hstack([before.tallies[:, -1:], rows.padded(steps)]).cumsum(axis=1)
        return RecentBeats(
            rows.padded(new.samples / self._fs),
            rows.padded(label_codes(new.labels), OTHER),
            rows.padded(rr_s, np.nan),
            tallies[:, 1:],
        )

    def _by_rules(
        self, beats: RecentBeats, new: Labelled, rows: Ragged
    ) -> Iterator[tuple[int, Finding]]:
        """Beats at which a rule holds make one finding, as long as their reaches touch."""
        rr_s = beats.rr_previous_s
        for rule in rules_over(beats.codes, rr_s, self._depth, self._rules, self._limits):
            hits = np.flatnonzero(rule.back[rows.streams, rows.ranks + self._depth])
            if not len(hits):
                continue
            streams = rows.streams[hits]
            columns = rows.ranks[hits] + self._depth
            starts = columns - rule.back[streams, columns]
            sure = np.ones(len(hits), bool) if rule.sure is None else rule.sure[streams, columns]
            apart = (starts[1:] > columns[:-1]) | (streams[1:] != streams[:-1])
            lows = np.flatnonzero(np.append(True, apart))
            highs = np.append(lows[1:], len(hits))

            streams = streams[lows]
            first = np.minimum.reduceat(starts, lows)
            last = columns[highs - 1]
            sure = np.logical_or.reduceat(sure, lows)
            may_join = (first < self._depth) | (last == self._depth + rows.counts[streams] - 1)
            groups = np.append(0, apart).cumsum()
            best = hits[np.lexsort((-new.merits[hits], groups))[lows]]
            spans_s = beats.times[streams, first], beats.times[streams, last]
            figures = (one[sure | may_join].tolist() for one in (streams, *spans_s, best, sure))
            for stream, start_s, end_s, row, is_sure in zip(*figures, strict=True):
                example = float(new.merits[row]), new.example(row)
                yield stream, Finding(rule.label, start_s, end_s, *example, is_sure, rule.words)

    def _pauses(
        self, beats: RecentBeats, new: Labelled, rows: Ragged
    ) -> Iterator[tuple[int, Finding]]:
        """The beat that ends a pause explains it."""
        words = pause_words(self._rules)
        for row in np.flatnonzero(new.rr_previous_s >= self._rules.pause_s).tolist():
            stream = int(rows.streams[row])
            column = rows.ranks[row] + self._depth
            start_s, end_s = beats.times[stream, column - 1 : column + 1].tolist()
            yield stream, Finding("pause", start_s, end_s, 1, new.example(row), rule=words)

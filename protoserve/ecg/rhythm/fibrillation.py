"""Following atrial fibrillation through a recording, with the passage model.

A passage ends at every few beats. Those that come after it are told its answer at once, so that
the beat model waits for nothing. For an episode, the answer counts at the passage's middle.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array, moving_sum
from protoserve.bundle.pipeline import Fibrillation
from protoserve.ecg.beats.context import Finished
from protoserve.ecg.findings import Finding, margins, one_row
from protoserve.ecg.rhythm.passages import Row, passages_of, row_of
from protoserve.kinds.passage import AF, BEATS, LABELS
from protoserve.model import Network
from protoserve.results import Results

NO_VOTES = np.zeros(len(LABELS))
_EDGE_S = 2.5  # an episode whose beats come this near an end of the recording reaches it


class Heard(NamedTuple):
    fibrillation: Array  # its probability, as known at each beat
    findings: list[Finding]
    votes: Array  # each class's probability, summed over beats


class Listener:
    def __init__(self, network: Network, settings: Fibrillation, fs: float) -> None:
        self._network, self._settings, self._fs = network, settings, fs
        self._row: Row | None = None  # the last beats, of `_count` in all
        self._count = self._judged = 0  # the first `_judged` have their place in or out of AF
        self._latest = np.zeros(1, np.float32)
        self._recent = np.zeros(0, np.float32)  # AF's probability in the last whole passages

    def push(self, finished: Finished, duration_s: float | None) -> Heard:
        """`duration_s` is given when the recording ends."""
        before, hop = self._count, self._settings.hop
        self._take_in(finished)
        if self._row is None:
            return Heard(np.zeros(0, np.float32), [], NO_VOTES)
        first = max(finished.shared - 1, 1)  # the last of them may still wait for its successor
        ends = np.arange(before // hop * hop + hop, self._count + 1, hop)
        ends = ends if before else np.union1d(ends[(ends > first) | (ends >= BEATS)], [first])
        closing = [self._count] * (duration_s is not None)
        results = self._explain(np.append(ends, closing).astype(np.int64))
        known = np.append(self._latest, results.probabilities[: len(ends), AF])
        passage_of = np.searchsorted(ends, np.arange(before, self._count) + 1, side="right")
        self._latest = known[-1:]
        whole = np.flatnonzero(np.append(ends >= BEATS, [True] * len(closing)))
        until = np.append(ends - (BEATS - hop) // 2, closing).astype(np.int64)
        findings, votes = self._judge(results[whole], until[whole], duration_s)
        self._row = Row._make(column[-BEATS - hop :].copy() for column in self._row)
        return Heard(known[np.maximum(passage_of, 0 if before else 1)], findings, votes)

    def _take_in(self, finished: Finished) -> None:
        if len(finished.samples):
            rows = [row_of(finished)] if self._row is None else [self._row, row_of(finished)]
            self._row = Row._make(map(np.concatenate, zip(*rows, strict=True)))
            self._count += len(finished.samples)

    def _explain(self, ends: Array) -> Results:
        assert self._row is not None
        ends = ends - self._count + len(self._row.samples)
        middles = self._row.samples[((ends - BEATS).clip(0) + ends) // 2]
        leading = {"sample": middles, "time": (middles / self._fs).round(3)}
        return replace(self._network.explain(passages_of(self._row, ends)), leading=leading)

    def _judge(
        self, results: Results, until: Array, duration_s: float | None
    ) -> tuple[list[Finding], Array]:
        """Each passage stands for the beats from the one before's `until` to its own."""
        if not len(results):
            return [], NO_VOTES
        settings, probabilities = self._settings, results.probabilities
        series = np.append(self._recent, probabilities[:, AF])
        means = moving_sum(series, settings.mean_of) / moving_sum(series * 0 + 1, settings.mean_of)
        # Until there are enough passages, only the recording's last may decide.
        enough = np.arange(len(series)) >= settings.mean_of - 1
        enough[-1] |= duration_s is not None
        sure = ((means > settings.sure) & enough)[len(self._recent) :]
        edges, merits = np.append(self._judged, until), margins(results.logits, AF)
        self._recent, self._judged = series[1 - settings.mean_of :].copy(), int(until[-1])
        findings = []
        for i in np.flatnonzero(probabilities[:, AF] > settings.keep).tolist():
            example, last = one_row(results, i), duration_s if i + 1 == len(results) else None
            findings += [
                Finding("AF", start_s, end_s, float(merits[i]), example, bool(sure[i]))
                for start_s, end_s in self._times(int(edges[i]), int(edges[i + 1]), last)
            ]
        return findings, np.diff(edges) @ probabilities

    def _times(self, first: int, end: int, duration_s: float | None) -> list[tuple[float, float]]:
        """From the beat before `first` to the one before `end`, less long gaps."""
        assert self._row is not None
        dropped = self._count - len(self._row.samples)
        times = (self._row.samples[max(first - 1, 0) - dropped : end - dropped] / self._fs).tolist()
        times = [0.0] * (first == 0 and times[0] < _EDGE_S) + times
        times += [duration_s] if duration_s and duration_s - times[-1] < _EDGE_S else []
        pieces = np.split(times, np.flatnonzero(np.diff(times) > self._settings.longest_gap_s) + 1)
        return [(float(piece[0]), float(piece[-1])) for piece in pieces if len(piece) > 1]

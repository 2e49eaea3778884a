"""Following atrial fibrillation through a recording, with the passage model.

A passage ends at every few beats. Those that come after it are told its answer at once, so that
the beat model waits for nothing. For an episode, the answer counts at the passage's middle.
"""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array, latest, moving_sum
from protoserve._core.streams import Ragged, extended, rows_from, samples_from, shifted
from protoserve.bundle.pipeline import Fibrillation
from protoserve.ecg.beats.timeline import Timeline
from protoserve.ecg.findings import Finding, Findings, margins, one_row, positions
from protoserve.ecg.networks import explained
from protoserve.ecg.qrs.frames import Frames
from protoserve.ecg.rhythm.passages import PassageBeats, passage_beats, passages_of
from protoserve.kinds.beat import CutBeats, no_cut_beats
from protoserve.kinds.passage import AF, BEATS, LABELS, PassageSpec
from protoserve.model import Network
from protoserve.results import Results

NO_VOTES = np.zeros(len(LABELS))


class AfState(NamedTuple):
    beats: PassageBeats  # (stream, BEATS, ...): the last finished ones
    latest: Array  # (stream,): AF's probability in the last passage
    recent: Array  # (stream, passage): the same in the last whole passages
    passages: Array  # (stream,): whole ones so far
    judged: Array  # (stream,): so many beats have their place in or out of AF


class AfOutput(NamedTuple):
    probability: Array  # (ready beat,): of AF, as known at each
    findings: Findings
    votes: Array  # (stream, class): each one's probability, summed over beats


class _Ends(NamedTuple):
    """A step's passages, one stream's after another's."""

    streams: Array
    counts: Array  # of the recording's beats, up to each one's end
    closing: Array  # whether it is the one that the recording's end adds
    of_beats: Array  # (ready beat,): whether a passage ends with it


class AfDetector:
    def __init__(self, network: Network, settings: Fibrillation) -> None:
        self._network = network
        self._settings = settings

    def start(self, leads: int) -> AfState:
        none = passage_beats(no_cut_beats(leads), np.zeros(0, np.int64))
        zero = np.zeros(1, np.int64)
        return AfState(
            PassageBeats._make(np.zeros((1, BEATS, *one.shape[1:]), one.dtype) for one in none),
            latest=np.zeros(1, np.float32),
            recent=np.zeros((1, self._settings.mean_of - 1), np.float32),
            passages=zero,
            judged=zero,
        )

    def step_over(
        self,
        state: AfState,
        timeline: Timeline,
        cut: CutBeats,
        last_usual: Array,
        frames: Frames,
        names: Array,
    ) -> tuple[AfState, AfOutput]:
        """`last_usual` is each stream's usual beat after `cut`, and `names` its leads'."""
        ready = timeline.ready
        new = passage_beats(cut, timeline.beats.sample[timeline.cells()])
        beats = extended(state.beats, PassageBeats._make(map(ready.padded, new)))
        origin = BEATS - timeline.first  # from a beat's number to its column
        state = state._replace(beats=shifted(beats, ready.counts, BEATS))
        ends = self._ends(timeline, frames.closing)
        if not len(ends.streams):
            return state, AfOutput(
                state.latest[ready.streams], [], np.zeros((len(names), len(LABELS)))
            )

        usual = last_usual[ends.streams]
        usual[~ends.closing] = cut.usual[ends.of_beats]
        results = self._explain(beats, origin, ends, usual, names, frames)
        last, probability = self._known(state.latest, timeline, ends, results.probabilities[:, AF])
        state, findings, votes = self._judge(state, results, ends, beats.samples, origin, frames)
        return state._replace(latest=last), AfOutput(probability, findings, votes)

    def _ends(self, timeline: Timeline, closing: Array) -> _Ends:
        """The first passage is the first seconds, less the beat that may wait for its successor."""
        ready = timeline.ready
        counts = timeline.numbers + 1
        first = np.maximum(timeline.shared - 1, 1)[ready.streams]
        on_grid = (counts % self._settings.hop == 0) & ((counts > first) | (counts >= BEATS))
        of_beats = on_grid | (counts == first)
        finished = timeline.first + ready.counts
        closed = np.flatnonzero(closing & (finished > 0))
        streams = np.append(ready.streams[of_beats], closed)
        order = np.argsort(streams, kind="stable")
        counts = np.append(counts[of_beats], finished[closed])
        return _Ends(streams[order], counts[order], order >= of_beats.sum(), of_beats)

    def _explain(
        self,
        beats: PassageBeats,
        origin: Array,
        ends: _Ends,
        usual: Array,
        names: Array,
        frames: Frames,
    ) -> Results:
        width = beats.samples.shape[1]
        flat = PassageBeats._make(column.reshape(-1, *column.shape[2:]) for column in beats)
        rows = ends.streams * width + origin[ends.streams] + ends.counts
        lengths = np.minimum(ends.counts, BEATS)
        passages = passages_of(flat, rows, lengths, usual, names[ends.streams], frames.step)
        leading = positions(flat.samples[rows - (lengths + 1) // 2], frames.fs)
        spec = self._network.bundle.manifest.input
        assert isinstance(spec, PassageSpec)
        return replace(explained(self._network, spec.prepared(passages)), leading=leading)

    def _known(
        self, before: Array, timeline: Timeline, ends: _Ends, probabilities: Array
    ) -> tuple[Array, Array]:
        """AF's probability after each stream's last beat, and at each ready beat."""
        ready = timeline.ready
        at_ends = np.full(len(ends.of_beats), np.nan, np.float32)
        at_ends[ends.of_beats] = probabilities[~ends.closing]
        at_ends = ready.padded(at_ends, np.nan, spare=1)
        # A recording's first beats take the answer of its first passage.
        opening = rows_from(at_ends, np.isnan(at_ends).argmin(axis=1), 1)[:, 0]
        before = np.where((timeline.first == 0) & (ready.counts > 0), opening, before)
        series = np.hstack([before[:, None], at_ends])
        known = np.take_along_axis(series, latest(~np.isnan(series)), axis=1)
        return known[:, -1].copy(), known[ready.streams, ready.ranks + 1]

    def _judge(
        self,
        state: AfState,
        results: Results,
        ends: _Ends,
        samples: Array,
        origin: Array,
        frames: Frames,
    ) -> tuple[AfState, Findings, Array]:
        """Each whole passage stands for the beats from the middle of the one before to its own."""
        settings = self._settings
        whole = np.flatnonzero((ends.counts >= BEATS) | ends.closing)
        rows = Ragged.of(np.bincount(ends.streams[whole], minlength=len(origin)))
        streams = rows.streams
        closing = ends.closing[whole]
        probabilities = results.probabilities[whole]

        series = np.hstack([state.recent, rows.padded(probabilities[:, AF])])
        sums = moving_sum(series, settings.mean_of)[streams, rows.ranks + settings.mean_of - 1]
        count = np.minimum(state.passages[streams] + rows.ranks + 1, settings.mean_of)
        # Until there are enough passages, only the recording's last may decide.
        enough = (count == settings.mean_of) | closing
        sure = (sums / count.astype(np.float32) > settings.sure) & enough

        until = ends.counts[whole] - np.where(closing, 0, (BEATS - settings.hop) // 2)
        edges = np.hstack([state.judged[:, None], rows.padded(until)])
        since = edges[streams, rows.ranks]
        votes = np.zeros((len(origin), len(LABELS)))
        classes = probabilities.shape[1]
        np.add.at(votes[:, :classes], streams, (until - since)[:, None] * probabilities)

        findings: Findings = []
        merits = margins(results.logits, AF)
        for row in np.flatnonzero(probabilities[:, AF] > settings.keep).tolist():
            stream = int(streams[row])
            columns = slice(max(since[row] - 1, 0) + origin[stream], until[row] + origin[stream])
            end_s = frames.received[stream] / frames.fs if closing[row] else np.inf
            spans = self._spans(samples[stream, columns] / frames.fs, since[row] == 0, float(end_s))
            merit = float(merits[whole[row]])
            example = one_row(results, whole[row])
            for start_s, stop_s in spans:
                finding = Finding("AF", start_s, stop_s, merit, example, bool(sure[row]))
                findings.append((stream, finding))

        state = state._replace(
            recent=samples_from(series, rows.counts, settings.mean_of - 1).copy(),
            passages=state.passages + rows.counts,
            judged=rows_from(edges, rows.counts, 1)[:, 0],
        )
        return state, findings, votes

    def _spans(self, beats_s: Array, opening: bool, end_s: float) -> list[tuple[float, float]]:
        """From the first beat to the last, less long gaps. `end_s` is the recording's."""
        settings = self._settings
        times = beats_s.tolist()
        if opening and times[0] < settings.edge_s:
            times.insert(0, 0.0)
        if end_s - times[-1] < settings.edge_s:
            times.append(end_s)
        pieces = [times[:1]]
        for before_s, time_s in pairwise(times):
            if time_s - before_s > settings.longest_gap_s:
                pieces.append([])
            pieces[-1].append(time_s)
        return [(piece[0], piece[-1]) for piece in pieces if len(piece) > 1]

"""The rhythms that the network finds among the beats: AF, AV block and VT."""

import numpy as np

from protoserve._core.arrays import Array
from protoserve.bundle.pipeline import Pipeline
from protoserve.ecg.findings import NO_VOTES, Finding, Findings, margins, one_row
from protoserve.ecg.network.graphs import InContext
from protoserve.ecg.network.strips import Moments, explained_strips, p_waves_of
from protoserve.ecg.reader import Located
from protoserve.ecg.signal.timeline import Timeline
from protoserve.kinds._strips import SAMPLES
from protoserve.kinds.beat import FS
from protoserve.kinds.rhythm import AF, BLOCK, LABELS, OTHER, VT
from protoserve.model import Network


def votes_of(found: InContext, timeline: Timeline) -> Array:
    """(stream, verdict). Block and VT count as another rhythm."""
    chances = found.chances[:, 0].astype(float)
    chances[:, OTHER] += chances[:, len(NO_VOTES) :].sum(axis=1)
    votes = np.tile(NO_VOTES, (len(timeline.first), 1))
    np.add.at(votes, timeline.ready.streams, chances[:, : len(NO_VOTES)])
    return votes


class RhythmFinder:
    """A beat's rhythm is that of the time since the beat before."""

    def __init__(
        self,
        network: Network,
        settings: Pipeline,
        located: Located,
        timeline: Timeline,
        names: Array,
    ) -> None:
        self._network, self._settings, self._names = network, settings, names
        self._located, self._timeline = located, timeline
        self._samples = timeline.beats.sample[timeline.cells()]

    def _spans_s(self, label: int) -> tuple[Array, Array, Array]:
        """From where to where each beat's rhythm holds, and which have such a span."""
        timeline, frames, settings = self._timeline, self._located.frames, self._settings
        streams, opens = timeline.ready.streams, timeline.numbers == 0
        times_s = self._samples / frames.fs
        starts_s = np.where(opens, 0, timeline.beats.sample[timeline.cells(-1)] / frames.fs)
        linked = ~np.isnan(timeline.beats.rr_previous_s[timeline.cells()])
        if label == AF:
            linked |= times_s - starts_s <= settings.longest_gap_s
        linked = np.where(opens, times_s < settings.longest_next_s, linked)
        end_s = frames.received[streams] / frames.fs
        closes = frames.closing[streams] & (timeline.numbers == timeline.found[streams] - 1)
        ends_s = np.where(closes & (end_s - times_s < settings.longest_next_s), end_s, times_s)
        return starts_s, ends_s, linked & (ends_s > starts_s)

    def _moments(self, rows: Array, leads: Array) -> Moments:
        """A strip ends a second after its beat, unless the recording is younger."""
        samples = self._samples[rows]
        places = (samples / self._located.frames.step).astype(np.int64)
        starts = (places + FS - SAMPLES).clip(0)
        return Moments(self._timeline.ready.streams[rows], leads, starts, places, samples)

    def findings(self, found: InContext, label: int) -> Findings:
        settings, frames, marks = self._settings, self._located.frames, self._located.p_waves
        chances, lasting = found.chances[:, 0, label], found.lasting[:, 0, label]
        held = (chances if label == VT else np.maximum(chances, lasting)) > settings.keep
        if not held.any():
            return []
        starts_s, ends_s, has_span = self._spans_s(label)
        if not len(rows := np.flatnonzero(held & has_span)):
            return []
        by_lead = np.where(
            found.share[rows] > 0, margins(found.rhythm_logits[rows], label), -np.inf
        )
        leads, merits = by_lead.argmax(axis=1), by_lead.max(axis=1)
        assert marks is not None
        p_waves = p_waves_of(marks, frames, self._moments(rows, leads))
        if label == BLOCK:  # a reader must be able to see it
            merits = np.where((p_waves < 0).any(axis=1), merits, -np.abs(merits))
        sure = (lasting[rows] > settings.sure) & (merits > 0)

        streams = self._timeline.ready.streams[rows]
        apart = (np.diff(rows, prepend=-2) > 1) | (np.diff(streams, prepend=-1) > 0)
        firsts = np.flatnonzero(apart)
        lasts = np.append(firsts[1:], len(rows)) - 1
        best = np.lexsort((-merits, apart.cumsum()))[firsts]
        cells = rows[best], leads[best]
        measured = found.rhythm_traits[cells], found.rhythm_figures[cells], p_waves[best]
        examples = explained_strips(
            self._network, frames, self._moments(*cells), self._names, measured
        )
        columns = streams[firsts], starts_s[rows[firsts]], ends_s[rows[lasts]], merits[best]
        each = zip(
            *(one.tolist() for one in (*columns, np.logical_or.reduceat(sure, firsts))), strict=True
        )
        return [
            (stream, Finding(LABELS[label], start_s, end_s, merit, one_row(examples, row), is_sure))
            for row, (stream, start_s, end_s, merit, is_sure) in enumerate(each)
        ]

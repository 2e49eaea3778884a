"""A raw signal to cut beats. Training, files and live streams all come through here."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.ecg.beats.context import Context, Finished, no_beats
from protoserve.ecg.beats.holding import CALM_BEATS
from protoserve.ecg.findings import Finding
from protoserve.ecg.rhythm.fibrillation import NO_VOTES, Listener
from protoserve.ecg.rhythm.silence import Silences
from protoserve.ecg.signal.finder import Finder, Located, Spotted
from protoserve.ecg.signal.stages import Stages
from protoserve.ecg.signal.unreadable import Unreadable
from protoserve.kinds.beat import CutBeats

_BLOCK_S = 900  # long enough to amortise the calls, short enough to bound memory


class Origin(NamedTuple):
    """Where in a recording the work starts, in samples. Beats before `beat` are passed over."""

    sample: int = 0
    beat: int = 0


START = Origin()


class Piece(NamedTuple):
    beats: Finished
    unreadable: list[Unreadable]
    findings: list[Finding]  # of the window and passage models
    votes: Array  # of the passage model
    silences: list[tuple[int, float]]
    trace: Array  # (lead, sample): the next stretch of the 125 Hz signal
    received: int  # samples so far


class Extractor:
    def __init__(
        self,
        fs: float,
        stages: Stages,
        leads: Sequence[str],
        given: Array | None = None,
        origin: Origin = START,
    ) -> None:
        settings, self._fs, self._leads = stages.settings, fs, len(leads)
        self._finder = Finder(fs, stages, leads, given, origin.sample)
        self._first_beat = origin.beat
        self.step = self._finder.step  # the recording's samples to one of the trace
        calm = CALM_BEATS if origin.beat else 0
        self._context = Context(fs, self.step, settings.history, leads, calm)
        self._listener = None
        if stages.passage and settings.fibrillation:
            self._listener = Listener(stages.passage, settings.fibrillation, fs)
        # Where the caller's beats stop, the heart need not have.
        open_pause_s = settings.rules.open_pause_s if given is None else None
        self._silences = Silences(open_pause_s * fs) if open_pause_s else None
        self._unfinished: list[tuple[int, float]] = []  # silences after beats that still wait
        self._latest = -1  # the last finished beat's sample
        self._block = int(
            min(_BLOCK_S * fs, 1 << 20) if stages.detector.device == "cpu" else 1 << 22
        )

    @property
    def received(self) -> int:
        return self._finder.received

    def locate(self, samples: Array, live: bool = True) -> Iterator[Located]:
        """`samples` is (sample, lead). Unless they are `live`, a few wait for more."""
        least = 0 if live else self._block // 2
        for start in range(0, len(samples), self._block):
            if located := self._finder.push(samples[start : start + self._block], least):
                yield located

    def push(self, samples: Array) -> Iterator[Piece]:
        return map(self.piece, self.locate(samples))

    def close(self) -> Piece:
        return self.piece(self._finder.close())

    def nothing(self) -> Piece:
        trace = np.zeros((self._leads, 0), np.float32)
        return Piece(no_beats(self._leads), [], [], NO_VOTES, [], trace, self.received)

    def piece(self, located: Located) -> Piece:
        """It may run on another thread than `locate`."""
        closing, received = located.decided == np.inf, located.received
        if (located.beats.samples[:1] < self._first_beat).any():
            kept = located.beats.samples >= self._first_beat
            located = located._replace(beats=Spotted._make(one[kept] for one in located.beats))
        beats = self._context.push(located, received)
        findings, votes = located.findings, NO_VOTES
        if self._listener and (closing or len(beats.samples)):
            heard = self._listener.push(beats, received / self._fs if closing else None)
            beats.cut.rhythms[:, 1] = heard.fibrillation  # both leads share the array
            findings, votes = findings + heard.findings, heard.votes
        self._latest = int(beats.samples.max(initial=self._latest))
        silences = self._unfinished + (self._silences.push(located) if self._silences else [])
        self._unfinished = [one for one in silences if one[0] > self._latest]
        silences = [one for one in silences if one[0] <= self._latest]
        return Piece(beats, located.unreadable, findings, votes, silences, located.trace, received)


def cut_signal(signal: Array, fs: float, stages: Stages, given: Array | None = None) -> Finished:
    """One lead, all at once."""
    return cut_blocks([signal[:, None]], Extractor(fs, stages, [""], given))


def cut_blocks(blocks: Iterable[Array], extractor: Extractor) -> Finished:
    beats = [piece.beats for block in blocks for piece in extractor.push(block)]
    cuts, samples, before_s, *_ = zip(*beats, extractor.close().beats, strict=True)
    return Finished(CutBeats.join(cuts), np.concatenate(samples), np.concatenate(before_s))

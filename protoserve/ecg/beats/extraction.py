"""A raw signal to cut beats. Training, files and live streams all come through here."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.ecg.beats.context import Context, Finished
from protoserve.ecg.signal.finder import Finder, Located, Unreadable
from protoserve.ecg.signal.stages import Stages
from protoserve.kinds.beat import CutBeats

_BLOCK_S = 900  # long enough to amortise the calls, short enough to bound memory


class Piece(NamedTuple):
    beats: Finished
    unreadable: list[Unreadable]
    trace: Array  # the next stretch of the 125 Hz signal
    received: int  # samples so far


class Extractor:
    def __init__(self, fs: float, stages: Stages, given: Array | None = None) -> None:
        self._finder = Finder(fs, stages, given)
        self.step = self._finder.step  # the recording's samples to one of the trace
        self._context = Context(fs, self.step, stages.settings.history)
        self._block = int(min(_BLOCK_S * fs, 1 << 20))

    @property
    def received(self) -> int:
        return self._finder.received

    def push(self, samples: Array) -> Iterator[Piece]:
        for start in range(0, len(samples), self._block):
            if located := self._finder.push(samples[start : start + self._block]):
                yield self._piece(located)

    def close(self) -> Piece:
        return self._piece(self._finder.close())

    def _piece(self, located: Located) -> Piece:
        beats = self._context.push(located, self.received)
        return Piece(beats, located.unreadable, located.trace, self.received)


def cut_signal(signal: Array, fs: float, stages: Stages, given: Array | None = None) -> Finished:
    extractor = Extractor(fs, stages, given)
    cuts, samples, before_s = zip(
        *(p.beats for p in [*extractor.push(signal), extractor.close()]), strict=True
    )
    return Finished(CutBeats.join(cuts), np.concatenate(samples), np.concatenate(before_s))

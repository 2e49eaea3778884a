"""Readable signal after a beat that no other beat ends: the heart may have stopped."""

import numpy as np

from protoserve._core.arrays import Array
from protoserve.ecg.signal.finder import Located


class Silences:
    def __init__(self, shortest: float) -> None:
        self._shortest = shortest  # samples
        self._last = np.zeros(0, np.int64)  # the latest beat, while nothing has come after it

    def push(self, located: Located) -> list[tuple[int, float]]:
        """Each one's beat, and how far it has got. One that goes on is given again."""
        beats: Array = np.append(self._last, located.beats.samples)
        stops = np.sort(np.concatenate([located.breaks, located.alarms, [np.inf]]))
        stop, following = stops[np.searchsorted(stops, beats)], np.append(beats[1:], np.inf)
        # A beat's peak may lie a little before what has been decided.
        until = np.where(stop < np.inf, stop, located.decided - self._shortest / 10)
        silent = (stop <= following[: len(beats)]) & (until - beats >= self._shortest)
        self._last = beats[-1:][stop[-1:] == np.inf]
        return list(zip(beats[silent].tolist(), until[silent].tolist(), strict=True))

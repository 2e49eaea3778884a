"""The frames' states as unreadable stretches."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.signals.resample import State


class Unreadable(NamedTuple):
    """A half-open stretch in the recording's samples.

    The reason is missing, flat, noise, fast (beats that cannot be followed) or marked by a person.
    """

    start: int
    end: int
    reason: str


class Stretches:
    def __init__(self) -> None:
        self._start, self._since, self._state = 0, 0, State.READABLE  # of the stretch, and a state
        self._lengths = Counter[State]()  # of each state, within the stretch

    def push(self, states: Array, samples: Array) -> tuple[list[int], list[Unreadable]]:
        """Where stretches start, and those that end. `samples` is where each state starts."""
        starts, ended = [], []
        for frame in np.flatnonzero(np.diff(states, prepend=self._state)).tolist():
            sample, state = int(samples[frame]), State(states[frame])
            if self._state == State.READABLE:
                starts.append(sample)
                self._start, self._lengths = sample, Counter()
            else:
                self._lengths[self._state] += sample - self._since
            if state == State.READABLE and sample > self._start:
                ended.append(Unreadable(self._start, sample, self._cause().name.lower()))
            self._since, self._state = sample, state
        return starts, ended

    def _cause(self) -> State:
        """The edge of a gap looks like noise, and noise now and then like a fast rate."""
        gravest = max(self._lengths)
        return gravest if gravest > State.FAST else self._lengths.most_common(1)[0][0]

"""The rhythm that each beat is set against."""

import numpy as np

from protoserve._core.arrays import Array
from protoserve.bundle.pipeline import History
from protoserve.kinds.beat import HISTORY


def running_means(known_s: Array, ends: Array, settings: History) -> Array:
    """(beat, 2): the mean of the last few and of the last many intervals before each of `ends`."""
    ends = ends[:, None]
    sums = np.concatenate([[0], np.cumsum(known_s)])
    starts = np.maximum(ends - np.array(settings.means), 0)
    means = (sums[ends] - sums[starts]) / np.maximum(ends - starts, 1)
    return np.where(ends > 0, means, settings.default_s)


def earlier_intervals(known_s: Array, starts: Array, ends: Array, default_s: float) -> Array:
    """The intervals before each of `starts`. Where there are too few, the first `ends` repeat."""
    ends = ends[:, None]
    back = starts[:, None] - np.arange(HISTORY - 1, 0, -1)
    return np.asarray(
        np.append(known_s, default_s)[np.where(ends > 0, back % np.maximum(ends, 1), -1)]
    )


class Intervals:
    """Remembers the sound intervals: those with nothing unreadable in them."""

    def __init__(self, settings: History) -> None:
        self._settings = settings
        self._known_s = np.zeros(0)

    def push(self, before_s: Array, after_s: Array, shared: int) -> tuple[Array, Array]:
        """`intervals` and `usual_s`, for as many beats as `after_s` has. NaN is no interval.

        `before_s` may run ahead of those beats. Its first `shared` all count for each beat.
        """
        settings, count = self._settings, len(after_s)
        before_s = before_s.clip(settings.shortest_s, settings.longest_s)
        sound = ~np.isnan(before_s)
        known_s = np.concatenate([self._known_s, before_s[sound]])
        tallies = len(self._known_s) + np.concatenate([[0], np.cumsum(sound)])
        without_own, with_own = tallies[:count], tallies[1 : count + 1]
        ends = np.maximum(with_own, tallies[shared])
        usual_s = running_means(known_s, ends, settings)
        past_s = earlier_intervals(known_s, without_own, ends, settings.default_s)
        own_s = np.column_stack([before_s[:count], after_s])
        own_s = np.where(np.isnan(own_s), usual_s[:, :1], own_s).clip(min=settings.shortest_s)
        self._known_s = known_s[: with_own[-1]][-max(settings.means) :].copy()
        return np.hstack([past_s, own_s]).astype(np.float32), usual_s.astype(np.float32)

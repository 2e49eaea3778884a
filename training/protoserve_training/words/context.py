"""A prototype's words, with as much of their text as a reader needs and may see."""

from collections.abc import Sequence

import numpy as np

from protoserve._core.arrays import Array
from protoserve_training.data.disclosure import Stretch, elided

_WORDS_AROUND = 6


def may_be_shown(bounds: Array, hidden: Sequence[Stretch]) -> Array:
    """Which of the words, (word, 2), touch nothing hidden."""
    starts, ends = np.array(hidden, np.int64).reshape(-1, 2).T
    return np.asarray(~((bounds[:, :1] < ends) & (bounds[:, 1:] > starts)).any(axis=1))


def in_context(
    text: str, bounds: Array, first: int, end: int, hidden: Sequence[Stretch]
) -> tuple[str, dict[str, int]]:
    """An excerpt round the words from `first` to before `end`, and their span in it."""
    before = max(first - _WORDS_AROUND, 0)
    after = min(end + _WORDS_AROUND, len(bounds))
    # One more letter on each side stands for all that is left out there.
    start = int(bounds[before, 0]) - (before > 0)
    stop = int(bounds[after - 1, 1]) + (after < len(bounds))
    edges = [(start, start + 1)] * (before > 0) + [(stop - 1, stop)] * (after < len(bounds))
    gone = [
        (max(one, start) - start, min(other, stop) - start)
        for one, other in [*hidden, *edges]
        if one < stop and other > start
    ]
    span = {"start": int(bounds[first, 0]) - start, "end": int(bounds[end - 1, 1]) - start}
    excerpt, (span,) = elided(text[start:stop], gone, [span])
    return excerpt, span

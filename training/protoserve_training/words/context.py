"""A prototype's words, with as much of their text as a reader needs."""

from protoserve._core.arrays import Array

_WORDS_AROUND = 6


def in_context(text: str, bounds: Array, first: int, end: int) -> tuple[str, dict[str, int]]:
    """An excerpt round the words from `first` to before `end`, and their span in it."""
    before = max(first - _WORDS_AROUND, 0)
    after = min(end + _WORDS_AROUND, len(bounds))
    start, stop = int(bounds[before, 0]), int(bounds[after - 1, 1])
    lead = "…" * (before > 0)
    shift = len(lead) - start
    span = {"start": int(bounds[first, 0]) + shift, "end": int(bounds[end - 1, 1]) + shift}
    return lead + text[start:stop] + "…" * (after < len(bounds)), span

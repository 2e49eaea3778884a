"""Emoji that a tokenizer lacks are read by their names. Offsets still count the original text."""

from collections.abc import Mapping, Sequence

import numpy as np

Offsets = Sequence[tuple[int, int]]


def _letters(text: str, names: Mapping[str, str]) -> list[str]:
    return [f" {names[letter]} " if letter in names else letter for letter in text]


def _has_emoji(text: str, names: Mapping[str, str]) -> bool:
    return not text.isascii() and not names.keys().isdisjoint(text)


def spelled_out(text: str, names: Mapping[str, str]) -> str:
    return "".join(_letters(text, names)) if _has_emoji(text, names) else text


def in_the_original(offsets: Offsets, text: str, names: Mapping[str, str]) -> Offsets:
    """From offsets in the spelled-out text. Every token of a name lies on its emoji."""
    if not _has_emoji(text, names):
        return offsets
    letters = _letters(text, names)
    spelled = "".join(letters)
    origins = np.repeat(np.arange(len(text)), list(map(len, letters))).tolist()

    def moved(start: int, end: int) -> tuple[int, int]:
        counts_the_space_before = end - start > 1 and spelled[start] == " "
        return origins[start + counts_the_space_before], origins[end - 1] + 1

    return [moved(start, end) if end > start else (0, 0) for start, end in offsets]

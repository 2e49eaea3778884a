"""Phrases that a model is blind to. Spaces take their place, so offsets count the original text."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from protoserve.errors import UsageError
from protoserve.kinds._word_bounds import UNSPACED

_READ = "LNPS"  # Unicode's categories


def _edge(letter: str, guard: str) -> str:
    """A phrase begins and ends with a word, in a script that has spaces between them."""
    return guard if letter.isalnum() and not UNSPACED.match(letter) else ""


@lru_cache(maxsize=64)
def pattern_of(phrases: tuple[str, ...]) -> re.Pattern[str]:
    """Case, the kind of white space and the kind of apostrophe make no difference."""
    options = []
    for phrase in sorted(phrases, key=len, reverse=True):
        words = (re.sub("['’]", "['’]", re.escape(word)) for word in phrase.split())
        before, after = _edge(phrase[0], r"(?<![^\W_])"), _edge(phrase[-1], r"(?![^\W_])")
        options.append(before + r"\s+".join(words) + after)
    return re.compile("|".join(options), re.IGNORECASE)


def with_ignored(earlier: Sequence[str], phrases: Sequence[str]) -> list[str]:
    """As a manifest lists them."""
    tidy = [" ".join(phrase.split()) for phrase in phrases]
    if not all(tidy):
        raise UsageError("a phrase to ignore is empty. Give its words, in quotes.")
    return list(dict.fromkeys([*earlier, *tidy]))


def without_ignored(text: str, phrases: Sequence[str]) -> str:
    """A text of nothing else is read as a full stop, so that it still gets an answer."""
    if not phrases:
        return text
    left, count = pattern_of(tuple(phrases)).subn(lambda found: " " * len(found[0]), text)
    if count and not any(unicodedata.category(letter)[0] in _READ for letter in left):
        return f"{left[:-1]}."
    return left

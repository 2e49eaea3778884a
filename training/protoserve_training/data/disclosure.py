"""Which words of the training texts a bundle may show.

A word is shown only if it is an ordinary word of the language, or occurs in several texts. So a
name, an address or a number stays hidden however it is spelled, and no list of them is needed.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate
from typing import Any

from protoserve.bundle.manifest import Prototype
from protoserve.errors import UsageError
from protoserve.kinds import UNSPACED, Spec, spec_of
from protoserve_training.data.masking import contact_details, masks_contact_details
from protoserve_training.recipe import Recipe

SEVERAL = 3  # different texts
ELLIPSIS = "…"
Stretch = tuple[int, int]  # half-open, in code points
_JOINING = "@._'’-"  # within a word, as in an address or a compound
_CONTRACTION = re.compile(r"(?i)n?['’](?:t|s|d|m|re|ve|ll)$|^(?:[cdjlmnst]|qu)['’]")
_SENTENCE_ENDS = frozenset(f".!?:\n{ELLIPSIS}。！？")
_NOUNS_HAVE_CAPITALS = ("de", "lb")


@cache
def _dictionary(language: str) -> Mapping[str, str]:
    """From each form of a word to its lemma. That of a name has a capital."""
    from simplemma.strategies import DefaultDictionaryFactory

    try:
        return DefaultDictionaryFactory().get_dictionary(language)
    except ValueError:
        raise UsageError(
            f"data.language: there is no dictionary for {language!r}. Give a code such as en, de "
            "or es; or none, to show only the words that occur in several texts."
        ) from None


@cache
def _shape(character: str) -> str:
    """A letter that is written without spaces is u, another letter a, and a joining mark itself."""
    if character.isalnum():
        return "u" if UNSPACED.match(character) else "a"
    if unicodedata.category(character) in ("Mn", "Mc", "Cf"):
        return "m"
    return character if character in _JOINING else " "


def _words(text: str) -> Iterator[Stretch]:
    """Where words are written without spaces, every two neighbouring letters count as one."""
    shapes = "".join(map(_shape, text))
    for found in re.finditer(rf"@?a[am]*(?:[{_JOINING}]a[am]*)*|u[um]*", shapes):
        start, end = found.span()
        if found[0][0] != "u" or end - start == 1:
            yield start, end
        else:
            yield from ((first, first + 2) for first in range(start, end - 1))


def _folded(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold().replace("’", "'")


def _words_in(text: str) -> tuple[str, ...]:
    return tuple(_folded(text[start:end]) for start, end in _words(text))


def _opens_a_sentence(text: str, start: int, end: int) -> bool:
    """Whether that alone explains its capital. Two words with capitals may be a full name."""
    following = text[end : end + 3]
    if following[:1] == " " and following[1:].isalpha() and following[1:].istitle():
        return False
    before = text[max(start - 8, 0) : start].rstrip(" \t\"'“‘«([*-")
    return not before or before[-1] in _SENTENCE_ENDS


class Disclosure:
    """`public` are texts that a bundle shows already. `language` is a code, or "none"."""

    def __init__(self, texts: Iterable[str], language: str, public: Iterable[str] = ()) -> None:
        self._language = language
        self._dictionary = {} if language == "none" else _dictionary(language)
        counts = Counter(word for words in set(map(_words_in, texts)) for word in set(words))
        self._common = {word for word, count in counts.items() if count >= SEVERAL}
        self._common.update(word for text in public for word in _words_in(text))

    def _is_ordinary(self, word: str, opens_a_sentence: bool) -> bool:
        """A word that is also a name, as Rose is, counts as the name where it has a capital."""
        word = _CONTRACTION.sub("", unicodedata.normalize("NFKC", word))
        if "-" in word:
            return all(self._is_ordinary(part, opens_a_sentence) for part in word.split("-"))
        if not word.replace("'", "").isalpha() or UNSPACED.match(word):
            return False
        lower = word.lower()
        is_a_word = self._dictionary.get(lower, "").islower()
        is_a_name = self._dictionary.get(lower.capitalize(), "").istitle()
        if self._language in _NOUNS_HAVE_CAPITALS:
            return is_a_word or is_a_name
        if word == lower or word == "I":
            return is_a_word or lower == "i"
        return is_a_word and not is_a_name and (opens_a_sentence or word.isupper())

    def hidden(self, text: str) -> list[Stretch]:
        shown: set[int] = set()  # in a script without spaces, a letter belongs to two words
        doubtful = []
        for start, end in _words(text):
            word = text[start:end]
            is_common = _folded(word) in self._common
            if is_common or self._is_ordinary(word, _opens_a_sentence(text, start, end)):
                shown.update(range(start, end))
            else:
                doubtful.append((start, end))
        trimmed = ((start + (start in shown), end - (end - 1 in shown)) for start, end in doubtful)
        return [(start, end) for start, end in trimmed if start < end]

    def shown(self, text: str) -> str:
        return elided(text, self.hidden(text), [])[0]

    def shown_prototype(self, prototype: Prototype, spec: Spec) -> Prototype:
        """With its texts as they may be shown, and its spans where they then lie."""
        texts, spans = [], []
        for name, text in spec.texts(prototype.input).items():
            own = [span for span in prototype.spans if span.get("name", "text") == name]
            details = [detail[:2] for detail in contact_details(text)]  # an older run has some
            shown, moved = elided(text, [*self.hidden(text), *details], own)
            texts.append(shown)
            spans += moved
        if not texts:
            return prototype
        shown_input = texts[0] if isinstance(prototype.input, str) else texts
        return prototype.model_copy(update={"input": shown_input, "spans": spans})


def elided(
    text: str, gone: Iterable[Stretch], spans: Sequence[dict[str, Any]]
) -> tuple[str, list[dict[str, Any]]]:
    """The text with one ellipsis for each run of what is `gone`, and `spans` moved to match."""
    pieces, last_end = list(text), -1
    for start, end in sorted(gone):
        goes_on = last_end >= 0 and not text[last_end:start].strip()
        first = min(start, last_end) if goes_on else start
        pieces[max(first, last_end) : end] = [""] * max(end - max(first, last_end), 0)
        if not goes_on:
            pieces[start] = ELLIPSIS
        last_end = max(end, last_end)
    places = [0, *accumulate(map(len, pieces))]
    moved = [
        span
        | {"start": places[span["start"]] - (not pieces[span["start"]]), "end": places[span["end"]]}
        for span in spans
    ]
    return "".join(pieces), moved


def texts_in(inputs: Iterable[Any]) -> list[str]:
    """The two sides of a pair are one text."""
    listed = ([one] if isinstance(one, str) else one for one in inputs)
    return ["\n".join(map(str, texts)) for texts in listed if isinstance(texts, list | tuple)]


def disclosure_of(
    recipe: Recipe, inputs: Iterable[Any], public: Iterable[Any] = ()
) -> Disclosure | None:
    """None if a model of this recipe may show all of its inputs."""
    if not masks_contact_details(recipe.data.model_dump(), spec_of(recipe.data.kind)):
        return None
    return Disclosure(texts_in(inputs), recipe.data.language, texts_in(public))

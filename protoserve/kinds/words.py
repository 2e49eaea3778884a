"""Texts whose words are the evidence. The encoder reads a long one in windows of whole words."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from pydantic import PositiveInt

from protoserve._core.arrays import Array
from protoserve.kinds._elements import Apart, Elements, Layout
from protoserve.kinds._emoji import in_the_original, spelled_out
from protoserve.kinds._sequences import Listed, Row, Sequences, text_layout
from protoserve.kinds._spec import Cutter, quoted
from protoserve.kinds._word_bounds import word_bounds
from protoserve.kinds.text import TextSpec, check_visible, open_tokenizer
from protoserve.tables.columns import Cells

if TYPE_CHECKING:
    from tokenizers import Tokenizer

NO_WORD = -1  # of padding, and of the encoder's own tokens
_SENTENCE_ENDS = frozenset(".!?。！？؟।")
_MOST_CHARACTERS_A_TOKEN = 20


class Text(NamedTuple):
    text: str
    values: Array  # (word, 2): bounds
    tokens: Array  # (token,)
    token_words: Array  # (token,): rising from 0
    cuts: Sequence[int]  # the tokens at which windows start, and then their count
    truncated: bool


@dataclass(frozen=True)
class Windows(Sequences):
    """The graph's rows. A row's `source` is the word of each token, counted within the window."""

    def feed(self) -> dict[str, Array]:
        return {
            "elements": self._pad([row.values for row in self.rows], self.pad_value),
            "segments": self._pad([np.ones_like(row.values) for row in self.rows], 0),
            "words": self._pad([row.source for row in self.rows], NO_WORD),
        }


@dataclass(frozen=True)
class Texts(Listed):
    rows: Sequence[Text]
    spec: "WordsSpec"

    def _windows(self, row: Text) -> Iterator[Row]:
        before, after = self.spec.tokens_before, self.spec.tokens_after
        for first, last in pairwise(row.cuts):
            tokens = np.array([*before, *row.tokens[first:last].tolist(), *after], dtype=np.int64)
            words = np.full_like(tokens, NO_WORD)
            own = row.token_words[first:last]
            words[len(before) : len(before) + len(own)] = own - own[:1]
            yield Row(words, tokens, row.values, False)

    def apart(self) -> Apart:
        spec = self.spec
        windows = [window for row in self.rows for window in self._windows(row)]
        counts = np.array([len(row.cuts) - 1 for row in self.rows], dtype=np.int64)
        excess = (self.lengths / spec.short_words).clip(min=1)
        return Apart(
            Windows(windows, spec.pad_id, spec.neutral_id, spec.pad_left),
            counts,
            (excess**-spec.length_power).astype(np.float32),
            word_counts=np.array([window.source.max() + 1 for window in windows], dtype=np.int64),
            word_bounds=[row.values for row in self.rows],
        )

    def feed(self) -> dict[str, Array]:
        return self.apart().each.feed()

    def blanked(self, where: Array) -> Self:
        """The words are deleted."""
        rows = []
        for row, chosen in zip(self.rows, where, strict=True):
            kept = ~chosen[: len(row.values)]
            tokens_kept = kept[row.token_words]
            words = (kept.cumsum() - 1)[row.token_words[tokens_kept]]
            cuts = np.append(0, tokens_kept.cumsum())[list(row.cuts)].tolist()
            tokens = row.tokens[tokens_kept]
            rows.append(Text(row.text, row.values[kept], tokens, words, cuts, row.truncated))
        return replace(self, rows=rows)

    def layout(self) -> Layout:
        return text_layout([row.values for row in self.rows])

    def source(self, row: int) -> Any:
        return self.rows[row].text


class WordsSpec(TextSpec, frozen=True):
    """`max_length` counts tokens."""

    kind: str = "words"
    window_tokens: PositiveInt  # less the encoder's own
    tokens_before: list[int]  # that the encoder wants round each window
    tokens_after: list[int]
    unknown_id: int | None = None
    # Each of a text's n words counts by (n / `short_words`) to the minus `length_power`, or by 1.
    short_words: PositiveInt = 16
    length_power: float = 0.5
    least_likeness: float = -1  # a sentence names no prototype that is less similar

    cells = Cells(texts=1, tags=True)
    likens = True

    def cutting(self, tokenizer: str | None) -> Callable[[Sequence[Any]], Elements]:
        return partial(self._cut, open_tokenizer(tokenizer, self.max_length))

    def _cut(self, tokenizer: "Tokenizer", inputs: Sequence[Any]) -> Elements:
        texts = self.texts_of(inputs)
        reach = _MOST_CHARACTERS_A_TOKEN * self.max_length
        seen = [self.seen(one[:reach]) for one in texts]
        spelled = [spelled_out(one, self.emoji) for one in seen]
        encodings = tokenizer.encode_batch(spelled, add_special_tokens=False)
        check_visible([len(encoding) for encoding in encodings])
        rows = []
        for text, read, encoding in zip(texts, seen, encodings, strict=True):
            offsets = in_the_original(encoding.offsets, read, self.emoji)
            token_words, bounds = word_bounds(read, offsets)
            tokens, words = np.array(encoding.ids), np.array(token_words)
            if len(tokens) > self.window_tokens:
                tokens, words = _without_endless_words(tokens, words, self.window_tokens // 2)
            cuts = _window_starts(read, bounds, words, self.window_tokens)
            truncated = bool(encoding.overflowing) or len(text) > reach
            rows.append(Text(text, np.array(bounds), tokens, words, cuts, truncated))
        return Texts(rows, self)

    def fragments(self, elements: Elements) -> Array:
        assert isinstance(elements, Texts)
        shares = []
        for row in elements.rows:
            tokens = len(row.tokens) - self._further_tokens_of_emoji(row)
            continuing = tokens - len(row.values) - self.seen(row.text).count("'") * 2
            unknown = row.tokens.tolist().count(self.unknown_id)
            shares.append(max(continuing + unknown, 0) / (tokens + 2))
        return np.array(shares)

    def _further_tokens_of_emoji(self, row: Text) -> int:
        """The words of a name are no fragments."""
        if row.text.isascii():
            return 0
        named = np.array([row.text[start] in self.emoji for start in row.values[:, 0]], bool)
        return int(named[row.token_words].sum() - named.sum())

    def subject(self, evidence: dict[str, Any], source: Any) -> str:
        return quoted(" ".join(self.excerpts(source, evidence["spans"])), 100)

    def is_alike(self, similarity: float) -> bool:
        return similarity >= self.least_likeness

    def likeness(self, example: Any) -> str:
        words = self.excerpts(example.input, example.spans)[0]
        context = f" in {quoted(example.input, 140)}" * (words != example.input)
        return f", like {quoted(words, 100)}{context}"

    def disturbed(
        self, elements: Elements, cut: Cutter, rng: np.random.Generator
    ) -> dict[str, Elements]:
        return {}


SPEC = WordsSpec


def _without_endless_words(tokens: Array, words: Array, most: int) -> tuple[Array, Array]:
    """Of a word such as a key or a web address, only the first tokens are read."""
    kept = np.arange(len(words)) - np.searchsorted(words, words) < max(most, 1)
    return tokens[kept], words[kept]


def _window_starts(text: str, bounds: list[list[int]], words: Array, most: int) -> list[int]:
    """Windows of about one length. Each ends with a sentence if one ends in its last third."""
    cuts = [0]
    while (left := len(words) - cuts[-1]) > most:
        even = math.ceil(left / math.ceil(left / most))
        limit = cuts[-1] + min(even + even // 6, most)
        latest, earliest = int(words[limit]), int(words[limit - even // 3])
        candidates = range(latest, max(earliest, int(words[cuts[-1]])), -1)
        after_a_stop = (word for word in candidates if text[bounds[word - 1][0]] in _SENTENCE_ENDS)
        cuts.append(int(np.searchsorted(words, next(after_a_stop, latest))))
    return [*cuts, len(words)]

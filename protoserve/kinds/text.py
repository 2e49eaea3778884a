"""Texts. Spans count Unicode code points, as Python's indexing does."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from pydantic import Field, PositiveInt

from protoserve._core.arrays import Array
from protoserve.errors import InputError
from protoserve.kinds._elements import Elements
from protoserve.kinds._emoji import Offsets, in_the_original, spelled_out
from protoserve.kinds._ignored import with_ignored, without_ignored
from protoserve.kinds._joined import Joined, by_column, joined
from protoserve.kinds._sequences import Row, Sequences
from protoserve.kinds._spans import Spans
from protoserve.kinds._spec import Cutter, Spec, listed, quoted
from protoserve.tables.columns import Cells

if TYPE_CHECKING:
    from tokenizers import Encoding, Tokenizer

_DIGIT, _ALNUM = re.compile(r"\d"), re.compile(r"\w")
_CHARACTERS_A_TOKEN = 12  # a first guess, on the generous side


class WrittenSpec(Spec, frozen=True):
    """What all inputs that are strings share."""

    max_length: PositiveInt  # elements in each string

    text_names: ClassVar[tuple[str, ...]] = ("text",)

    def json_form(self, longest_text: int) -> dict[str, Any]:
        return {"type": "string", "minLength": 1, "maxLength": longest_text}

    def subject(self, evidence: dict[str, Any], source: Any) -> str:
        pieces = self.excerpts(source, evidence.get("key_spans") or evidence["spans"])
        return listed([quoted(piece, 30) for piece in dict.fromkeys(pieces)])

    def disturbed(
        self, elements: Elements, cut: Cutter, rng: np.random.Generator
    ) -> dict[str, Elements]:
        assert isinstance(elements, Sequences)
        return {"one_element_blanked": elements.with_one_blank(rng)}


class TextSpec(WrittenSpec, frozen=True):
    """Split by the bundle's tokenizer."""

    kind: str = "text"
    pad_id: int
    neutral_id: int
    pad_left: bool = False
    usual_fragments: float = 1  # the share of a text's tokens, beyond which it is gibberish
    usual_digits: float = 1  # the same, for the share of its characters that are digits
    columns: list[str] = []  # that a text is made of, if there are several
    # The names of the emoji that the tokenizer lacks.
    emoji: dict[str, str] = Field(default={}, exclude_if=lambda names: not names)
    # Phrases that are cut from a text before it is read.
    ignored: list[str] = Field(default=[], exclude_if=lambda phrases: not phrases)

    noun = "a text"
    cells = Cells(texts=1)

    def texts_of(self, inputs: Sequence[Any]) -> list[str]:
        if self.columns:
            inputs = [joined(value, self.columns, row) for row, value in enumerate(inputs)]
        return [checked_text(value, row) for row, value in enumerate(inputs)]

    def seen(self, text: str) -> str:
        """With spaces in place of the phrases that the model is blind to."""
        return without_ignored(text, self.ignored)

    def spelled_out(self, text: str) -> str:
        """As the tokenizer is given it."""
        return spelled_out(self.seen(text), self.emoji)

    def ignoring(self, phrases: Sequence[str]) -> Self:
        return self.model_copy(update={"ignored": with_ignored(self.ignored, phrases)})

    def json_form(self, longest_text: int) -> dict[str, Any]:
        text = super().json_form(longest_text)
        each = dict.fromkeys(self.columns, text | {"minLength": 0})
        by_name = {"type": "object", "properties": each, "additionalProperties": False}
        return {"anyOf": [text, by_name]} if self.columns else text

    @property
    def shown_texts(self) -> Sequence[str]:
        return self.columns or self.text_names

    def shown_input(self, source: Any) -> Any:
        return source.columns if isinstance(source, Joined) else source

    def shown_spans(
        self, spans: Spans, regions: Sequence[str | None], elements: Elements, rows: Array
    ) -> tuple[Spans, Sequence[str | None]]:
        if not self.columns:
            return spans, regions
        texts = [elements.source(row) for row in rows[spans.owners].tolist()]
        return by_column(spans, texts), self.columns

    def cutting(self, tokenizer: str | None) -> Callable[[Sequence[Any]], Elements]:
        return partial(self._cut, open_tokenizer(tokenizer, self.max_length))

    def _cut(self, tokenizer: "Tokenizer", inputs: Sequence[Any]) -> Elements:
        texts = self.texts_of(inputs)
        read = token_rows(tokenizer, list(map(self.seen, texts)), self.emoji)
        rows = [row._replace(source=text) for row, text in zip(read, texts, strict=True)]
        check_visible([len(row.values) for row in rows])
        return Sequences(rows, self.pad_id, self.neutral_id, self.pad_left)

    def fragments(self, elements: Elements) -> Array:
        """Each text's share of tokens that are unknown, or only continue a word."""
        apart = elements.apart()
        each = apart.each if apart else elements
        assert isinstance(each, Sequences)
        counts = np.array([_fragments(row, self.neutral_id) for row in each.rows]).reshape(-1, 2)
        if apart:
            totals = np.vstack([[0, 0], counts.cumsum(axis=0)])
            counts = np.diff(totals[np.append(0, apart.counts.cumsum())], axis=0)
        return np.asarray(counts[:, 0] / (counts[:, 1] + 2))  # one rare word is no gibberish

    def digits(self, elements: Elements) -> Array:
        """Each text's share of digits, among its letters and digits."""
        texts = (self.seen(elements.source(row)) for row in range(len(elements)))
        return np.array(
            [len(_DIGIT.findall(one)) / (len(_ALNUM.findall(one)) or 1) for one in texts]
        )

    def plainness(self, elements: Elements) -> Array:
        """An encoder puts random letters near names and hashtags, so nearness cannot tell them."""
        plainness = super().plainness(elements)
        for usual, shares_of in (
            (self.usual_fragments, self.fragments),
            (self.usual_digits, self.digits),
        ):
            if usual < 1:
                plainness = plainness * ((1 - shares_of(elements)) / (1 - usual)).clip(0, 1) ** 2
        return plainness.astype(np.float32)

    def example(self) -> Any:
        return "A short text."


SPEC = TextSpec


def _fragments(row: Row, unknown_id: int) -> tuple[int, int]:
    """How many of its tokens are fragments, and how many it has."""
    count = tokens = last = 0
    for (start, end, _), token in zip(row.bounds.tolist(), row.values.tolist(), strict=True):
        if end > start:
            joined = 0 < start <= last and row.source[start - 1 : start + 1].isalpha()
            count, tokens, last = count + (joined or token == unknown_id), tokens + 1, end
    return count, tokens


def checked_text(value: Any, row: int) -> str:
    if not isinstance(value, str):
        raise InputError(f"this model takes a string, not {type(value).__name__}.", row)
    if not value.strip():
        raise InputError("the text is empty. Fill it in or leave it out.", row)
    try:
        value.encode()
    except UnicodeEncodeError:
        raise InputError("the text holds a lone surrogate. Send valid Unicode.", row) from None
    return value


def check_visible(lengths: Sequence[int]) -> None:
    if 0 in lengths:
        raise InputError(
            "the text holds only invisible characters. Leave it out.", lengths.index(0)
        )


def open_tokenizer(definition: str | None, most_tokens: int) -> "Tokenizer":
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(definition or "")
    tokenizer.no_padding()
    tokenizer.enable_truncation(most_tokens)
    return tokenizer


def token_rows(
    tokenizer: "Tokenizer", texts: Sequence[str], emoji: Mapping[str, str], region: int = 0
) -> list[Row]:
    """Of a long text, little more is tokenised than the model reads."""
    reach = _CHARACTERS_A_TOKEN * (tokenizer.truncation or {})["max_length"]
    rows: list[Row] = []
    starts = [spelled_out(text[:reach], emoji) for text in texts]
    for text, encoding in zip(texts, tokenizer.encode_batch(starts), strict=True):
        read = reach
        # Near where a text is cut, its tokens may differ from those of the whole.
        while read < len(text) and not (encoding.overflowing and _end(encoding) < read - 200):
            read *= 4
            encoding = tokenizer.encode(spelled_out(text[:read], emoji))
        offsets = in_the_original(encoding.offsets, text[:read], emoji)
        rows.append(_token_row(text, encoding, offsets, region))
    return rows


def _end(encoding: "Encoding") -> int:
    return int(max(end for _, end in encoding.offsets))


def _token_row(text: str, encoding: "Encoding", offsets: Offsets, region: int) -> Row:
    bounds = np.full((len(encoding), 3), region, dtype=np.int64)
    bounds[:, :2] = offsets or 0
    if not text.isascii():
        # Normalisers drop combining marks from offsets, which would cut an accent off its letter.
        for bound in bounds:
            while 0 < bound[1] < len(text) and unicodedata.category(text[bound[1]]) == "Mn":
                bound[1] += 1
    return Row(text, np.array(encoding.ids, dtype=np.int64), bounds, bool(encoding.overflowing))

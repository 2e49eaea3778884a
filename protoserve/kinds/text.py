"""Texts. Spans count Unicode code points, as Python's indexing does."""

import unicodedata
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import PositiveInt

from protoserve.errors import InputError
from protoserve.kinds._elements import Elements
from protoserve.kinds._sequences import Row, Sequences
from protoserve.kinds._spec import Cutter, Spec, listed, quoted
from protoserve.tables.columns import Cells

if TYPE_CHECKING:
    from tokenizers import Encoding, Tokenizer


class WrittenSpec(Spec, frozen=True):
    """What all inputs that are strings share."""

    max_length: PositiveInt  # elements in each string

    text_names: ClassVar[tuple[str, ...]] = ("text",)

    def json_form(self, longest_text: int) -> dict[str, Any]:
        return {"type": "string", "minLength": 1, "maxLength": longest_text}

    def subject(self, evidence: dict[str, Any], source: Any) -> str:
        pieces = self.excerpts(source, evidence["spans"])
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

    noun = "a text"
    cells = Cells(texts=1)

    def cutting(self, tokenizer: str | None) -> Callable[[Sequence[Any]], Elements]:
        from tokenizers import Tokenizer

        opened = Tokenizer.from_str(tokenizer or "")
        opened.no_padding()
        opened.enable_truncation(self.max_length)
        return partial(self._cut, opened)

    def _cut(self, tokenizer: "Tokenizer", inputs: Sequence[Any]) -> Sequences:
        texts = [checked_text(value, i) for i, value in enumerate(inputs)]
        encodings = tokenizer.encode_batch(texts)
        rows = [token_row(text, encodings[i], i) for i, text in enumerate(texts)]
        return Sequences(rows, self.pad_id, self.neutral_id, self.pad_left)

    def example(self) -> Any:
        return "A short text."


SPEC = TextSpec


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


def token_row(text: str, encoding: "Encoding", row: int, region: int = 0) -> Row:
    if not encoding.ids:
        raise InputError("the text holds only invisible characters. Leave it out.", row)
    bounds = np.full((len(encoding.ids), 3), region, dtype=np.int64)
    bounds[:, :2] = encoding.offsets
    if not text.isascii():
        # Normalisers drop combining marks from offsets, which would cut an accent off its letter.
        for bound in bounds:
            while 0 < bound[1] < len(text) and unicodedata.category(text[bound[1]]) == "Mn":
                bound[1] += 1
    return Row(text, np.array(encoding.ids, dtype=np.int64), bounds, bool(encoding.overflowing))

"""Texts and pairs of texts. Spans count Unicode code points, as Python's indexing does."""

import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from protoserve.errors import InputError
from protoserve.inputs.elements import Row, Sequences
from protoserve.inputs.spec import TextSpec

if TYPE_CHECKING:
    from tokenizers import Encoding, Tokenizer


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


def open_tokenizer(definition: str, spec: TextSpec) -> "Tokenizer":
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(definition)
    tokenizer.no_padding()
    tokenizer.enable_truncation(spec.max_length)
    return tokenizer


def _row(text: str, encoding: "Encoding", row: int, region: int = 0) -> Row:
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


def _pair(value: Any, row: int, tokenizer: "Tokenizer") -> Row:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise InputError("this model takes a pair: a list of two strings.", row)
    first, second = (
        _row(text, tokenizer.encode(checked_text(text, row)), row, side)
        for side, text in enumerate(value)
    )
    return Row(
        list(value),
        np.concatenate([first.values, second.values]),
        np.concatenate([first.bounds, second.bounds]),
        first.truncated or second.truncated,
    )


def cut_texts(inputs: Sequence[Any], spec: TextSpec, tokenizer: "Tokenizer") -> Sequences:
    if spec.kind == "pair":
        rows = [_pair(value, i, tokenizer) for i, value in enumerate(inputs)]
        return Sequences(rows, spec.pad_id, spec.neutral_id, names=("first", "second"))
    texts = [checked_text(value, i) for i, value in enumerate(inputs)]
    encodings = tokenizer.encode_batch(texts)
    rows = [_row(text, encodings[i], i) for i, text in enumerate(texts)]
    return Sequences(rows, spec.pad_id, spec.neutral_id, spec.pad_left)

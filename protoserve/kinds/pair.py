"""Pairs of texts: each side's tokens, one after the other."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from protoserve.errors import InputError
from protoserve.kinds._sequences import Row, Sequences
from protoserve.kinds._spec import json_list
from protoserve.kinds.text import TextSpec, check_visible, checked_text, token_rows
from protoserve.tables.columns import Cells

if TYPE_CHECKING:
    from tokenizers import Tokenizer


class PairSpec(TextSpec, frozen=True):
    kind: str = "pair"

    noun = "a pair of texts"
    cells = Cells(texts=2)
    text_names = ("first", "second")

    def _cut(self, tokenizer: "Tokenizer", inputs: Sequence[Any]) -> Sequences:
        pairs = [_checked_pair(value, i) for i, value in enumerate(inputs)]
        sides = [
            token_rows(tokenizer, [pair[i] for pair in pairs], self.emoji, i) for i in range(2)
        ]
        for side in sides:
            check_visible([len(row.values) for row in side])
        rows = list(map(_joined, *sides))
        return Sequences(rows, self.pad_id, self.neutral_id, names=self.text_names)

    def example(self) -> Any:
        return ["A first text.", "A second text."]

    def json_form(self, longest_text: int) -> dict[str, Any]:
        return json_list(super().json_form(longest_text), 2, 2)


SPEC = PairSpec


def _checked_pair(value: Any, row: int) -> list[str]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise InputError("this model takes a pair: a list of two strings.", row)
    return [checked_text(text, row) for text in value]


def _joined(first: Row, second: Row) -> Row:
    return Row(
        [first.source, second.source],
        np.concatenate([first.values, second.values]),
        np.concatenate([first.bounds, second.bounds]),
        first.truncated or second.truncated,
    )

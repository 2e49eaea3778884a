"""Texts that are read a phrase at a time. No phrase is seen together with another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from pydantic import PositiveInt

from protoserve._core.arrays import Array
from protoserve.kinds._clauses import phrases
from protoserve.kinds._elements import Apart, Elements, Layout
from protoserve.kinds._sequences import Listed, Row, Sequences, text_layout
from protoserve.kinds._spec import Cutter, quoted
from protoserve.kinds.text import TextSpec, check_visible, open_tokenizer, token_rows

if TYPE_CHECKING:
    from tokenizers import Tokenizer


class Document(NamedTuple):
    text: str
    bounds: Array  # (phrase, 2)
    values: Sequence[Row]  # its phrases
    truncated: bool


@dataclass(frozen=True)
class Documents(Listed):
    rows: Sequence[Document]
    spec: "PhrasesSpec"

    def apart(self) -> Apart:
        spec, counts = self.spec, self.lengths
        every = [phrase for row in self.rows for phrase in row.values]
        scales = counts.clip(min=1).astype(np.float32) ** np.float32(-spec.length_power)
        return Apart(Sequences(every, spec.pad_id, spec.neutral_id, spec.pad_left), counts, scales)

    def feed(self) -> dict[str, Array]:
        return self.apart().each.feed()

    def blanked(self, where: Array) -> Self:
        """The phrases are deleted."""
        rows = []
        for row, gone in zip(self.rows, where, strict=True):
            kept = np.flatnonzero(~gone[: len(row.values)])
            left = [row.values[i] for i in kept.tolist()]
            rows.append(row._replace(bounds=row.bounds[kept], values=left))
        return replace(self, rows=rows)

    def layout(self) -> Layout:
        return text_layout([row.bounds for row in self.rows])

    def source(self, row: int) -> Any:
        return self.rows[row].text


class PhrasesSpec(TextSpec, frozen=True):
    """`max_length` counts phrases."""

    kind: str = "phrases"
    longest_phrase: PositiveInt = 160  # in Latin letters
    phrase_tokens: PositiveInt = 256
    length_power: float = 0.5  # each of n phrases counts by n to the minus this

    likens = True

    def cutting(self, tokenizer: str | None) -> Callable[[Sequence[Any]], Elements]:
        return partial(self._cut, open_tokenizer(tokenizer, self.phrase_tokens))

    def _cut(self, tokenizer: "Tokenizer", inputs: Sequence[Any]) -> Elements:
        texts = self.texts_of(inputs)
        found = [
            list(islice(phrases(text, self.longest_phrase), self.max_length + 1)) for text in texts
        ]
        every = [
            text[start:end]
            for text, own in zip(texts, found, strict=True)
            for start, end in own[: self.max_length]
        ]
        coming, rows = iter(token_rows(tokenizer, every, self.emoji)), []
        for text, own in zip(texts, found, strict=True):
            read = list(islice(coming, min(len(own), self.max_length)))
            seen = [i for i, phrase in enumerate(read) if len(phrase.values)]
            cut = len(own) > self.max_length or any(phrase.truncated for phrase in read)
            rows.append(Document(text, np.array(own)[seen], [read[i] for i in seen], cut))
        check_visible([len(row.values) for row in rows])
        return Documents(rows, self)

    def subject(self, evidence: dict[str, Any], source: Any) -> str:
        return quoted(" ".join(self.excerpts(source, evidence["spans"])), 100)

    def disturbed(
        self, elements: Elements, cut: Cutter, rng: np.random.Generator
    ) -> dict[str, Elements]:
        return {}


SPEC = PhrasesSpec

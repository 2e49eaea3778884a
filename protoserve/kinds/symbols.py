"""Symbol strings, such as proteins. Case is ignored and white space is skipped."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from protoserve.kinds._elements import Elements
from protoserve.kinds._sequences import Row, Sequences, even_bounds
from protoserve.kinds.text import WrittenSpec, checked_text
from protoserve.tables.columns import Cells

UNKNOWN = 1


class SymbolsSpec(WrittenSpec, frozen=True):
    """One element to a character. Id 0 pads, 1 is unknown, and the alphabet follows."""

    kind: Literal["symbols"] = "symbols"
    alphabet: str

    noun = "a string of symbols"
    cells = Cells(texts=1, fasta=True)

    def cutting(self, tokenizer: str | None) -> Callable[[Sequence[Any]], Elements]:
        return partial(_cut, spec=self)

    def example(self) -> Any:
        return self.alphabet

    def subject(self, evidence: dict[str, Any], source: Any) -> str:
        longest_first = sorted(evidence["spans"], key=lambda span: span["start"] - span["end"])
        return super().subject({"spans": longest_first}, source)


SPEC = SymbolsSpec


def alphabet_of(strings: Sequence[str]) -> str:
    return "".join(sorted({c for text in strings for c in set(text.upper()) if not c.isspace()}))


def _cut(inputs: Sequence[Any], spec: SymbolsSpec) -> Sequences:
    ids = {symbol: i for i, symbol in enumerate(spec.alphabet, start=UNKNOWN + 1)}
    rows = []
    for index, value in enumerate(inputs):
        text = checked_text(value, index)
        places = [i for i, symbol in enumerate(text) if not symbol.isspace()]
        kept = places[: spec.max_length]
        values = np.array([ids.get(text[i].upper(), UNKNOWN) for i in kept], dtype=np.int64)
        rows.append(Row(text, values, even_bounds(len(text), 1)[kept], len(kept) < len(places)))
    return Sequences(rows, neutral_value=UNKNOWN)

"""Symbol strings, such as proteins. Case is ignored and white space is skipped."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from protoserve.inputs.elements import Row, Sequences, even_bounds
from protoserve.inputs.spec import SymbolsSpec
from protoserve.inputs.text import checked_text

UNKNOWN = 1


def alphabet_of(strings: Sequence[str]) -> str:
    return "".join(sorted({c for text in strings for c in set(text.upper()) if not c.isspace()}))


def cut_symbols(inputs: Sequence[Any], spec: SymbolsSpec) -> Sequences:
    ids = {symbol: i for i, symbol in enumerate(spec.alphabet, start=UNKNOWN + 1)}
    rows = []
    for index, value in enumerate(inputs):
        text = checked_text(value, index)
        places = [i for i, symbol in enumerate(text) if not symbol.isspace()]
        kept = places[: spec.max_length]
        values = np.array([ids.get(text[i].upper(), UNKNOWN) for i in kept], dtype=np.int64)
        rows.append(Row(text, values, even_bounds(len(text), 1)[kept], len(kept) < len(places)))
    return Sequences(rows, neutral_value=UNKNOWN)

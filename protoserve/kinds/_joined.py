"""A text that is made of several columns, such as a subject and a body."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from protoserve.errors import InputError
from protoserve.kinds._spans import Spans

SEPARATOR = "\n"


class Joined(str):
    """The model reads the columns as one text. Their spans are then told by column."""

    columns: dict[str, str]

    @classmethod
    def of(cls, columns: Mapping[str, str]) -> Self:
        text = cls(SEPARATOR.join(filter(None, columns.values())))
        text.columns = dict(columns)
        return text


def joined(value: Any, names: Sequence[str], row: int) -> Joined:
    """From texts by their columns' names, or in their order. A lone text is the last column."""
    if isinstance(value, Joined):
        value = value.columns
    elif isinstance(value, str):
        value = {names[-1]: value}
    elif isinstance(value, list | tuple) and len(value) == len(names):
        value = dict(zip(names, value, strict=True))
    is_fit = isinstance(value, dict) and value.keys() <= set(names)
    if not is_fit or not all(isinstance(text, str | None) for text in value.values()):
        raise InputError(f"this model takes a string, or strings as {', '.join(names)}.", row)
    return Joined.of({name: value.get(name) or "" for name in names})


def by_column(spans: Spans, texts: Sequence[Joined]) -> Spans:
    """`texts` has the text of each span. One that runs across two columns becomes two."""
    found = []
    for owner, start, end, text in zip(*spans[:3], texts, strict=True):
        for column, own in enumerate(text.columns.values()):
            if own and start < len(own) and end > 0:
                found.append((owner, max(start, 0), min(end, len(own)), column))
            passed = len(own + SEPARATOR) if own else 0
            start, end = start - passed, end - passed
    return Spans._make(np.array(found, np.int64).reshape(-1, 4).T)

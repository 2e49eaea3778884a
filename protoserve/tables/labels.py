"""Labels as people type them, and as programs write them."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from protoserve.errors import InputError, InputWarning
from protoserve.tables.numbers import number

_NO_LABEL = re.compile(r"nan|nat|null|<na>|#?n/a|#(div/0|value|ref|num|null)!|#name\?", re.I)
_DOUBTFUL = ("NA", "?", "-")  # a class in some data, and no label in other


def label_of(cell: Any) -> str | None:
    """One name for 1, 1.0 and [1], which is how programs write the same class."""
    cell = cell.tolist() if isinstance(cell, np.ndarray) else cell
    text = "" if cell is None or cell != cell else str(cell).strip()
    if alone := re.fullmatch(r"\[(?:\d+|'[^']*'|\"[^\"]*\"|)\]", text):
        text = alone[0][1:-1].strip("'\"")
    value = number(text)
    if value is not None and value.is_integer() and not text.isdigit():
        return str(int(value))
    return text or None


def _where(places: Sequence[str]) -> str:
    others = ", ".join(place.rpartition(" ")[2] for place in places[1:5])
    return ", ".join(filter(None, [places[0], others])) + (
        f" and {len(places) - 5:,} more" * (len(places) > 5)
    )


def _key(label: str) -> str:
    """Single letters keep their case: to a cardiologist, f is not F."""
    label = unicodedata.normalize("NFKC", label).removesuffix(".")
    return " ".join(label.casefold().split()) if len(label) > 1 else label


def settled(
    labels: Sequence[str | None], places: Sequence[str], classes: Sequence[str]
) -> list[str | None]:
    """One spelling for each class, which is that of `classes` if they have it.

    None marks a row to leave out.
    """
    found: dict[str | None, list[str]] = {}
    for label, place in zip(labels, places, strict=True):
        found.setdefault(label, []).append(place)
    if None in found:
        raise InputError(
            f"{_where(found[None])}: the label is missing. Fill it in or drop the row."
        )
    counts = Counter(filter(None, labels))
    usual = {_key(label): label for label in reversed([*classes, *dict(counts.most_common())])}
    spelt: dict[str | None, str | None] = {}
    for label in counts:
        where, spelt[label], note = _where(found[label]), label, ""
        if label in classes:
            continue
        if re.fullmatch(r"\[.*,.*\]|\{.*:.*\}", label, re.S):
            raise InputError(
                f"{where}: the label is a list, and a row has one class. Keep one, "
                "or train the recipe `text`, which takes tags."
            )
        if _NO_LABEL.fullmatch(label):
            spelt[label], note = None, f"{label!r} is no label, so those rows are left out."
        elif (other := usual[_key(label)]) != label:
            spelt[label], note = other, f"the label {label!r} is read as {other!r}."
        elif label in _DOUBTFUL:
            note = f"{label!r} is taken for a class. If it means no label, drop those rows."
        if note:
            warnings.warn(f"{where}: {note}", InputWarning, stacklevel=1)
    return [spelt[label] for label in labels]

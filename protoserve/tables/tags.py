"""Several labels to a row: as a list, or joined by a separator."""

import ast
import re
from collections.abc import Sequence
from itertools import islice

from protoserve.errors import InputError
from protoserve.tables.labels import label_of, settled

_USUAL_SEPARATORS = (";", "|", ",")


def is_list(label: str | None) -> bool:
    return bool(re.fullmatch(r"\[.*,.*\]", label or "", re.S))


def _tags_in(label: str | None, separator: str | None, place: str) -> list[str]:
    if not is_list(label):
        parts = (label or "").split(separator) if separator else [label or ""]
        return list(filter(None, map(label_of, parts)))
    try:
        tags = list(map(label_of, ast.literal_eval(label or "")))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise InputError(f'{place}: the tags are no valid list. Write ["a", "b"].') from None
    if len(set(tags)) < len(tags) and set(tags) <= {"0", "1", "True", "False"}:
        raise InputError(f"{place}: the label is a list of flags. List the tags by their names.")
    return list(filter(None, tags))


def read_tags(
    labels: Sequence[str | None], places: Sequence[str], separator: str | None, known: Sequence[str]
) -> list[list[str]]:
    """Each row's tags, with one spelling for each. An empty cell is a row with none."""
    found = [_tags_in(label, separator, place) for label, place in zip(labels, places, strict=True)]
    every_place = [place for tags, place in zip(found, places, strict=True) for _ in tags]
    spelt = iter(settled([tag for tags in found for tag in tags], every_place, known))
    return [sorted(set(filter(None, islice(spelt, len(tags))))) for tags in found]


def check_not_joined(labels: Sequence[str | None], places: Sequence[str]) -> None:
    """Refuse `a;b` as a class of its own, where `a` and `b` also stand apart or the other way."""
    distinct = set(filter(None, labels))
    for separator in _USUAL_SEPARATORS:
        parts = {one: [part.strip() for part in one.split(separator)] for one in sorted(distinct)}
        for label, own in parts.items():
            if len(own) == 1:
                continue
            reordered = any(other != own and set(other) == set(own) for other in parts.values())
            if set(own) <= distinct or reordered:
                raise InputError(
                    f"{places[labels.index(label)]}: the label {label!r} looks like several tags. "
                    f"Train the recipe `text` with --tag-separator '{separator}', or rename the "
                    "class."
                )

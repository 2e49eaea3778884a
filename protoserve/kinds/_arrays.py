"""Inputs of one size, held as arrays with a row for each."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from protoserve._core.arrays import Array
from protoserve.errors import InputError
from protoserve.kinds._elements import Measure, Views
from protoserve.kinds._spec import numbers
from protoserve.kinds.calipers import Readings


@dataclass(frozen=True)
class Arrays:
    elements: ClassVar[int]

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    @property
    def lengths(self) -> Array:
        return np.full(len(self), self.elements)

    @property
    def truncated(self) -> Array:
        return np.zeros(len(self), dtype=bool)

    def take(self, rows: Array | slice) -> Self:
        return type(self)(*[column[rows] for column in vars(self).values()])

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> Self:
        if len(pieces) == 1:
            return pieces[0]
        return cls(*(np.concatenate([getattr(p, c.name) for p in pieces]) for c in fields(cls)))

    def measures(self, masks: Array, rows: Array, readings: Readings | None) -> dict[str, Measure]:
        return {}

    def views(self) -> Views | None:
        return None

    def apart(self) -> None:
        return None


def sized(value: Any, name: str, size: tuple[int, int], row: int) -> Array:
    """A field of an input, as a flat list of between `size` numbers."""
    array, (fewest, most) = numbers(value, name, row), size
    if array.ndim != 1 or not fewest <= len(array) <= most:
        count = most if fewest == most else f"{fewest} to {most}"
        raise InputError(f"{name} must be a list of {count} numbers.", row)
    return array


def check_fields(value: Any, needed: set[str], known: Sequence[str], what: str, row: int) -> None:
    if not isinstance(value, dict) or not needed <= value.keys():
        raise InputError(
            f"this model takes {what}: an object with {', '.join(sorted(needed))}. "
            "For a raw signal, use ecg.score or POST /ecg/score.",
            row,
        )
    if unknown := [name for name in value if name not in known]:
        raise InputError(f"{what} has no field {unknown[0]!r}; it has {', '.join(known)}.", row)


def lead_name(value: dict[str, Any], row: int) -> str:
    if not isinstance(name := value.get("lead", ""), str) or len(name) > 200:
        raise InputError("lead must be a name of up to 200 characters.", row)
    return name


def short(values: Array) -> list[Any]:
    """As JSON, to five digits of the largest."""
    largest = float(np.abs(values).max(initial=0)) or 1
    return list(values.astype(np.float64).round(4 - int(np.floor(np.log10(largest)))).tolist())

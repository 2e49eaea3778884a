"""What a row is, and the kinds of figure that it makes of counts."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from scorecard.card import Card


@dataclass(frozen=True)
class Totals:
    """Each count's sum over the records, for each draw of them."""

    records: list[Counter[str]]
    draws: Array

    def __getitem__(self, kind: str) -> Array:
        return np.asarray(self.draws @ np.array([counts[kind] for counts in self.records], float))


class Figure(NamedTuple):
    value: Callable[[Totals], Array]
    errors: tuple[str, ...]  # the counts whose strips are shown
    false: str | None = None  # the count of its false findings
    lower_is_better: bool = False


def f1(name: str) -> Figure:
    right, missed, false = f"right {name}", f"missed {name}", f"false {name}"
    return Figure(
        lambda n: 2 * n[right] / (2 * n[right] + n[missed] + n[false]), (false, missed), false
    )


def share(right: str, wrong: str) -> Figure:
    return Figure(lambda n: n[right] / (n[right] + n[wrong]), (wrong,))


def sensitivity(name: str) -> Figure:
    return share(f"right {name}", f"missed {name}")


def predictivity(name: str) -> Figure:
    return share(f"right {name}", f"false {name}")._replace(false=f"false {name}")


def rate(errors: str, among: str, per: float = 1) -> Figure:
    """So many `errors` for each `per` of `among`."""
    return Figure(lambda n: n[errors] / n[among] * per, (errors,), errors, lower_is_better=True)


def hourly(errors: str) -> Figure:
    return rate(errors, "seconds", 3600)


def mean(*figures: Figure) -> Figure:
    errors = tuple(kind for figure in figures for kind in figure.errors)
    return Figure(lambda n: np.mean([figure.value(n) for figure in figures], axis=0), errors)


@dataclass(frozen=True)
class Row:
    name: str
    sets: tuple[str, ...]  # a record's counts in these are added
    figure: Figure
    goal: float | None = None
    without: str | None = None  # a record

    def records(self, card: Card) -> dict[str, Counter[str]]:
        """Empty unless the card has all of its sets."""
        records: dict[str, Counter[str]] = defaultdict(Counter)
        for name in self.sets if set(self.sets) <= set(card.sets) else ():
            for record, counts in card.sets[name].items():
                records[record].update(counts)
        return {
            record: counts for record, counts in sorted(records.items()) if record != self.without
        }

    def values(self, records: list[Counter[str]], draws: Array) -> Array:
        """`draws` is (draw, record): how often each is drawn. A figure of nothing is NaN."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.figure.value(Totals(records, draws))

    def value(self, card: Card) -> float:
        records = list(self.records(card).values())
        return float(self.values(records, np.ones((1, len(records))))[0])

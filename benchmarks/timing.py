"""Timing rivals in the same run, turn about, so that a busy moment hits them alike."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array


class Spread(NamedTuple):
    median: float
    lowest: float
    highest: float

    def __str__(self) -> str:
        decimals = 0 if self.median >= 100 else 1 if self.median >= 10 else 2
        return "{} ({}–{})".format(*(f"{value:,.{decimals}f}" for value in self))


class Row(NamedTuple):
    """Ours beside a rival. The goal is for the ratio, and is written as `≥ 2`."""

    work: str
    ours: Spread
    rival: str
    theirs: Spread
    ratio: Spread
    goal: str


def race(rivals: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, Array]:
    """Seconds for each round, after one to warm up."""
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds + 1):
        for name, work in rivals.items():
            start = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - start)
    return {name: np.array(times[1:]) for name, times in seconds.items()}


def spread(values: Array) -> Spread:
    return Spread(float(np.median(values)), float(values.min()), float(values.max()))


def row(
    work: str, ours: Array, rival: str, theirs: Array, goal: str = "", invert: bool = False
) -> Row:
    """The ratio is that of the two medians, with the range of the rounds' own. It is printed."""
    over, under = (theirs, ours) if invert else (ours, theirs)
    ratio = spread(over / under)._replace(median=float(np.median(over) / np.median(under)))
    made = Row(work, spread(ours), rival, spread(theirs), ratio, goal)
    print(*made, sep=" | ", flush=True)
    return made

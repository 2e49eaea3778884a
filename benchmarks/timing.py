"""Timing rivals in the same run, turn about, so that a busy moment hits them alike."""

import time
from collections.abc import Callable, Mapping

import numpy as np

from protoserve._core.arrays import Array


def race(rivals: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, Array]:
    """Seconds for each round, after one to warm up."""
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds + 1):
        for name, work in rivals.items():
            start = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - start)
    return {name: np.array(times[1:]) for name, times in seconds.items()}


def spread(values: Array, middle: float | None = None) -> str:
    """The median, and the range."""
    middle = float(np.median(values)) if middle is None else middle
    decimals = 0 if middle >= 100 else 1 if middle >= 10 else 2
    return "{} ({}–{})".format(
        *(f"{x:,.{decimals}f}" for x in (middle, values.min(), values.max()))
    )


def row(
    work: str, ours: Array, rival: str, theirs: Array, target: str = "", invert: bool = False
) -> None:
    """The ratio is that of the two medians, with the range of the rounds' own."""
    over, under = (theirs, ours) if invert else (ours, theirs)
    ratio = spread(over / under, np.median(over) / np.median(under))
    print(
        f"| {work} | {spread(ours)} | {rival} | {spread(theirs)} | {ratio} | {target} |", flush=True
    )

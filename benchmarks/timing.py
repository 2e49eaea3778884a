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


def spread(values: Array) -> str:
    """The median, and the range."""
    decimals = 0 if np.median(values) >= 100 else 1 if np.median(values) >= 10 else 2
    middle, low, high = (
        f"{value:,.{decimals}f}" for value in (np.median(values), values.min(), values.max())
    )
    return f"{middle} ({low}–{high})"


def row(
    work: str, ours: Array, rival: str, theirs: Array, target: str = "", invert: bool = False
) -> None:
    ratio = theirs / ours if invert else ours / theirs
    print(
        f"| {work} | {spread(ours)} | {rival} | {spread(theirs)} | {spread(ratio)} | {target} |",
        flush=True,
    )

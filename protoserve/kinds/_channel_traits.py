"""Evidence about a whole channel of a series: its level, spread or frequency."""

import math
from typing import Any

import numpy as np

from protoserve._core.arrays import Array
from protoserve.kinds._elements import Measure

TRAITS = ("level", "spread", "frequency")  # the graph counts them from 1
_STEADY, _CONSTANT = 0.3, 1e-3  # of the channel's standard deviation in training


def in_the_callers_units(
    traits: Array, measures: Array, means: Array, stds: Array, fs: float | None
) -> dict[str, Measure]:
    """Each argument but `fs` has a row for each piece of evidence. `measures` are the graph's."""
    level, spread = means + measures[:, 0] * stds, measures[:, 1] * stds
    cycles = measures[:, 2].clip(min=1e-9)
    figures = [
        {"mean": level, "std": spread},
        {"std": spread},
        {"hz": cycles * fs} if fs else {"period": 1 / cycles},
    ]
    return {
        name: Measure(list(own), np.stack(list(own.values()), axis=1), traits == number)
        for number, (name, own) in enumerate(zip(TRAITS, figures, strict=True), start=1)
    }


def _to_the_digit_of(value: float, step: float) -> str:
    return f"{value:z.{max(-math.floor(math.log10(step)), 0)}f}"


def _two_digits(value: float) -> str:
    return _to_the_digit_of(value, value / 10)


def trait_words(evidence: dict[str, Any], usual_std: float) -> str | None:
    """What the channel does, or None for evidence about a stretch."""
    if level := evidence.get("level"):
        verb = "stays near" if level["std"] < _STEADY * usual_std else "averages"
        return f"{verb} {_to_the_digit_of(level['mean'], usual_std / 3)}"
    if spread := evidence.get("spread"):
        is_constant = spread["std"] <= _CONSTANT * usual_std
        return "is constant" if is_constant else f"varies by about {_two_digits(spread['std'])}"
    if not (frequency := evidence.get("frequency")):
        return None
    if "hz" in frequency:
        return f"repeats about {_two_digits(frequency['hz'])} times a second"
    return f"repeats about every {_two_digits(frequency['period'])} samples"

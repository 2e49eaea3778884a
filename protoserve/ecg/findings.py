"""What a network or a rule has found in a stretch of time, before it is joined into an episode."""

from typing import Any, NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.results import Results
from protoserve.results.outputs import Outputs


class Finding(NamedTuple):
    label: str
    start_s: float
    end_s: float
    merit: float  # of `example`, against the others of its episode
    example: Results  # one row, which explains it
    sure: bool = True  # if not, it only lengthens an episode that another finding makes
    rule: str | None = None  # None if a network decided
    waves_bpm: float | None = None  # the rate of a window's waves, for where few beats are found


Findings = list[tuple[int, Finding]]  # each with its stream


def positions(samples: Array, fs: float) -> dict[str, Array]:
    """The columns that lead a row of results."""
    return {"sample": samples, "time": (samples / fs).round(3)}


def one_row(results: Results, row: int) -> Results:
    """A copy, which keeps none of the other rows alive."""

    def own(column: Array | None) -> Any:
        return None if column is None else column[row : row + 1].copy()

    inputs = results.elements
    return Results(
        results.bundle,
        results.bias,
        type(inputs)(*map(own, vars(inputs).values())),
        Outputs._make(map(own, results.outputs)),
        {name: own(column) for name, column in results.leading.items()},
        corrected=own(results.corrected),
    )


def margins(logits: Array, label: int) -> Array:
    """How far a class leads the best of the others."""
    return np.asarray(logits[..., label] - np.delete(logits, label, axis=-1).max(axis=-1))

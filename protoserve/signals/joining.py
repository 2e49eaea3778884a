"""From a label for each window to episodes. A few doubtful windows do not split one."""

from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from protoserve._core.arrays import Array

# In logits. Training labels a window if three quarters of it lie in an episode, so the shortest
# episode that a model learns has three windows. Those outweigh two changes, and two windows cannot.
_SUREST_WINDOW, _CHANGE = 2.5, 3.0


@dataclass(frozen=True)
class Run:
    """Windows in a row with one label, and the surest of them."""

    label: int
    first: int
    last: int
    costs: Array  # (class,): of giving all these windows that label
    sure: float
    number: int
    window: Array


def _merged(runs: list[Run], label: int) -> Run:
    surest = max(runs, key=lambda run: (run.label == label, run.sure))
    costs = np.sum([run.costs for run in runs], axis=0)
    return replace(surest, first=runs[0].first, last=runs[-1].last, costs=costs)


def extend(runs: list[Run], number: int, logits: Array, sure: float, window: Array) -> None:
    """Add the next window. Only the surest one of a run is kept."""
    label, costs = int(logits.argmax()), (logits.max() - logits).clip(max=_SUREST_WINDOW)
    new = Run(label, number, number, costs, sure, number, window.copy())
    goes_on = runs and (runs[-1].label, runs[-1].last + 1) == (label, number)
    runs.append(_merged([runs.pop(), new], label) if goes_on else new)


def _cheapest_labels(runs: list[Run]) -> list[int]:
    """Viterbi's path, on which every change of label has its cost."""
    totals, origins = np.zeros(len(runs[0].costs)), []
    for run in runs:
        after_a_change = totals.min() + _CHANGE
        origins.append(np.where(totals <= after_a_change, np.arange(len(totals)), totals.argmin()))
        totals = np.minimum(totals, after_a_change) + run.costs
    labels = [int(totals.argmin())]
    for origin in origins[:0:-1]:
        labels.append(int(origin[labels[-1]]))
    return labels[::-1]


def joined(runs: list[Run]) -> list[Run]:
    """Nothing is joined across a gap in the recording."""
    unbroken: list[list[Run]] = []
    for run in runs:
        if not unbroken or unbroken[-1][-1].last + 1 != run.first:
            unbroken.append([])
        unbroken[-1].append(run)
    return [
        _merged([run for _, run in members], label)
        for own in unbroken
        for label, members in groupby(zip(_cheapest_labels(own), own, strict=True), lambda x: x[0])
    ]

"""Where a recording's extremes lie, so that a reader can check them."""

from typing import NamedTuple

import numpy as np

from protoserve.bundle.pipeline import Rules
from protoserve.ecg.summary.rates import moving_rates
from protoserve.ecg.summary.stretches import Stretch, runs_of


class Landmark(NamedTuple):
    name: str
    figure: str
    first: int  # the samples of its first and last beats
    last: int


def landmarks(whole: Stretch, rules: Rules) -> list[Landmark]:
    found, samples = [], whole.samples.tolist()
    for label in "VS":
        spans = runs_of(whole, label)
        if len(spans):
            first, last = spans[np.diff(spans).argmax()].tolist()
            figure = f"{last - first + 1} beats"
            found.append(Landmark(f"Longest run of {label}", figure, samples[first], samples[last]))
    rates = moving_rates(whole, rules)
    if not np.isnan(rates).all():
        for name, last in (("Highest", np.nanargmax(rates)), ("Lowest", np.nanargmin(rates))):
            ends = samples[max(last - rules.rate_intervals, 0)], samples[last]
            figure = f"{rates[last]:.0f} a minute over {rules.rate_intervals} intervals"
            found.append(Landmark(f"{name} rate", figure, *ends))
    return found

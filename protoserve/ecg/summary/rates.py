"""Heart rates, from the intervals that can be trusted."""

import numpy as np

from protoserve._core.arrays import Array, moving_sum
from protoserve.bundle.pipeline import Rules
from protoserve.ecg.summary.stretches import Stretch, in_episodes

_NEAR = 0.12  # of an interval, within which another counts as equal


def _is_near(ours: Array, theirs: Array) -> Array:
    return np.asarray(np.abs(ours - theirs) < _NEAR * theirs)


def _doubtful(whole: Stretch, rules: Rules) -> Array:
    """The intervals beside a beat that may be false, or that may hide a missed one."""
    own_s = whole.rr_previous_s.astype(np.float32)
    before_s, next_s, later_s = (np.roll(own_s, shift) for shift in (1, -1, -2))
    unknown = (whole.labels == "Q") & ~in_episodes(whole, "paced")
    # Of any label: a false beat is often called V, and a true V there leaves the rate as it was.
    splits = _is_near(own_s + next_s, before_s) & _is_near(own_s + next_s, later_s)
    false = unknown | splits
    missed = _is_near(own_s, 2 * before_s) & _is_near(own_s, 2 * next_s) & (own_s < rules.pause_s)
    return np.asarray(false | np.roll(false, 1) | missed)


def moving_rates(whole: Stretch, rules: Rules) -> Array:
    """Beats a minute at each beat; NaN where an interval behind it is unknown or doubtful."""
    trusted_s = np.where(_doubtful(whole, rules), np.nan, whole.rr_previous_s)
    trusted_s[:1] = np.nan  # spoils the sums of too few intervals, also in a part of a recording
    total_s = moving_sum(trusted_s, rules.rate_intervals)
    return np.asarray(60 * rules.rate_intervals / np.maximum(total_s, 1e-3))


def heart_rate(rr_previous_s: Array, rates: Array) -> dict[str, float | None]:
    """The mean of some intervals, and the extremes of their `moving_rates`."""
    sound, rates = rr_previous_s[rr_previous_s > 0], rates[~np.isnan(rates)]
    if not len(sound):
        return {"lowest": None, "mean": None, "highest": None}
    mean = 60 / sound.mean()
    figures = {"lowest": rates.min(initial=mean), "mean": mean, "highest": rates.max(initial=mean)}
    return {name: round(float(value), 1) for name, value in figures.items()}

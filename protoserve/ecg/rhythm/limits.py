"""The heart rates that are normal for the person in a recording."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import AfterValidator, Field

from protoserve.bundle.pipeline import Rules
from protoserve.errors import UsageError

LOWEST_BPM, HIGHEST_BPM = 20, 300


class RateLimits(NamedTuple):
    slow_bpm: float  # below it lies bradycardia
    fast_bpm: float  # and above it tachycardia

    def allow(self, bpm: float) -> bool:
        return self.slow_bpm <= bpm <= self.fast_bpm


def adult_limits(rules: Rules) -> RateLimits:
    return RateLimits(rules.slow_bpm, rules.fast_bpm)


def checked_limits(limits: Any, name: str = "rate_limits") -> RateLimits | None:
    """`name` is what the caller's user knows them by."""
    if limits is None:
        return None
    try:
        slow, fast = np.asarray(limits, float).reshape(2).tolist()
    except (TypeError, ValueError):
        slow = fast = np.nan
    if not LOWEST_BPM <= slow < fast <= HIGHEST_BPM:
        raise UsageError(
            f"{name} must be two heart rates from {LOWEST_BPM} to {HIGHEST_BPM} a minute, the "
            "lower first. An infant's might be 90 and 180."
        )
    return RateLimits(slow, fast)


def _in_order(limits: list[float]) -> list[float]:
    if limits[0] >= limits[1]:
        raise ValueError("the lower rate must come first")
    return limits


_Bpm = Annotated[float, Field(ge=LOWEST_BPM, le=HIGHEST_BPM)]
# In a request.
RateLimitsField = (
    Annotated[list[_Bpm], Field(min_length=2, max_length=2), AfterValidator(_in_order)] | None
)

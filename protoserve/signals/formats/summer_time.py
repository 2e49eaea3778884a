"""Taking the changes to and from summer time out of a column of clock times."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from protoserve.signals.clock import Clock
from protoserve.signals.formats.packets import Pace, Rows

_HOUR_S, _LATEST_HOUR = 3600, 4
_SLACK_S = 0.03
_CHANGED = (
    "the clocks changed, and went {} an hour. The recording is read as continuous there. If it "
    "was not, give its times a zone."
)


def continuous(
    chunks: Iterable[Rows],
    pace: Pace,
    zone_changes: Mapping[float, float],
    clock: Clock,
    notes: list[str],
) -> Iterator[Rows]:
    """The changes join `clock`, as do the `zone_changes` that reading finds, by their stamps.

    With no zone to say so, a change is a step of just one hour, on the hour, in the night.
    """
    is_zoned = bool(clock.opening and clock.opening.tzinfo)
    slack_s = max(3 * pace.packet_rows / pace.rows_per_unit + 2 * pace.jitter, _SLACK_S)
    first = last = np.nan
    shift_s = 0.0
    changes: dict[float, float] = {}
    for values, times in chunks:
        stamped = np.flatnonzero(np.isfinite(times))
        stamps = np.append(last, times[stamped])
        first = stamps[1] if np.isnan(first) and len(stamped) else first
        last = stamps[-1]
        steps = np.diff(stamps)
        times = times - shift_s
        for i in [] if is_zoned else np.flatnonzero(np.abs(np.abs(steps) - _HOUR_S) < slack_s):
            hour = round(stamps[i] / _HOUR_S)
            if abs(stamps[i] - hour * _HOUR_S) < slack_s and hour % 24 <= _LATEST_HOUR:
                step_s = float(np.sign(steps[i]) * _HOUR_S)
                times[stamped[i] :] -= step_s
                shift_s += step_s
                changes[times[stamped[i]]] = step_s
                notes.append(_CHANGED.format("forward" if step_s > 0 else "back"))
        every = sorted({**changes, **zone_changes}.items())
        clock.changes[:] = [(round(float(at - first), 3), step_s) for at, step_s in every]
        yield Rows(values, times)

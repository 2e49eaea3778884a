"""Columns of numbers as a recording: which is the clock, which the ECG, and at what rate."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from protoserve._core.arrays import Array, latest
from protoserve.errors import InputError
from protoserve.signals.formats.lead_names import (
    choose_lead,
    names_an_ecg,
    other_leads,
    shown_name,
    without_unit,
)
from protoserve.signals.formats.recording import (
    BLOCK,
    Recording,
    gap,
    millivolts_in,
    settled_rate,
)

HEAD_ROWS = 20_000  # from which the columns' roles and the rate are told
_TIME = re.compile(r"time|stamp|elapsed|date|zeit|temps|tiempo|^(t|ms|s|secs?|seconds)(\b|_)")
_COUNTER = re.compile(r"^(n?seq|index|idx|n|#|row|unnamed: 0|sample ?(#|no|nr|number|_?index)\.?)$")
_FURTHEST_BACK_S = 10  # that a device's stamps may step
_STEPPED_BACK = "its time stamps step back. The samples were read in the order of their rows."
_SLOWEST_FS, _FASTEST_FS = 50, 20_000  # the rates by which a clock with no unit gets one
_HOUR_S, _LATEST_CHANGE_HOUR = 3600, 4
_CLOCKS_CHANGED = (
    "the clocks changed, and went {} an hour. The recording is read as continuous there. If it "
    "was not, give its times a zone."
)
_UNITS = {
    1e-9: ("ns", "nanoseconds"),
    1e-6: ("us", "µs", "μs", "microseconds"),
    1e-3: ("ms", "msec", "millis", "milliseconds"),
    1.0: ("s", "sec", "secs", "seconds"),
    60.0: ("min", "minutes"),
    3600.0: ("hours",),
}


@dataclass(frozen=True)
class Sheet:
    names: list[str]  # with any unit, as in "time (ms)"; empty where there is none
    head: Sequence[Array]  # the first rows of each column; clock times in seconds
    clocks: frozenset[int]  # columns that held dates or times of day
    read: Callable[[Sequence[int]], Iterator[list[Array]]]
    stated_fs: Sequence[float] = ()
    start: str | None = None
    timed: bool = True  # if not, a column of times says nothing of the rate or of gaps
    start_note: str | None = None
    # By a clock column's time, the seconds by which its zone's offset moved. Reading adds them.
    zone_changes: dict[float, float] = field(default_factory=dict)
    notes: Sequence[str] = ()  # warnings

    @classmethod
    def of(
        cls, names: list[str], columns: Sequence[Any], stated_fs: Sequence[float], start: str | None
    ) -> Self:
        """From columns of one length, which need only be sliced."""

        def read(wanted: Sequence[int], most: int = BLOCK) -> Iterator[list[Array]]:
            for row in range(0, max(len(columns[0]), 1), most):
                yield [np.asarray(columns[i][row : row + most], np.float64) for i in wanted]

        head = next(read(range(len(names)), HEAD_ROWS))
        return cls(names, head, frozenset(), read, stated_fs, start)

    def recording(self, fs: float | None, lead: str | None) -> Recording:
        return _recording_of(self, fs, lead)


def names_a_clock(name: str) -> bool:
    return not names_an_ecg(name) and any(one.search(name.lower()) for one in (_TIME, _COUNTER))


def _steps(times: Array) -> Array:
    """A row without a time belongs to the packet before it."""
    last = latest(np.isfinite(times))
    return np.diff(times[last[last >= 0]])


def _rises(values: Array) -> bool:
    steps = np.diff(values[np.isfinite(values)])
    return len(steps) > 1 and bool((steps >= 0).mean() > 0.99 and (steps > 0).mean() > 0.6)


def _rate(times: Array) -> tuple[float, float]:
    """Rows to a unit of time, and the least step that is a gap. Clocks round, jitter and repeat."""
    steps = _steps(times)
    least_gap = 3 * float(np.quantile(steps[steps > 0], 0.99, method="lower"))
    ticks = np.flatnonzero(steps)
    rows, spans = np.diff(ticks, prepend=-1), steps[ticks]
    even = np.abs(spans) < least_gap
    even[0] &= len(ticks) == 1 or rows[0] == 1  # the first packet of rows may be partial
    return float(rows[even].sum() / spans[even].sum()), least_gap


def _clock(sheet: Sheet, column: int) -> tuple[float, float, float] | None:
    """The column's rate in Hz, its unit in seconds and its least gap; None for a counter."""
    name, times = sheet.names[column].lower(), sheet.head[column]
    steps = _steps(times)
    if not (steps > 0).any() or (steps < 0).mean() > 0.4:
        return None
    words = re.findall(r"[^\W\d_]+", name)
    stated = [unit for unit, names in _UNITS.items() if any(word in names for word in words)]
    units = [1.0] if column in sheet.clocks else stated
    if not units and (steps == 1).mean() > 0.99:
        return None
    rate, least_gap = _rate(times)
    units = units or [
        unit for unit in (1.0, 1e-3, 1e-6, 1e-9) if _SLOWEST_FS <= rate / unit <= _FASTEST_FS
    ]
    units = units or [1.0] * bool(_TIME.search(name) and rate > 1)
    if not units:
        return None
    fs = rate / units[0]
    # A clock that prints few digits is off by up to one of them over the whole stretch.
    doubt = fs * (np.ptp(steps[np.abs(steps) < least_gap]) * rate / len(steps) + 1e-6)
    return (round(fs) if abs(fs - round(fs)) <= doubt else round(fs, 4)), units[0], least_gap


def _on_one_clock(
    chunks: Iterator[list[Array]], sheet: Sheet, least_gap: float, recording: Recording
) -> Iterator[list[Array]]:
    """Take the changes to and from summer time out of a column of clock times, and note them.

    With no zone to say so, a change is a step of just one hour, on the hour, in the night.
    """
    zoned = bool(re.search(r":\d\d[.\d]*[-+]\d\d:", sheet.start or ""))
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
        for i in [] if zoned else np.flatnonzero(np.abs(np.abs(steps) - _HOUR_S) < least_gap):
            hour = round(stamps[i] / _HOUR_S)
            if abs(stamps[i] - hour * _HOUR_S) < least_gap and hour % 24 <= _LATEST_CHANGE_HOUR:
                step_s = float(np.sign(steps[i]) * _HOUR_S)
                times[stamped[i] :] -= step_s
                shift_s += step_s
                changes[times[stamped[i]]] = step_s
                recording.notes.append(_CLOCKS_CHANGED.format("forward" if step_s > 0 else "back"))
        yield [values, times]
    every = sorted((changes | sheet.zone_changes).items())
    recording.clock_changes[:] = [(round(float(at - first), 3), step_s) for at, step_s in every]


def _with_gaps(
    chunks: Iterator[list[Array]],
    rows_per_unit: float,
    least_gap: float,
    fs: float,
    notes: list[str],
) -> Iterator[Array]:
    """A step forward that only makes up for a step back is no gap."""
    last, since, owed = np.nan, 0, 0.0  # the latest time, the rows since, and the time stepped back
    for values, times in chunks:
        filled = ~(np.isnan(values) & np.isnan(times))  # the rest are a spreadsheet's empty rows
        values, times = values[filled], times[filled]
        stamped = np.flatnonzero(np.isfinite(times))
        steps = np.diff(times[stamped], prepend=last)
        last = times[stamped[-1]] if len(stamped) else last
        ticks, steps = stamped[steps != 0], steps[steps != 0]
        rows, start = np.diff(ticks, prepend=-since), 0
        since = len(values) - ticks[-1] if len(ticks) else since + len(values)
        for i in np.flatnonzero(np.abs(steps) >= least_gap).tolist():
            owed -= steps[i] - rows[i] / rows_per_unit
            if owed * rows_per_unit > _FURTHEST_BACK_S * fs:
                raise InputError(
                    "its time column runs backwards. Sort the rows by time, or split the file."
                )
            if steps[i] < 0 and _STEPPED_BACK not in notes:
                notes.append(_STEPPED_BACK)
            if -owed >= least_gap / 2:
                yield values[start : ticks[i]]
                yield from gap(np.round(-owed * rows_per_unit), fs)
                start = ticks[i]
            owed = max(owed, 0)
        yield values[start:]


def _recording_of(sheet: Sheet, fs: float | None, lead: str | None) -> Recording:
    names = [name.strip() for name in sheet.names]
    numeric = [
        i
        for i, values in enumerate(sheet.head)
        if np.isfinite(values).any() or names_an_ecg(names[i])
    ]
    counters = [i for i in numeric if _COUNTER.search(names[i].lower())]
    timers = [
        i
        for i in numeric
        if i in sheet.clocks
        or (
            (len(names) > 1 and i not in counters and not names_an_ecg(names[i]))
            and (_TIME.search(names[i].lower()) or _rises(sheet.head[i]))
        )
    ]
    signals = [i for i in numeric if i not in counters + timers] or [
        i for i in range(len(names)) if i not in numeric
    ][:1]
    chosen = signals[choose_lead([names[i] for i in signals], lead)]
    shown = shown_name(names[chosen], lead) or f"column {chosen + 1}"
    # A device's own counter is steadier than the time of day at which a phone heard from it.
    clocks = [
        (i, clock)
        for i in sorted(timers, key=sheet.clocks.__contains__)
        if sheet.timed and (clock := _clock(sheet, i))
    ]
    rates = [*sheet.stated_fs, *(clock[0] for _, clock in clocks[:1])]
    if fs is None and rates and max(rates) > 1.02 * min(rates):
        raise InputError(f"it gives rates of both {min(rates):g} and {max(rates):g} Hz. Pass --fs.")
    notes = list(sheet.notes)
    rate = settled_rate(rates[0] if rates else None, fs, notes)

    def blocks() -> Iterator[Array]:
        if not clocks:
            return (values for (values,) in sheet.read([chosen]))
        timer, (own_fs, unit, least_gap) = clocks[0]
        chunks = sheet.read([chosen, timer])
        if timer in sheet.clocks and sheet.start:
            chunks = _on_one_clock(chunks, sheet, least_gap, recording)
        return _with_gaps(chunks, own_fs * unit, least_gap, rate, notes)

    others = other_leads([names[i] for i in signals], signals.index(chosen))
    # The last word may be a unit, though a bare V is a chest lead.
    unit = re.search(r"(?i)(?<![^\W_])([mµμun]v|(?<=[(\[])v)[)\]]?$", names[chosen])
    millivolts = millivolts_in(unit[1]) if unit else None
    channels = [without_unit(names[i]) for i in signals]
    recording = Recording(
        rate, shown, blocks, others, sheet.start, millivolts, notes, sheet.start_note, channels
    )
    return recording

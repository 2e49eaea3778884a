"""Times that a person wrote, placed on a recording's clock.

`9:35` may be a time of day, hours and minutes, or minutes and seconds, and 01/03/2025 two dates.
The times of one table are all read in one way: that which puts them within the recording.
"""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import Literal, NamedTuple

from protoserve.errors import InputError
from protoserve.signals.clock import Clock
from protoserve.tables.times import DATE_ORDERS, DAY_S, Digits, Moment, Seconds, Time, read_time

DigitsAre = Literal["time of day", "hours", "minutes"]  # the last two say what the first number is
_SLACK_S = 1  # beyond an end of the recording, that a rounded time may lie
_HOUR_S = 3600


def checked_time(text: str, decimal: str | None = None, unit_s: float = 1) -> Time:
    if (written := read_time(text, decimal, unit_s)) is None:
        raise InputError(
            f"{text[:40]!r} is no time. Write 2025-03-02T08:00, a time such as 08:00, or seconds "
            "from the start."
        )
    return written


class Placing(NamedTuple):
    """One way to read times, for a recording of `duration_s`."""

    clock: Clock
    duration_s: float
    digits: DigitsAre = "hours"
    order: str = "day first"

    def holds(self, at_s: float) -> bool:
        """Whether it lies in the file, as far as that has been read."""
        return -self.clock.cut_s - _SLACK_S <= at_s <= self.duration_s + _SLACK_S

    def length_s(self, written: Seconds | Digits) -> float:
        in_minutes = isinstance(written, Digits) and written.is_short and self.digits == "minutes"
        return written.value / 60 if in_minutes else written.value

    def occurrences(self, written: Time) -> list[float]:
        """Its seconds in the recording. A time of day has one for each day, and the days around."""
        if isinstance(written, Digits) and self.digits == "time of day":
            written = Moment(written.value, {})
        if not isinstance(written, Moment):
            return [self.length_s(written) - self.clock.cut_s]
        midnights = (datetime.combine(day, time(), written.zone) for day in self._days(written))
        since_midnight = timedelta(seconds=written.value)
        return [self.clock.seconds_at(midnight + since_midnight) for midnight in midnights]

    def _days(self, moment: Moment) -> list[date]:
        opening = self.clock.opening
        if opening is None or (moment.dates and not self.clock.is_dated):
            lacks = "date" if opening else "start"
            raise InputError(
                f"the recording has no {lacks} for these times to go by. Pass --start, such as "
                "2025-03-01T08:30."
            )
        if moment.dates:
            return [moment.dates.get(self.order) or min(moment.dates.values())]
        days = int((self.duration_s + self.clock.shift_s(self.duration_s)) // DAY_S)
        return [opening.date() + timedelta(days=day) for day in range(-1, days + 3)]

    def _outside_s(self, at_s: float) -> float:
        return max(-at_s - _SLACK_S, at_s - self.duration_s - _SLACK_S, 0)

    def start_s(self, written: Time) -> float:
        """A time of day is its first within the recording, or else its nearest."""
        return min(self.occurrences(written), key=self._outside_s)

    def end_s(self, written: Time, start_s: float) -> float:
        """A time of day is its first from `start_s` on."""
        every = self.occurrences(written)
        return next((at_s for at_s in every if at_s >= start_s), every[-1])

    def misfit_s(self, times: Sequence[Time]) -> float:
        return sum(self._outside_s(self.start_s(written)) for written in times)

    def fits(self, times: Sequence[Time]) -> int:
        return sum(self.holds(self.start_s(written)) for written in times)

    def agrees(self, other: "Placing", times: Sequence[Time]) -> bool:
        return all(self.start_s(written) == other.start_s(written) for written in times)


def _elapsed(placing: Placing, digits: Sequence[Digits]) -> Placing:
    by_hours = placing._replace(digits="hours")
    by_minutes = placing._replace(digits="minutes")
    short = [written for written in digits if written.is_short and written.value]
    if not short or by_hours.fits(short) > by_minutes.fits(short):
        return by_hours
    if by_minutes.fits(short) == len(short) > by_hours.fits(short):
        return by_minutes
    raise InputError(
        f"is {short[0].text} hours and minutes, or minutes and seconds? Write all three, as "
        "0:01:30. For times of day, pass --start."
    )


def _of_day_or_elapsed(placing: Placing, digits: Sequence[Digits], with_seconds: bool) -> Placing:
    """A time of day, unless the times look like a count from the start, and fit better as one."""
    of_day = placing._replace(digits="time of day")
    counts = (placing._replace(digits="hours"), placing._replace(digits="minutes"))
    elapsed = max(counts, key=lambda one: one.fits(digits))
    earliest = min(written.value for written in digits)
    may_be_diary = earliest >= _HOUR_S and any(written.is_short for written in digits)
    all_fit = elapsed.fits(digits) == len(digits)
    if not (with_seconds or earliest == 0 or (all_fit and not may_be_diary)):
        return of_day
    if elapsed.fits(digits) > of_day.fits(digits):
        return _elapsed(placing, digits)
    unpadded = [written for written in digits if written.text.startswith("0:")]
    is_a_tie = elapsed.fits(digits) == of_day.fits(digits) > 0
    if is_a_tie and unpadded and not elapsed.agrees(of_day, digits):
        raise InputError(
            f"is {unpadded[0].text} a time of day, or the time since the start? Add a date or AM "
            "to a time of day, or write seconds from the start."
        )
    return of_day


def placing_of(
    times: Sequence[Time], clock: Clock, duration_s: float, digits_are: DigitsAre | None = None
) -> Placing:
    """The way to read all of `times`. `digits_are` is given if their table says so."""
    placing = Placing(clock, duration_s, digits_are or "hours")
    if dated := [written for written in times if isinstance(written, Moment) and written.dates]:
        possible = [order for order in DATE_ORDERS if all(order in one.dates for one in dated)]
        if not possible:
            raise InputError("its dates are not all in one order. Write them as 2025-03-01.")
        placings = (placing._replace(order=order) for order in possible)
        placing = min(placings, key=lambda one: one.misfit_s(dated))
    digits = [written for written in times if isinstance(written, Digits)]
    if digits_are or not digits:
        return placing
    if clock.start is None or any(written.value > DAY_S for written in digits):
        return _elapsed(placing, digits)
    with_seconds = any(isinstance(written, Seconds) for written in times)
    return _of_day_or_elapsed(placing, digits, with_seconds)

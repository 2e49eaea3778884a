"""When a recording's samples were taken. Every reader fills a `Clock`, and every option asks it."""

import re
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta, timezone
from typing import Self

from protoserve.tables.times import DATE, start_in

PASS_A_START = "pass --start, such as 2025-03-01T08:30."
_UNDATED = date(2000, 1, 1)  # stands in for the date of a start that has none
_UNIX_TIMES_S = 1e9, 4e9  # from 2001 to 2096. No recording is so long, so these are no durations


def unix_unit(value: float) -> float | None:
    """The unit in seconds, if a time stamp counts from 1970."""
    earliest, latest = _UNIX_TIMES_S
    return next((unit for unit in (1, 1e-3, 1e-6, 1e-9) if earliest < value * unit < latest), None)


@dataclass(frozen=True)
class Clock:
    """Seconds count from the first sample. Missing samples take their time like any other."""

    start: str | None = None  # ISO 8601: a date and a time, or a time of day
    note: str | None = None  # a warning about `start`
    # When the time of day jumps, and by how many seconds: for summer time, or where a file joins
    # two pieces of a paused recording. In order of time. Reading may add more.
    changes: list[tuple[float, float]] = field(default_factory=list)
    cut_s: float = 0  # of its file, that lie before the first sample
    first_onset_s: float = 0  # the file's first sample, as BIDS's events count time

    @classmethod
    def stated(cls, text: str) -> Self:
        """From the start as a file writes it. What cannot be read of it is named in the note."""
        if not text.strip():
            return cls()
        if start := start_in(text):
            return cls(start)
        if re.fullmatch(r"\d+\.?\d*(e\+?\d+)?", text) and unix_unit(float(text)):
            return cls.since_1970(float(text))
        dated = re.match(rf"(?i)({DATE})[T, ]*(.*)", text.strip())
        if dated and (time_of_day := start_in(dated[2])):
            doubt = f"the order of day and month in {dated[1]} is not known."
            return cls(time_of_day, f"{doubt} For a date, {PASS_A_START}")
        return cls(note=f"the start that it states was not read. For clock times, {PASS_A_START}")

    @classmethod
    def since_1970(cls, stamp: float) -> Self:
        """It has no start if the stamp is no Unix time."""
        unit = unix_unit(stamp)
        return cls(datetime.fromtimestamp(stamp * unit, UTC).isoformat() if unit else None)

    @property
    def is_dated(self) -> bool:
        return "T" in (self.start or "")

    @property
    def opening(self) -> datetime | None:
        if self.start is None:
            return None
        if self.is_dated:
            return datetime.fromisoformat(self.start)
        return datetime.combine(_UNDATED, time.fromisoformat(self.start))

    def shift_s(self, at_s: float) -> float:
        """How far the time of day has jumped by then."""
        return sum(shift_s for since_s, shift_s in self.changes if since_s <= at_s)

    def seconds_at(self, moment: datetime) -> float:
        """A time that the clock skipped gives the jump, and one that it showed twice the first."""
        opening = self.opening
        assert opening is not None
        if moment.tzinfo and opening.tzinfo:
            return (moment - opening).total_seconds()
        at_s = (moment.replace(tzinfo=opening.tzinfo) - opening).total_seconds()
        for since_s, shift_s in self.changes:
            if at_s >= since_s:
                at_s = max(at_s - shift_s, since_s)
        return at_s

    def time_at(self, at_s: float) -> str | None:
        """What the clock showed then, in ISO 8601 to the millisecond. None if it has no start."""
        if (moment := self.from_second(round(at_s, 3)).opening) is None:
            return None
        return (moment if self.is_dated else moment.timetz()).isoformat(timespec="milliseconds")

    def from_second(self, at_s: float) -> Self:
        """The clock of the part that begins then."""
        changes = [(since_s - at_s, by_s) for since_s, by_s in self.changes if since_s > at_s]
        later = replace(self, changes=changes, cut_s=self.cut_s + at_s)
        if (opening := self.opening) is None:
            return later
        shift = timedelta(seconds=self.shift_s(at_s))
        moment = opening + timedelta(seconds=at_s) + shift
        if (offset := opening.utcoffset()) is not None:
            moment = moment.replace(tzinfo=timezone(offset + shift))
        return replace(later, start=(moment if self.is_dated else moment.timetz()).isoformat())

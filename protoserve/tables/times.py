"""One time, as people and spreadsheets write it. The report's `times.js` reads the same."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from typing import NamedTuple

from protoserve.tables.numbers import number

DAY_S = 86_400
UNITS_S = {
    **dict.fromkeys(("ns", "nanoseconds"), 1e-9),
    **dict.fromkeys(("us", "µs", "μs", "microseconds"), 1e-6),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1.0),
    **dict.fromkeys(("min", "mins", "minutes"), 60.0),
    **dict.fromkeys(("h", "hours"), 3600.0),
}
DATE_ORDERS = {
    "day first": ("%d %m %Y", "%d %b %Y", "%d %m %y", "%d %b %y"),
    "month first": ("%m %d %Y", "%b %d %Y", "%m %d %y"),
    "year first": ("%Y %m %d", "%Y %b %d", "%y %m %d"),
}
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = (
    rf"\d{{1,4}}[-/.](?:\d\d?|{_MONTH})[-/.]\d{{1,4}}"
    rf"|\d\d? {_MONTH},? \d{{4}}|{_MONTH} \d\d?,? \d{{4}}"
)
_WRITTEN = re.compile(
    rf"(?:(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>{DATE})(?:t|,? |$))?"
    r"(?:(?P<first>\d+)(?::(?P<second>[0-5]\d))?(?::(?P<third>[0-5]\d))?(?P<fraction>[.,]\d+)?"
    r" ?(?:(?P<half>[ap])\.? ?m\.?)?"
    r" ?(?P<zone>z|utc|gmt|(?:utc|gmt)?(?P<sign>[-+])(?P<hours>[01]\d):?(?P<minutes>[0-5]\d)?)?)?"
)


class Seconds(NamedTuple):
    """A count from the start that can be nothing else, such as `90` or `5 min`."""

    value: float


class Digits(NamedTuple):
    """Such as `9:35` or `0:01:30`: a time of day, or a time since the start."""

    value: float  # in seconds, if the first number is the hour
    text: str

    @property
    def is_short(self) -> bool:
        """Whether it may also be minutes and seconds."""
        return self.text.count(":") == 1


class Moment(NamedTuple):
    """A time of day that can be nothing else, since it has a date, AM or PM, or a zone."""

    value: float  # seconds since midnight
    dates: Mapping[str, date]  # by each order of day, month and year that gives one
    zone: timezone | None = None


Time = Seconds | Digits | Moment


def date_readings(text: str) -> dict[str, date]:
    """The date, in each order that gives one."""
    parts = " ".join(re.findall(r"\d+|(?<![A-Za-z])[A-Za-z]{3}", text))
    found = {}
    for order, patterns in DATE_ORDERS.items():
        for pattern in patterns:
            with suppress(ValueError):
                found[order] = datetime.strptime(parts, pattern).date()
    if len(set(found.values())) == 1:  # it then fits a table in any order
        return dict.fromkeys(DATE_ORDERS, *set(found.values()))
    return found


def _count(text: str, decimal: str | None, unit_s: float) -> Seconds | None:
    digits, unit = re.findall(r"^(.*?) ?([^\W\d_]*)$", text)[0]
    value = number(digits, decimal)
    if value is None or not abs(value) < 1e15 or (unit and unit not in UNITS_S):
        return None
    return Seconds(value * UNITS_S.get(unit, unit_s))


def _zone(found: re.Match[str]) -> timezone | None:
    if not found["zone"]:
        return None
    offset = timedelta(hours=int(found["hours"] or 0), minutes=int(found["minutes"] or 0))
    return timezone(-offset if found["sign"] == "-" else offset)


def read_time(text: str, decimal: str | None = None, unit_s: float = 1) -> Time | None:
    """None if it is no time. A bare number has the decimal mark `decimal`, and counts `unit_s`."""
    text = " ".join(text[:100].lower().split())
    found = _WRITTEN.fullmatch(text)
    if not found or not (found["date"] or found["second"] or found["half"]):
        return _count(text, decimal, unit_s)
    hours, minutes, seconds = (int(found[name] or 0) for name in ("first", "second", "third"))
    fraction = float((found["fraction"] or "0").replace(",", "."))
    is_of_the_day = found["date"] or found["half"] or found["zone"]
    if found["fraction"] and not found["third"]:
        return None if is_of_the_day else Seconds(60 * hours + minutes + fraction)
    if found["half"]:
        if not 0 < hours <= 12:
            return None
        hours = hours % 12 + 12 * (found["half"] == "p")
    value = 3600 * hours + 60 * minutes + seconds + fraction
    if not is_of_the_day:
        return Digits(value, text)
    dates = date_readings(found["date"]) if found["date"] else {}
    if value > DAY_S or (found["date"] and not dates):
        return None
    return Moment(value, dates, _zone(found))


def start_in(text: str) -> str | None:
    """A time of day, with any date and zone, in ISO 8601. None if it could be read in two ways."""
    written = read_time(text)
    if isinstance(written, Digits):
        written = Moment(written.value, {})
    if not isinstance(written, Moment) or written.value >= DAY_S:
        return None
    dates = set(written.dates.values())
    if len(dates) > 1 or not re.search(r"(?i):|\d ?[ap]\.? ?m", text):
        return None
    midnight = datetime.combine(min(dates, default=date.min), time(), written.zone)
    moment = midnight + timedelta(seconds=written.value)
    return (moment if dates else moment.timetz()).isoformat()

"""Columns of dates and times of day."""

import re
from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING

import numpy as np

from protoserve._core.arrays import Array, latest
from protoserve.errors import InputError, beyond_slim
from protoserve.tables.times import DATE_ORDERS, DAY_S, date_readings

if TYPE_CHECKING:
    import pandas as pd

_DATE = r"\d{1,4}[-/.](?:\d\d?|[A-Za-z]{3})[-/.]\d{1,4}"
_TIME = r"(?:(\d+):)?(\d+):(\d\d(?:\.\d+)?)"
_ZONE = r"(?:Z|UTC|GMT|([-+])(\d\d):?(\d\d)?)\]?$"
_OF_THE_DAY = rf"(?i){_DATE}|[ap]\.?m"
CLOCK = re.compile(rf"\[?({_DATE}[T ])?\d+:\d\d(:\d\d)?([.,]\d+)?[\w :+/.-]*\]?")


def joining_dates(text: str, separator: str) -> str:
    """Give each time of day the date from the cell before it."""
    between = re.escape(separator)
    return re.sub(rf'({_DATE})("?{between} ?"?)(?=\d\d?:\d\d)', r"\1\2\1T", text)


def _offset_s(text: str) -> float:
    """From UTC, by the end of a time; NaN if that names no zone."""
    found = re.search(_ZONE, text)
    if not found:
        return np.nan
    sign, hours, minutes = found.groups("0")
    return (int(hours) * 3600 + int(minutes) * 60) * (-1 if sign == "-" else 1)


def _time_of_day(text: "pd.Series[str]") -> Array:
    """Two numbers are minutes and seconds, unless a date or AM or PM makes the first an hour."""
    parts = text.str.extract(_TIME).astype(float)
    short = parts[0].isna()
    if short.any():
        on_the_minute = short & text.str.contains(_OF_THE_DAY, na=False)
        parts[on_the_minute] = parts[on_the_minute].shift(-1, axis=1, fill_value=0)
    hours = parts[0].fillna(0)
    on_twelve_hours = text.str.contains(r"(?i)[ap]\.?m", na=False)
    after_noon = text.str.contains(r"(?i)p\.?m", na=False)
    hours = hours.where(~on_twelve_hours, hours % 12 + 12 * after_noon)
    return np.array(hours * 3600 + parts[1] * 60 + parts[2], dtype=np.float64)


def offset_changes(times: Array, offsets_s: Array, before_s: float) -> dict[float, float]:
    """By its time, how far the zone's offset moves from the one before."""
    known = np.isfinite(times) & np.isfinite(offsets_s)
    shifts_s = np.nan_to_num(np.diff(offsets_s[known], prepend=before_s))
    moved = shifts_s != 0
    return dict(zip(times[known][moved].tolist(), shifts_s[moved].tolist(), strict=True))


class TimeColumn:
    """One column, piece after piece. It adds the changes of its zone's offset to `changes`."""

    def __init__(self, changes: dict[float, float]) -> None:
        self._changes = changes
        self._first_cell = ""
        self._offset_s = np.nan
        self._latest: Array = np.zeros(0)  # time of a column that has no dates
        self._first_date: dict[str, date] = {}  # by order
        self._orders = list(DATE_ORDERS)  # that are still possible
        self._order_is_inferred = False
        self._days: dict[str, int] = {}  # from the first date, by a date's text

    @property
    def is_short(self) -> bool:
        """Whether it is written as 14:03, which may also be hours and minutes."""
        return bool(re.fullmatch(r"\d\d?:\d\d", self._first_cell))

    def seconds(self, cells: Sequence[str]) -> Array:
        """Only differences, and the time of day, have a meaning. With a zone, that is UTC's."""
        with beyond_slim("Reading times"):
            import pandas as pd

        text = pd.Series(cells, dtype="string").fillna("").str.strip().str.replace(",", ".")
        self._first_cell = self._first_cell or next(filter(CLOCK.fullmatch, text), "")
        offsets_s = np.zeros(len(text))
        if zoned := np.isfinite(_offset_s(self._first_cell)):
            places, endings = pd.factorize(text.str[-7:])
            offsets_s = np.array([_offset_s(ending) for ending in endings])[places]
        if re.fullmatch(r"\d{4}-\d\d-\d\d[T ][-+\d:.Z]+", self._first_cell):  # far quicker
            stamps = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
            times = np.array((stamps - pd.Timestamp(0, tz="UTC")).dt.total_seconds())
        elif re.search(_DATE, self._first_cell):
            times = self._dates_s(text) + _time_of_day(text) - offsets_s
        else:
            times = self._past_midnight(_time_of_day(text) - offsets_s)
        if zoned and np.isfinite(offsets_s).any():
            self._changes |= offset_changes(times, offsets_s, self._offset_s)
            self._offset_s = offsets_s[latest(np.isfinite(offsets_s))[-1]]
        return times

    def _past_midnight(self, times: Array) -> Array:
        """A time of day goes on counting. It only goes back over midnight by a stamp's jitter."""
        known = np.isfinite(times)
        if known.any() and times[known].max() < DAY_S:
            every = np.append(self._latest, times[known])
            steps = np.diff(every % DAY_S, prepend=every[0] % DAY_S)
            days = np.cumsum((steps < -DAY_S / 2) * 1 - (steps > DAY_S - 60))
            every = every % DAY_S + (every[0] // DAY_S + days) * DAY_S
            times[known] = every[len(self._latest) :]
            self._latest = every[-1:]
        return times

    def _dates_s(self, text: "pd.Series[str]") -> Array:
        with beyond_slim("Reading times"):
            import pandas as pd

        places, dates = pd.factorize(text.str.extract(f"({_DATE})")[0])
        days = [self._day_of(one) for one in dates]
        return np.asarray(np.array([*days, np.nan])[places] * DAY_S)

    def _day_of(self, text: str) -> int:
        """Of the orders that give a date, those stay in which it lies nearest to the first."""
        if text not in self._days:
            readings = date_readings(text)
            self._first_date = self._first_date or readings
            days = {
                order: (readings[order] - self._first_date[order]).days
                for order in self._orders
                if order in readings and order in self._first_date
            }
            if not days:
                raise InputError(f"its time column has {text}, which is no date. Correct it.")
            self._days[text] = min(days.values(), key=abs)
            self._orders = [order for order in days if days[order] == self._days[text]]
            self._order_is_inferred |= len(self._orders) < len(days)
        return self._days[text]

    def start(self) -> tuple[str | None, str | None]:
        """The first time in ISO 8601, unless it may be the time since the start; and any note."""
        with beyond_slim("Reading times"):
            import pandas as pd

        cell = self._first_cell
        dated = re.search(_DATE, cell)
        of_the_day = re.match(r"(?!00?:)\d\d?:\d\d:\d\d", cell) or re.search(r"(?i)[ap]\.?m", cell)
        seconds = _time_of_day(pd.Series([cell], dtype="string"))[0]
        if not (dated or of_the_day) or not seconds < DAY_S:
            return None, None
        moment = pd.Timestamp(round(seconds * 1e6), unit="us")
        if np.isfinite(offset_s := _offset_s(cell)):
            moment = moment.tz_localize(int(offset_s))
        time = moment.to_pydatetime().timetz().isoformat()
        if not dated:
            return time, None
        readings = date_readings(dated[0])
        dates = {readings[order] for order in self._orders if order in readings}
        cure = "pass --start, such as 2025-03-01T08:30."
        if len(dates) != 1:
            return (
                time,
                f"the order of day and month in {dated[0]} is not known. For a date, {cure}",
            )
        inferred = (
            f"its dates are read {self._orders[0]}, as they follow one another. If not, {cure}"
        )
        return f"{dates.pop()}T{time}", inferred if self._order_is_inferred else None

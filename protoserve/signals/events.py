"""A table of events, such as a study's conditions or a patient's diary, on a recording's clock."""

import re
import warnings
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from protoserve.errors import InputError, InputWarning, prefixed
from protoserve.signals.clock import Clock
from protoserve.signals.formats import name_of
from protoserve.signals.placing import DigitsAre, Placing, checked_time, placing_of
from protoserve.tables.numbers import decimal_mark_of_times
from protoserve.tables.table import read_table
from protoserve.tables.times import DATE, DATE_ORDERS, DAY_S, UNITS_S, Digits, Moment, Seconds, Time

_COLUMNS = {  # each by its usual names, the likeliest first
    "start": ("start", "onset", "begin", "from", "time"),
    "end": ("end", "stop", "offset", "finish", "to"),
    "duration": ("duration", "length"),
    "date": ("date", "start date"),
    "end date": ("end date",),
    "event": ("label", "event", "name", "trial type", "symptom", "condition", "description"),
    "recording": ("recording", "record", "file", "filename"),
    "person": ("patient", "subject", "participant"),
}
_TIMED = ("start", "end", "duration")
_KNOWN = {
    f"{name}{ending}".replace(" ", "_" if ending == "_s" else " ")
    for names in _COLUMNS.values()
    for name in names
    for ending in ("", "_s", " (s)", " time")
} | {"trial_type"}
_WEEK_S = 7 * DAY_S
_SERIAL_ZERO = datetime(1899, 12, 30)  # from which spreadsheets count days
_SERIAL_DAYS = 32_874, 73_051  # 1990 and 2100


class Event(NamedTuple):
    start_s: float
    end_s: float
    name: str


class _Column(NamedTuple):
    place: int
    name: str  # as `_COLUMNS` has it
    unit_s: float | None  # if the header states one
    digits_are: DigitsAre | None


class _Row(NamedTuple):
    place: str
    cells: dict[str, str]  # by the keys of `_COLUMNS`


class _Written(NamedTuple):
    start: Time
    end: Time | None
    length: Seconds | Digits | None


def _columns(header: Sequence[str]) -> dict[str, _Column]:
    """`Start time (min)` is the column `start`, in minutes."""
    found = {}
    for place, heading in reversed(list(enumerate(map(str.lower, header)))):
        form = re.search(r"[(\[ ](h+:)?m+(:s+)?[)\]]?$", heading) if ":" in heading else None
        words = re.findall(r"[^\W_]+", heading[: form.start()] if form else heading)
        unit_s = next((UNITS_S[word] for word in words[1:] if word in UNITS_S), None)
        named = [word for word in words[1:] if word not in (*UNITS_S, "time", "id", "in", "at")]
        digits_are: DigitsAre | None = "minutes" if form and not form[1] else None
        name = " ".join([*words[:1], *named])
        found[name] = _Column(place, name, unit_s, digits_are)
    return {
        key: found[name]
        for key, names in _COLUMNS.items()
        for name in reversed(names)
        if name in found
    }


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell).strip()


def _read(path: Path) -> tuple[dict[str, _Column], list[_Row]]:
    table = read_table(path, _KNOWN)
    header, rows, lines = table.headed()
    columns = _columns(header)
    if "start" not in columns or not {"end", "duration"} & columns.keys():
        raise InputError("it needs a column start or onset, and one end or duration.")
    padded = ([*row, *[None] * len(header)] for row in rows)
    return columns, [
        _Row(f"{table.unit} {line}", {key: _text(row[one.place]) for key, one in columns.items()})
        for row, line in zip(padded, lines, strict=True)
    ]


def is_named(recording: Path, name: str) -> bool:
    """With or without its suffix, and with as many of its folders as the name likes."""
    *folders, last = re.split(r"[/\\]", name.casefold())
    own_folders = [part.casefold() for part in recording.absolute().parent.parts]
    is_within = not folders or own_folders[-len(folders) :] == folders
    own = name_of(recording).casefold()
    if own.startswith("sub-"):  # in BIDS, a participant's id
        return is_within and last in (recording.name.casefold(), own, own.partition("_")[0])
    is_same_number = last.isdecimal() and own.isdecimal() and int(last) == int(own)
    return is_within and (last in (recording.name.casefold(), own) or is_same_number)


def _owners(rows: Sequence[_Row]) -> list[str]:
    """The recording that each row names. There are none if the table is for any recording."""
    people = [row.cells.get("person", "") for row in rows]
    named = [row.cells.get("recording", "") for row in rows]
    owners = named if any(named) else people if len(set(people)) > 1 else []
    for row, owner in zip(rows, owners, strict=False):
        if not owner:
            raise InputError(f"{row.place} names no recording, and others do. Fill it in.")
    return owners


def check_owners(path: Path, recordings: Sequence[Path]) -> None:
    """No event may go to two recordings by its name, or silently to none of several."""
    with prefixed(path):
        rows = _read(path)[1]
        owners = _owners(rows)
        people = {row.cells.get("person") for row in rows}
        if not owners and any(people) and len(recordings) > 1:
            raise InputError(
                f"it is of one person, and there are {len(recordings)} recordings. Score that "
                "person's alone, or add a column `recording`."
            )
        for name in dict.fromkeys(owners):
            fitting = [one for one in recordings if is_named(one, name)]
            if len({name_of(one) for one in fitting}) < len(fitting):
                raise InputError(
                    f"{name!r} fits both {fitting[0]} and {fitting[1]}. Name it with its folder."
                )
            if not fitting and len(recordings) > 1:
                _warn(path, f"{name!r} is none of these recordings, and its events were not used.")


def _warn(path: Path, message: str) -> None:
    warnings.warn(f"{path}: {message}", InputWarning, stacklevel=1)


def _own(path: Path, rows: list[_Row], recording: Path | None) -> list[_Row]:
    subjects = [re.match(r"sub-[^\W_]+", one.name) for one in (path, recording or path)]
    if subjects[0] and subjects[1] and subjects[0][0] != subjects[1][0]:
        raise InputError(f"it is of {subjects[0][0]}, not of {subjects[1][0]}. Give their own.")
    owners = _owners(rows)
    if recording is None and len(set(owners)) > 1:
        raise InputError("it is of several recordings, and this signal has no name. Give its own.")
    if recording is None or not owners:
        return rows
    own = [row for row, owner in zip(rows, owners, strict=True) if is_named(recording, owner)]
    if not own:
        _warn(path, f"none of its rows names {name_of(recording)}, which so has no events.")
    return own


def _written(cells: dict[str, str], columns: dict[str, _Column], decimal: str) -> _Written:
    def time(key: str, date: str = "") -> Time:
        day = re.sub(r"[T ]00:00(:00)?(\.0+)?$", "", date)  # a spreadsheet's date has a midnight
        lacks_a_date = day and ":" in cells[key] and not re.search(DATE, cells[key], re.I)
        text = f"{day} {cells[key]}" if lacks_a_date else cells[key]
        return checked_time(text, decimal, columns[key].unit_s or 1)

    start = time("start", cells.get("date", ""))
    if cells.get("end"):
        return _Written(start, time("end", cells.get("end date", "")), None)
    if cells.get("duration", "").lower() == "n/a":  # BIDS's word for an event of no length
        return _Written(start, None, Seconds(0))
    if not cells.get("duration"):
        raise InputError("it has no end or duration. Fill one in.")
    length = time("duration")
    if isinstance(length, Moment):
        raise InputError(f"{cells['duration']!r} is no duration. Write it in seconds.")
    return _Written(start, None, length)


def _from_serial(days: float) -> Moment:
    moment = _SERIAL_ZERO + timedelta(seconds=round(days * DAY_S, 2))
    midnight = datetime.combine(moment, datetime.min.time())
    return Moment((moment - midnight).total_seconds(), dict.fromkeys(DATE_ORDERS, moment.date()))


def _with_serial_dates(events: list[_Written], clock: Clock, duration_s: float) -> list[_Written]:
    """A spreadsheet's cell that has lost its format shows a time as a number of days."""
    times = [time for event in events for time in event[:2] if time is not None]
    values = [time.value for time in times if isinstance(time, Seconds)]
    if len(values) < len(times) or all(value % 1 == 0 for value in values):
        return events
    if all(0 <= value < 1 for value in values) and all(event.end for event in events):
        raise InputError(
            "its times are all under 1, and may be a spreadsheet's fractions of a day. Format them "
            "as times, or name the column 'start (s)'."
        )
    if not all(_SERIAL_DAYS[0] < value < _SERIAL_DAYS[1] for value in values):
        return events
    if not clock.is_dated and min(values) > duration_s:
        raise InputError(
            f"{values[0]:g} is past the recording's end, and may be a spreadsheet's date. Pass "
            "--start with a date, or write seconds from the start."
        )
    placing, as_dates = Placing(clock, duration_s), list(map(_from_serial, values))
    if not clock.is_dated or placing.misfit_s(as_dates) > len(values) * _WEEK_S:
        return events
    return [
        event._replace(
            start=_from_serial(event.start.value), end=event.end and _from_serial(event.end.value)
        )
        for event in events
    ]


def _placed(event: _Written, placing: Placing, columns: dict[str, _Column]) -> tuple[float, float]:
    within = [at_s for at_s in placing.occurrences(event.start) if 0 <= at_s < placing.duration_s]
    if len(within) > 1:
        cure = "Add its date" + ", and pass --start with one" * (not placing.clock.is_dated)
        raise InputError(f"its time of day comes on {len(within)} days of the recording. {cure}.")
    start_s = placing.start_s(event.start)
    if event.length is None:
        assert event.end is not None
        end_s = placing.end_s(event.end, start_s)
        is_overnight = len(placing.occurrences(event.end)) > 1
        if is_overnight and end_s - start_s > DAY_S * 0.9 and not placing.holds(end_s):
            end_s -= DAY_S  # a slip, and no event of nearly a day
    else:
        end_s = start_s + _length_s(event, placing, columns["duration"])
    if end_s < start_s:
        raise InputError("it ends before it starts. Correct its times.")
    is_an_onset = columns["start"].name == "onset" and isinstance(event.start, Seconds)
    shift_s = placing.clock.first_onset_s * is_an_onset
    return start_s - shift_s, end_s - shift_s


def _length_s(event: _Written, placing: Placing, column: _Column) -> float:
    length = event.length
    assert length is not None
    if column.digits_are:
        return placing._replace(digits=column.digits_are).length_s(length)
    counts_alike = isinstance(event.start, Digits) and event.start.is_short
    is_told = counts_alike and placing.digits != "time of day" and event.start.value > 0
    if isinstance(length, Digits) and length.is_short and not is_told:
        raise InputError(
            f"is the duration {length.text} hours and minutes, or minutes and seconds? Write all "
            "three, as 0:01:30."
        )
    return placing.length_s(length)


def read_events(
    path: Path, clock: Clock, duration_s: float, recording: Path | None = None
) -> list[Event]:
    """Those of `recording`, in its seconds. Some may lie outside it, which draws a warning."""
    with prefixed(path):
        columns, rows = _read(path)
        timed = [row.cells[key] for row in rows for key in _TIMED if key in columns]
        decimal = decimal_mark_of_times([cell for cell in timed if ":" not in cell])
        rows, written, events = _own(path, rows, recording), [], []
        for row in rows:
            with prefixed(row.place):
                written.append(_written(row.cells, columns, decimal))
        if columns["start"].unit_s is None and columns["start"].name != "onset":
            written = _with_serial_dates(written, clock, duration_s)
        times = [time for event in written for time in event[:2] if time is not None]
        placing = placing_of(times, clock, duration_s, columns["start"].digits_are)
        for row, event in zip(rows, written, strict=True):
            with prefixed(row.place):
                events.append(Event(*_placed(event, placing, columns), row.cells.get("event", "")))
    if placing.digits == "minutes" and not columns["start"].digits_are:
        _warn(path, "its times were read as minutes and seconds. If they are not, write all three.")
    outside = [row for row, one in zip(rows, events, strict=True) if is_outside(one, duration_s)]
    if outside:
        whose = name_of(recording) if recording else "the recording"
        _warn(
            path,
            f"{len(outside)} event(s) lie outside {whose}, and have no figures. The first is on "
            f"{outside[0].place}. Check its times, and the recording's start.",
        )
    return events


def is_outside(event: Event, duration_s: float) -> bool:
    return event.start_s >= duration_s or (event.start_s < 0 and event.end_s <= 0)

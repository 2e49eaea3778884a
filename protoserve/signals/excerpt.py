"""A part of a recording, as a recording of its own."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta

from protoserve._core.arrays import Array
from protoserve.errors import InputError
from protoserve.signals.formats.recording import Recording, start_in

_DAY_S = 86_400
_FORMS = "Write 2025-03-02T08:00, a time such as 08:00, or seconds from the start."


def _moment(text: str) -> datetime:
    if re.match(r"\d{4}-", text):
        return datetime.fromisoformat(text)
    return datetime.combine(date(2000, 1, 1), time.fromisoformat(text))


def seconds_at(text: str, start: str | None, after_s: float = 0) -> float:
    """From the start. A time of day is the first one from `after_s` on."""
    text = text.strip()
    if re.fullmatch(r"\d+(\.\d*)?", text):
        return float(text)
    elapsed = re.fullmatch(r"(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d*)?))?", text)
    if elapsed and not start:
        hours, minutes, seconds = (float(part or 0) for part in elapsed.groups())
        return 3600 * hours + 60 * minutes + seconds
    if not (wanted := start_in(text)):
        raise InputError(f"{text[:40]!r} is no time. {_FORMS}")
    is_dated = "T" in wanted
    if not start or (is_dated and "T" not in start):
        raise InputError(f"it has no date for {text} to go by. Pass --start 2025-03-01T08:30.")
    moment, opening = _moment(wanted), _moment(start)
    if not (moment.tzinfo and opening.tzinfo):  # both are then on the recording's own clock
        moment = moment.replace(tzinfo=opening.tzinfo)
    apart_s = (moment - opening).total_seconds()
    return apart_s if is_dated else after_s + (apart_s - after_s) % _DAY_S


def excerpt(recording: Recording, between: Sequence[str]) -> Recording:
    """Its samples and times count from the first of the two."""
    start_s = max(seconds_at(between[0], recording.start), 0)
    end_s = seconds_at(between[1], recording.start, start_s)
    first, end = round(start_s * recording.fs), round(end_s * recording.fs)
    if end <= first:
        raise InputError(
            "--between ends before the recording, or before it starts. Check both times."
        )
    shifted: list[tuple[float, float]] = []

    def blocks() -> Iterator[Array]:
        read = 0
        for block in recording.blocks():
            yield block[max(first - read, 0) : end - read]
            if (read := read + len(block)) >= end:
                break
        if read <= first:
            raise InputError(
                f"it ends after {read / recording.fs:,.0f} s, before --between starts. Give "
                "earlier times."
            )
        changes = recording.clock_changes
        shifted[:] = [(max(at_s - start_s, 0), by_s) for at_s, by_s in changes if at_s < end_s]

    start = recording.start
    if start:
        moment = _moment(start) + timedelta(seconds=start_s)
        start = moment.isoformat() if "T" in start else moment.timetz().isoformat()
    return replace(recording, blocks=blocks, start=start, clock_changes=shifted)

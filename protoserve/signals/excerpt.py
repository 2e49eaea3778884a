"""A part of a recording, as a recording of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from protoserve._core.arrays import Array
from protoserve.errors import InputError
from protoserve.signals.formats.recording import Recording
from protoserve.signals.leads import Leads
from protoserve.signals.placing import checked_time, placing_of
from protoserve.tables.times import DAY_S, Digits, Time

_LONGEST_S = 28 * DAY_S  # under a month, by which a swap of day and month moves a date


def _surveyed_s(recording: Recording, times: Sequence[Time]) -> float:
    """How long it is, as far as the times can reach. Reading it also fills in its clock's jumps."""
    if not (recording.clock.start or any(isinstance(one, Digits) for one in times)):
        return DAY_S
    unread = placing_of(times, recording.clock, _LONGEST_S, "hours")
    limit_s = max(DAY_S, *map(unread.start_s, times)) + DAY_S
    read = 0
    for block in recording.blocks():
        if (read := read + len(block)) > limit_s * recording.fs:
            break
    return read / recording.fs


def _part(recording: Recording, start_s: float, end_s: float) -> Recording:
    first, end = round(start_s * recording.fs), round(end_s * recording.fs)
    if end <= first:
        raise InputError(
            "--between ends before the recording, or before it starts. Check both times."
        )
    whole = recording.clock
    clock, known = whole.from_second(start_s), list(whole.changes)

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
        clock.changes[:] = [
            (max(at_s - start_s, 0), by_s)
            for at_s, by_s in whole.changes
            if at_s < end_s and (at_s > start_s or (at_s, by_s) not in known)
        ]

    return replace(recording, blocks=blocks, clock=clock)


def excerpt(leads: Leads, between: Sequence[str], piped: bool = False) -> Leads:
    """Its samples and times count from the first of the two. A pipe can be read only once."""
    first, last = times = list(map(checked_time, between))
    recording = leads.each[0]
    duration_s = DAY_S if piped else _surveyed_s(recording, times)
    placing = placing_of(times, recording.clock, duration_s)
    start_s = placing.start_s(first)
    end_s = placing.end_s(last, start_s)
    return Leads([_part(one, max(start_s, 0), end_s) for one in leads.each])

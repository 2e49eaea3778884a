"""Rows with time stamps, as an evenly sampled signal.

A packet is the rows that share a stamp, or that follow one and have none. It may be a single row.
Its lag is how much later it is stamped than its place among the rows would make it. Jitter raises
the lag for a moment, and a loss raises it for good.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np

from protoserve._core.arrays import Array, runs
from protoserve.errors import InputError
from protoserve.signals.formats.recording import break_length, gap

PATIENCE_S = 5  # within which late packets must catch up
_FURTHEST_BACK_S = 10  # that a device's stamps may step
_HARMLESS_S = 0.016  # a loss so short cannot hide a QRS complex
_MOST_COPIES = 4  # of one packet
_FEWEST_TELLING_ROWS = 8  # that are equal to the rows before, and not by chance
_MOSTLY = 0.8
_NOTABLE = 0.25  # of the least gap
_LATEST = 0.9  # of a packet's length. A larger rise is a gap of its own
_LONGEST_PACKET = 100  # times the usual. Beyond that the stamps have stopped, and no row waits
_LOST = "its time stamps show that samples were lost, or that it was paused. Those are missing."
_DOUBLED = "some of its rows come twice. Each was read once."
_STEPPED_BACK = "its time stamps step back. The samples were read in the order of their rows."


class Rows(NamedTuple):
    values: Array  # (row,), or (row, column)
    stamps: Array  # NaN for a row that belongs to the packet before it

    def take(self, rows: Array | slice) -> Self:
        return type(self)(self.values[rows], self.stamps[rows])

    def then(self, later: "Rows") -> Self:
        return type(self)._make(map(np.concatenate, zip(self, later, strict=True)))

    def starts(self) -> Array:
        """Each packet's first row."""
        is_new = np.diff(self.stamps, prepend=np.nan) != 0
        return np.flatnonzero(is_new & np.isfinite(self.stamps))


class Pace(NamedTuple):
    """How a column of stamps goes on, as its first rows show. Times are in its own unit."""

    rows_per_unit: float
    jitter: float  # by which a packet may be late
    least_gap: float
    packet_rows: int  # as is usual
    most_rows: float  # in a packet that is not doubled


def once(values: Array) -> int:
    """How many rows a packet has, less any copies of them that follow."""
    for copies in range(_MOST_COPIES, 1, -1):
        length, rest = divmod(len(values), copies)
        if not rest and np.array_equal(values[length:], values[:-length], equal_nan=True):
            return length
    return len(values)


def _without_inner_copies(rows: Rows, most_rows: float) -> Rows:
    """Where every row has its packet's stamp, a copy makes the packet twice as long."""
    starts = rows.starts()
    sizes = np.diff(starts, append=len(rows.stamps))
    if not (long := sizes > most_rows).any():
        return rows
    kept = np.ones(len(rows.stamps), bool)
    for start, size in zip(starts[long].tolist(), sizes[long].tolist(), strict=True):
        kept[start + once(rows.values[start : start + size]) : start + size] = False
    return rows.take(kept)


def _digests(rows: Rows, starts: Array, sizes: Array) -> Array:
    """A number for each packet, which is the same for the same values."""
    values = np.nan_to_num(rows.values[starts[0] :], posinf=0, neginf=0)
    by_row = values if values.ndim == 1 else values.sum(axis=1)
    places = np.arange(len(by_row)) - np.repeat(starts - starts[0], sizes)
    return np.asarray(np.add.reduceat(by_row * np.sqrt(places + 2), starts - starts[0]))


def _echoes(rows: Rows, starts: Array, sizes: Array, digests: Array) -> Array:
    """The packets that are equal to the one before. A flat line or a simulator's are no copies."""
    repeats = (np.diff(digests, prepend=np.nan) == 0) & (sizes >= _FEWEST_TELLING_ROWS)
    for first, end in runs(repeats).tolist():
        varies = np.ptp(rows.values[starts[first] :][: sizes[first]], axis=0).any()
        repeats[first:end] = varies and end - first < _MOST_COPIES
    return np.asarray(repeats)


def without_copies(rows: Rows, most_rows: float) -> Rows:
    """A copy has the values of the packet before it, or both the values and stamp of any."""
    rows = _without_inner_copies(rows, most_rows)
    starts = rows.starts()
    stamps, sizes = rows.stamps[starts], np.diff(starts, append=len(rows.stamps))
    stale = np.append(False, stamps[1:] <= np.maximum.accumulate(stamps)[:-1])
    if not (stale.any() or (sizes >= _FEWEST_TELLING_ROWS).any()):
        return rows
    digests = _digests(rows, starts, sizes)
    copies = _echoes(rows, starts, sizes, digests)
    seen_before = np.ones(len(starts), bool)
    seen_before[np.unique(stamps + 1j * digests, return_index=True)[1]] = False
    # After a clock was set back, single rows are equal to earlier ones by chance.
    for first, end in runs(stale).tolist():
        copies[first:end] |= seen_before[first:end].mean() >= _MOSTLY
    return rows.take(np.repeat(np.append(True, ~copies), np.append(starts[0], sizes)))


def coming_least(lags: Array, packets: int) -> Array:
    """The least of each lag and of so many after it."""
    least, covered = lags.copy(), 0
    while covered < min(packets, len(lags) - 1):  # each round doubles the reach
        shift = min(covered + 1, packets - covered)
        least[:-shift] = np.minimum(least[:-shift], least[shift:])
        covered += shift
    return least


def rises_of(levels: Array, pace: Pace) -> Array:
    """From each packet's level to the next one's.

    A late packet just before a gap takes a part of that gap's rise, which is handed on here.
    """
    rises = np.diff(levels)
    most = min(4 * pace.jitter, _LATEST * pace.packet_rows / pace.rows_per_unit)
    notable = rises > _NOTABLE * pace.least_gap
    for step in np.flatnonzero(notable[:-1] & notable[1:] & (rises[:-1] < most)).tolist():
        if rises[step] < most:
            rises[step : step + 2] = 0, rises[step] + rises[step + 1]
    return rises


def _note(notes: list[str], note: str) -> None:
    notes += [note] * (note not in notes)


def _single_packets(
    chunks: Iterable[Rows], pace: Pace, fs: float, notes: list[str]
) -> Iterator[Rows]:
    """Whole packets, each once. The last of a chunk waits, since it may go on in the next."""
    before = waiting = Rows(np.zeros(0), np.zeros(0))
    remembered = round(_FURTHEST_BACK_S * fs)

    def new_in(rows: Rows) -> Rows:
        single = without_copies(before.then(rows), pace.most_rows)
        if len(single.stamps) < len(before.stamps) + len(rows.stamps):
            _note(notes, _DOUBLED)
        return single.take(slice(len(before.stamps), None))

    for chunk in chunks:
        empty = np.isnan(chunk.values) & np.isnan(chunk.stamps)  # a spreadsheet's
        rows = waiting.then(chunk.take(~empty) if empty.any() else chunk)
        starts = rows.starts()
        end = starts[-1] if len(starts) else len(rows.stamps)
        if len(rows.stamps) - end > _LONGEST_PACKET * pace.packet_rows:
            end = len(rows.stamps)
        yield (new := new_in(rows.take(slice(end))))
        before = before.then(new.take(slice(-remembered, None))).take(slice(-remembered, None))
        waiting = rows.take(slice(end, None))
    yield new_in(waiting)


class _Gaps:
    """Puts missing samples where the lag rises for good."""

    def __init__(self, pace: Pace, fs: float, notes: list[str]) -> None:
        self._pace, self._fs, self._notes = pace, fs, notes
        self._patience = max(round(PATIENCE_S * fs / pace.packet_rows), 3)  # in packets
        self._held = Rows(np.zeros(0), np.zeros(0))  # from the last packet that has its place
        self._level = np.nan  # the lag of that packet, less its jitter
        self._owed = 0.0  # stepped back. A step forward that only makes up for it is no gap
        self._sent = 0  # rows

    def push(self, new: Rows, closing: bool = False) -> Iterator[Array]:
        pace, rows = self._pace, self._held.then(new)
        starts = rows.starts()
        if not len(starts):
            self._held = rows.take(slice(0))
            yield rows.values
            return
        lags = rows.stamps[starts] - (self._sent + starts) / pace.rows_per_unit
        # The last packet of all may just be late.
        beyond = lags[-1:] - pace.jitter * closing
        levels = coming_least(np.append(lags, beyond), self._patience)[:-1]
        levels[0] = np.fmin(levels[0], self._level)
        rises = rises_of(np.append(np.nan_to_num(self._level, nan=levels[0]), levels), pace)
        doubtful = rises > _NOTABLE * pace.least_gap
        doubtful[: -self._patience] = False
        placed = len(lags) if closing or not doubtful.any() else int(doubtful.argmax())
        if (np.diff(rows.stamps[starts]) <= -pace.least_gap).any():
            _note(self._notes, _STEPPED_BACK)

        values, done = rows.values.copy(), 0
        for packet in np.flatnonzero(np.abs(rises[:placed]) >= pace.least_gap).tolist():
            missing = self._missing(rises[packet])
            previous = slice(starts[packet - 1], starts[packet])
            if missing and (spoiled := self._spoiled(rows, previous, missing)) is not None:
                _note(self._notes, _LOST)
                values[max(previous.stop - spoiled, done) : previous.stop] = np.nan
                yield values[done : previous.stop]
                yield from gap(missing, self._fs)
                done = previous.stop
        end = len(values) if closing else int(starts[placed - 1])
        yield values[done:end]
        self._held, self._level = rows.take(slice(end, None)), levels[placed - 1]
        self._sent += end

    def _missing(self, rise: float) -> int:
        """In rows. Where jitter blurs the count, it is taken for whole packets."""
        pace = self._pace
        self._owed -= rise
        if self._owed * pace.rows_per_unit > _FURTHEST_BACK_S * self._fs:
            raise InputError(
                "its time column runs backwards. Sort the rows by time, or split the file."
            )
        length, self._owed = -self._owed, max(self._owed, 0)
        if length < pace.least_gap:
            return 0
        count = min(length * pace.rows_per_unit, 2.0**62)
        in_packets = max(round(count / pace.packet_rows), 1) * pace.packet_rows
        is_blurred = abs(in_packets - count) <= 2 * pace.jitter * pace.rows_per_unit
        return in_packets if is_blurred else round(count)

    def _spoiled(self, rows: Rows, packet: slice, missing: int) -> int | None:
        """How many of the rows before a gap are given up. None if it is no gap after all."""
        size = packet.stop - packet.start
        lacking = self._pace.packet_rows - size
        if lacking > 1 and np.isfinite(rows.stamps[packet]).all():
            is_the_first = self._sent + packet.start == 0
            if is_the_first and missing <= lacking + 1:  # it began between two ticks of the clock
                return None
            return max(size, break_length(self._fs) - missing)  # the loss is anywhere among them
        return max(break_length(self._fs) - missing, 0) if missing > _HARMLESS_S * self._fs else 0


def evenly(chunks: Iterable[Rows], pace: Pace, fs: float, notes: list[str]) -> Iterator[Array]:
    """The samples, each once, with NaN for those that were lost. Warnings join `notes`."""
    gaps = _Gaps(pace, fs, notes)
    for rows in _single_packets(chunks, pace, fs, notes):
        yield from gaps.push(rows)
    yield from gaps.push(Rows(np.zeros(0), np.zeros(0)), closing=True)

"""A column of time stamps: its unit, the rate that it shows, and how steady it is."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.signals.clock import unix_unit
from protoserve.signals.formats.packets import (
    PATIENCE_S,
    Pace,
    Rows,
    coming_least,
    once,
    rises_of,
    without_copies,
)
from protoserve.signals.formats.recording import ANY_RATES, Rates
from protoserve.tables.times import UNITS_S

USUAL_UNITS_S = (1.0, 1e-3, 1e-6, 1e-9)
_MARGIN = 1.02  # for a rate that losses or rounding have moved
_TICK_S = 0.017  # of the coarsest timer that computers stamp with
_LEAST_BURST_S = 0.04
_MOST_JITTER_S = 0.5  # by which a stamp may lie before the last, unless the clock was set back
_MOST_COMPARED = 500  # packets
_ROUNDS = 3  # of finding the gaps, and the rate between them


class Packets(NamedTuple):
    """Of a file's first rows, each once."""

    starts: Array
    stamps: Array
    most_rows: float

    @property
    def sizes(self) -> Array:
        """Of all but the last."""
        return np.diff(self.starts)

    @property
    def steps(self) -> Array:
        return np.diff(self.stamps)

    def whole(self) -> Array:
        """Which steps follow a whole packet. The first may have begun between two ticks."""
        flags = np.ones(len(self.steps), bool)
        flags[0] = self.sizes[0] == 1
        return flags

    def rough_rate(self) -> float:
        """Rows to a unit of time, with only the long gaps left out."""
        long_step = np.quantile(self.steps[self.steps > 0], 0.9, method="lower")
        counted = self.whole() & (np.abs(self.steps) < 3 * long_step)
        span = self.steps[counted].sum()
        return float(self.sizes[counted].sum() / span) if span > 0 else np.nan


def _most_rows(rows: Rows) -> float:
    """In a packet with no copy in it. A flat line shows nothing, since its halves are equal too."""
    starts = rows.starts()[: _MOST_COMPARED + 1]
    if (np.diff(starts) == 1).all():
        return 1
    packets = np.split(rows.values[starts[0] : starts[-1]], starts[1:-1] - starts[0])
    lengths = [once(packet) for before, packet in pairwise(packets) if (packet != before[-1]).any()]
    return float(np.quantile(lengths, 0.99, method="higher")) if lengths else np.inf


def packets_in(rows: Rows) -> Packets | None:
    """None if the stamps do not go forward, or tick too seldom to show a rate."""
    steps = np.diff(rows.stamps[rows.starts()])
    if not (steps > 0).any() or (steps < 0).mean() > 0.4:
        return None
    most_rows = _most_rows(rows)
    single = without_copies(rows, most_rows)
    starts = single.starts()
    packets = Packets(starts, single.stamps[starts], most_rows)
    return packets if (packets.steps > 0).any() and packets.rough_rate() > 0 else None


def stated_unit(name: str) -> float | None:
    words = re.findall(r"[^\W\d_]+", name.lower())
    return min((UNITS_S[word] for word in words if word in UNITS_S), default=None)


def possible_units(packets: Packets, units: Sequence[float], expected: Rates) -> list[float]:
    """Those of `units` that the stamps may be in. If there is not just one, the user must say."""
    if unit := unix_unit(packets.stamps[0]):
        return [unit]

    def within(rates: Rates) -> list[float]:
        lowest, highest = rates.lowest / _MARGIN, rates.highest * _MARGIN
        return [unit for unit in units if lowest <= packets.rough_rate() / unit <= highest]

    return conceivable if len(conceivable := within(ANY_RATES)) == 1 else within(expected)


def nearest_unit(packets: Packets, units: Sequence[float], fs: float) -> float:
    return min(units, key=lambda unit: abs(np.log(packets.rough_rate() / unit / fs)))


def _first_period(packets: Packets, unit_s: float) -> float:
    """The time to a row, from the steps that are too short to hold a lost packet."""
    whole = packets.whole()
    steps, sizes = packets.steps[whole], packets.sizes[whole]
    usual = np.median(steps / sizes)
    if usual <= 0 or (steps < sizes * usual / 2).mean() > 0.1:  # long steps are then made up for
        return 1 / packets.rough_rate()
    may_be_rounded = np.median(sizes) == 1 or np.median(steps) * unit_s <= _TICK_S
    even = (steps >= 0) & (steps < (2.5 if may_be_rounded else 1.6) * sizes * usual)
    period = steps[even].sum() / sizes[even].sum()
    return float(min(period, 1 / packets.rough_rate()))


def _pace(packets: Packets, period: float, unit_s: float) -> tuple[Pace, Array]:
    """The pace if a row takes `period`, and which steps are then neither gaps nor steps back."""
    packet_rows = int(np.median(packets.sizes[packets.whole()]))
    length = packet_rows * period
    patience = max(round(PATIENCE_S / unit_s / length), 3)
    lags = packets.stamps - packets.starts * period
    set_back = packets.steps * unit_s < -_MOST_JITTER_S
    lags[1:] -= np.cumsum(np.diff(lags) * set_back)
    levels = coming_least(lags, patience)
    jitter = 1.5 * float(np.quantile(lags - levels, 0.9))
    # Jitter alone lowers the least lag so far by as much as it raises the least to come.
    least_so_far = coming_least(lags[::-1], patience)[::-1]
    falls = -np.diff(least_so_far)[len(lags) // 10 :]
    falls = falls[(falls > 0) & (falls < 2 * jitter)]
    by_chance = 2 * float(np.quantile(falls, 0.9)) if len(falls) else 0
    # A row is stamped when its burst arrives, and bursts are at least so far apart.
    unit_of_loss = length if packet_rows > 1 else max(length, 2 * _LEAST_BURST_S / unit_s)
    least_gap = max(1.5 * period, min(2 * jitter, unit_of_loss / 2), min(by_chance, jitter))
    pace = Pace(1 / period, jitter, least_gap, packet_rows, packets.most_rows)
    set_back |= -np.diff(least_so_far) >= max(least_gap, 2 * jitter)
    return pace, packets.whole() & (rises_of(levels, pace) < least_gap) & ~set_back


def _fitted_period(packets: Packets, steady: Array) -> tuple[float, float]:
    """One slope for all the stretches between gaps, each at its own level; and its error."""
    stretches = np.append(0, np.cumsum(~steady))

    def centred(values: Array) -> Array:
        values = values - values[0]
        means = np.bincount(stretches, values) / np.bincount(stretches)
        return np.asarray(values - means[stretches])

    rows, times = centred(packets.starts), centred(packets.stamps)
    if not rows @ times > 0:
        return 1 / packets.rough_rate(), 0
    period = (rows @ times) / (rows @ rows)
    misfit = times - period * rows
    by_chance = 4 * misfit.std() / np.sqrt(rows @ rows)
    by_rounding = np.ptp(misfit) / np.ptp(rows) / 2  # which is no chance, and does not average out
    return float(period), float(max(by_chance, by_rounding))


def pace_of(packets: Packets, unit_s: float) -> tuple[Pace, float]:
    """With the rate in Hz, which is a whole number if the stamps' jitter allows that."""
    period, error = _first_period(packets, unit_s), 0.0
    pace, steady = _pace(packets, period, unit_s)
    for _ in range(_ROUNDS):
        period, error = _fitted_period(packets, steady)
        pace, steady = _pace(packets, period, unit_s)
    fs = 1 / period / unit_s
    if round(fs) and abs(fs - round(fs)) <= fs * (error / period + 1e-6):
        return pace._replace(rows_per_unit=round(fs) * unit_s), round(fs)
    return pace, float(f"{fs:.4g}") if fs < 1 else round(fs, 4)

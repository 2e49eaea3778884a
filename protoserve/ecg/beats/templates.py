"""The patient's usual beat in each lead, and how far ordinary beats stray from it.

It is updated at every beat while there are few, and then at every `refresh`.
"""

from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.bundle.pipeline import History
from protoserve.ecg.beats.timeline import Timeline
from protoserve.kinds.beat import STRETCH, STRETCHES, WINDOW

_AT_ONCE = 32  # updates, whose beats fit the cache


class Templates(NamedTuple):
    """The first axis is the stream, the update or the beat."""

    wave: Array  # (..., lead, WINDOW)
    spread: Array  # (..., lead, STRETCHES)
    valid: Array  # (..., lead): whether enough of the beats behind it were fit
    seen: Array  # (...): how many of the recording's beats it was drawn from


class Updates(NamedTuple):
    streams: Array  # (update,)
    seen: Array  # (update,)
    of_beat: Array  # (ready beat,): the update that it uses, or -1 for that of an earlier step


def no_template(leads: int) -> Templates:
    return Templates(
        wave=np.zeros((1, leads, WINDOW), np.float32),
        spread=np.zeros((1, leads, STRETCHES), np.float32),
        valid=np.zeros((1, leads), bool),
        seen=np.zeros(1, np.int64),
    )


def updates_due(current: Templates, timeline: Timeline, settings: History) -> Updates:
    streams = timeline.ready.streams
    numbers = timeline.numbers
    refreshed = numbers // settings.refresh * settings.refresh
    seen = np.where(numbers < settings.recent, numbers + 1, refreshed)
    seen = np.maximum(seen, timeline.shared[streams])
    due = seen != np.where(timeline.ready.ranks == 0, current.seen[streams], np.roll(seen, 1))
    of_beat = np.where(seen == current.seen[streams], -1, due.cumsum() - 1)
    return Updates(streams[due], seen[due], of_beat)


def _least_early(timeline: Timeline, updates: Updates, settings: History) -> tuple[Array, Array]:
    """(update, lead, beat): the columns of the recent beats after the longest intervals, which
    keeps bigeminy out of the usual beat; and which of them are fit. Unfit beats come last."""
    beats = timeline.beats
    streams = updates.streams[:, None]
    seen = updates.seen[:, None]
    numbers = (seen - np.arange(settings.recent, 0, -1)) % seen  # round again if there are too few
    columns = numbers + timeline.origin[streams]
    safe = beats.danger[streams, columns] < settings.most_danger
    fit = beats.valid[streams, columns].swapaxes(1, 2) & safe[:, None]
    rr_s = np.nan_to_num(beats.rr_previous_s[streams, columns]).round(settings.lateness_decimals)
    order = np.argsort(np.where(fit, rr_s[:, None], -1), axis=2, kind="stable")
    chosen = order[..., -settings.typical :]
    return np.take_along_axis(columns[:, None], chosen, 2), np.take_along_axis(fit, chosen, 2)


def _median_beat(waves: Array) -> Array:
    """(..., beat, sample) to (..., sample). Sorting rows is faster than `np.median`."""
    by_sample = np.ascontiguousarray(waves.swapaxes(-1, -2))
    by_sample.sort(axis=-1)
    return by_sample[..., waves.shape[-2] // 2]


def _spread(waves: Array, usual: Array, rank: int) -> Array:
    change = (waves - usual[:, :, None]).reshape(*waves.shape[:3], STRETCHES, STRETCH)
    squares = np.einsum("ulbes,ulbes->uleb", change, change)
    return np.asarray(np.sqrt(np.sort(squares, axis=3)[..., rank] / STRETCH))


def median_templates(timeline: Timeline, updates: Updates, settings: History) -> Templates:
    """One for each update."""
    columns, fit = _least_early(timeline, updates, settings)
    leads = np.arange(columns.shape[1])[:, None]
    usual = np.empty((*columns.shape[:2], WINDOW), np.float32)
    spread = np.empty((*columns.shape[:2], STRETCHES), np.float32)
    for first in range(0, len(columns), _AT_ONCE):
        some = slice(first, first + _AT_ONCE)
        typical = timeline.beats.waves[updates.streams[some, None, None], columns[some], leads]
        usual[some] = _median_beat(typical)
        spread[some] = _spread(typical, usual[some], settings.spread_rank)
    young = updates.seen < settings.refresh  # too few beats to tell how far they stray
    least = settings.young_spread * np.ptp(usual[young], axis=2, keepdims=True)
    spread[young] = np.maximum(spread[young], least)
    return Templates(usual, spread, fit.sum(axis=2) > settings.spread_rank, updates.seen)

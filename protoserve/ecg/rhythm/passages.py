"""Cutting finished beats into the passages that the AF network reads."""

from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.ecg.beats.context import Finished
from protoserve.kinds import beat
from protoserve.kinds.beat import CutBeats
from protoserve.kinds.passage import BEATS, CENTRE, WAVE, Passages

_KEPT = slice(beat.CENTRE - CENTRE, beat.CENTRE - CENTRE + WAVE)  # of a cut beat's samples


class Row(NamedTuple):
    """Beats one after another, with what a passage takes from each."""

    waves: Array  # (beat, lead, WAVE)
    usual: Array
    shares: Array  # (beat, lead)
    leads: Array
    places: Array  # (beat, lead)
    step: Array
    intervals_s: Array  # 0 where unknown
    samples: Array


def row_of(finished: Finished) -> Row:
    views = finished.cut.views()
    leads = [view for view in views.each if isinstance(view, CutBeats)]
    step = finished.cut.place[:, 1]
    return Row(
        np.stack([lead.wave[:, _KEPT] for lead in leads], axis=1),
        np.stack([lead.usual[:, _KEPT] for lead in leads], axis=1),
        views.shares,
        views.leads,
        np.stack([lead.place[:, 0] + beat.CENTRE * step for lead in leads], axis=1),
        step,
        np.nan_to_num(finished.before_s).astype(np.float32),
        finished.samples,
    )


def passages_of(row: Row, ends: Array, longest: Array | int = BEATS) -> Passages:
    """The beats before each of `ends`, in the first lead unless the second is read more."""
    beats = (ends - longest).clip(0)[:, None] + np.arange(BEATS)
    present, last = beats < ends[:, None], ends - 1
    beats = np.minimum(beats, last[:, None])
    lead = (row.shares[beats] * present[..., None]).sum(axis=1).argmax(axis=1)
    usual = row.usual[last, lead]
    waves = row.waves[beats, lead[:, None]]
    unread = np.nonzero(row.shares[beats, lead[:, None]] == 0)
    waves[unread] = usual[unread[0]]
    return Passages(
        waves,
        usual,
        np.where(present, row.intervals_s[beats], np.float32(-1)),
        row.places[beats, lead[:, None]],
        row.step[last],
        row.leads[last, lead],
    )

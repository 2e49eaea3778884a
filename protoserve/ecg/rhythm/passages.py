"""Cutting finished beats into the passages that the AF network reads."""

from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.kinds import beat
from protoserve.kinds.beat import CutBeats
from protoserve.kinds.passage import BEATS, CENTRE, WAVE, Passages

_KEPT = slice(beat.CENTRE - CENTRE, beat.CENTRE - CENTRE + WAVE)  # of a cut beat's samples


class PassageBeats(NamedTuple):
    """What a passage takes from each beat. These axes follow those that lay the beats out."""

    waves: Array  # (lead, WAVE)
    shares: Array  # (lead,)
    centres: Array  # (lead,)
    rr_previous_s: Array  # 0 where unknown
    samples: Array


def passage_beats(cut: CutBeats, samples: Array) -> PassageBeats:
    centres = cut.place[..., 0] + beat.CENTRE * cut.place[..., 1]
    return PassageBeats(cut.wave[..., _KEPT], cut.share, centres, cut.measured_s[:, 0, 0], samples)


def passages_of(
    beats: PassageBeats, ends: Array, lengths: Array, usual: Array, names: Array, step: float
) -> Passages:
    """So many beats before each of `ends`, in the first lead unless the second is read more.

    `usual` is each passage's last usual beat, (passage, lead, sample), and `names` its leads'.
    """
    rows = (ends - lengths)[:, None] + np.arange(BEATS)
    present = rows < ends[:, None]
    rows = np.minimum(rows, ends[:, None] - 1)
    lead = (beats.shares[rows] * present[..., None]).sum(axis=1).argmax(axis=1)
    own = np.arange(len(ends)), lead
    usual = usual[..., _KEPT][own]
    waves = beats.waves[rows, lead[:, None]]
    unread = np.nonzero(beats.shares[rows, lead[:, None]] == 0)
    waves[unread] = usual[unread[0]]
    return Passages(
        waves,
        usual,
        np.where(present, beats.rr_previous_s[rows], np.float32(-1)),
        beats.centres[rows, lead[:, None]],
        np.full(len(ends), step),
        names[own],
    )

import numpy as np
import pytest

from protoserve.kinds._passage_measures import measure_passages
from protoserve.kinds.passage import BEATS, CENTRE, WAVE, Passages

_IRREGULARITY = 0


def irregularity(wide, uneven):
    """Of a steady passage with `wide` complexes, and with AF's timing where it is `uneven`."""
    offsets = np.arange(WAVE) - CENTRE
    usual, other = np.exp(-((offsets / 2) ** 2)), -np.exp(-((offsets / 6) ** 2))
    intervals = np.where(uneven, np.random.default_rng(0).uniform(0.4, 1.2, BEATS), 0.8)
    passage = Passages(
        waves=np.where(wide[:, None], other, usual)[None].astype(np.float32),
        usual=usual[None].astype(np.float32),
        intervals=intervals[None].astype(np.float32),
        places=np.cumsum(intervals)[None] * 125,
        step=np.ones(1),
        lead=np.array([""]),
    )
    features, _ = measure_passages(passage)
    return features[0, _IRREGULARITY]


def test_ectopic_beats_and_their_pauses_do_not_make_a_rhythm_irregular():
    wide = np.arange(BEATS) % 8 == 3
    assert irregularity(wide, wide | np.roll(wide, 1)) == pytest.approx(irregularity(wide, False))


def test_af_is_as_irregular_when_the_qrs_changes_with_it():
    later = np.arange(BEATS) >= 10
    assert irregularity(later, later) == pytest.approx(irregularity(np.zeros(BEATS, bool), later))

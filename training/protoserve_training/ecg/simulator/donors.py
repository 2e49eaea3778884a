"""The waves that a recording is made from: real people's, or drawn ones.

A wave is (lead, point), with `FINE` points to a sample, so that it can be laid anywhere.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter
from scipy.signal import firwin, resample_poly

from protoserve._core.arrays import Array
from protoserve.kinds.beat import FS
from protoserve_training.ecg.data import segments as label
from protoserve_training.ecg.data.noises import Rng, log_uniform
from protoserve_training.ecg.data.segments import Segment

FINE = 4
TIMES = np.arange(-42, 66)  # samples from the centre of a complex, or from the peak of a P wave
FINE_TIMES = np.arange(TIMES[0] * FINE, (TIMES[-1] + 1) * FINE) / FINE
_ONSETS = np.arange(-15, -4)  # at which a QRS may start
_ROOM = 74  # samples to a beat's neighbours, for its waves to be its own
_FEWEST, _MOST = 4, 60  # beats that make a template
_FAINTEST_P, _LOUDEST_RESIDUE = 0.03, 0.07
_SMALLEST_ECTOPIC = 0.4
_MOST_ECTOPIC = 20  # beats from one record
_LOW_PASS = firwin(25 * FINE + 1, 35, window=("kaiser", 5), fs=FS * FINE)


class Donor(NamedTuple):
    p_wave: Array
    complex: Array  # the QRS and its T wave
    pr: float  # samples from the P wave's peak to the complex's centre
    residue: Array  # (lead, sample): what is left of the recording without its waves


def _isolated(waves: Array, start: int, end: int) -> Array:
    """Only what lies between two of `TIMES`, starting and ending at zero."""
    own = (start <= TIMES) & (end >= TIMES)
    isolated = np.zeros_like(waves)
    inside = waves[:, own]
    isolated[:, own] = inside - np.linspace(inside[:, 0], inside[:, -1], own.sum(), axis=1)
    return isolated


def _fine(waves: Array) -> Array:
    return np.asarray(resample_poly(waves, FINE, 1, axis=1))


def _with_room(segment: Segment, classes: int, before: int) -> Array:
    places = segment.beats["place"]
    gaps = np.diff(places, prepend=0, append=segment.length)
    fits = (segment.beats["classes"] == classes) & (gaps[:-1] > before) & (gaps[1:] > _ROOM)
    return np.asarray(places[fits & (segment.at_beats("rhythm") & label.AF == 0)].round(), int)


def _residue(segment: Segment, places: Array, template: Array) -> Array:
    """Of the normal beats, less their complexes, end to end."""
    left = segment.signal[:, places[:, None] + TIMES] - template[:, None]
    left = left[..., np.abs(TIMES) > 8]
    left -= np.linspace(left[..., 0], left[..., -1], left.shape[2], axis=2)
    joined = left.reshape(len(left), -1)
    joined = joined - median_filter(joined, (1, 41))
    return np.asarray(joined.clip(-3 * joined.std(), 3 * joined.std()))


def donor_of(segment: Segment) -> Donor | None:
    """None unless it has enough normal beats, with a P wave that stands out."""
    places = _with_room(segment, label.N, _ROOM)[:_MOST]
    if len(places) < _FEWEST:
        return None
    beats = segment.signal[:, places[:, None] + TIMES]
    template = np.median(beats - np.median(beats, axis=2, keepdims=True), axis=1)
    return donor_from(template, _residue(segment, places, template))


def donor_from(template: Array, residue: Array) -> Donor | None:
    """`template` is a normal beat at `TIMES`, in each lead."""
    slopes = gaussian_filter1d(np.abs(np.gradient(template, axis=1)).mean(axis=0), 1)
    onset = _ONSETS[np.argmin(slopes[_ONSETS - TIMES[0]] - 0.001 * _ONSETS)]
    p_wave = _isolated(template, TIMES[0], onset) * ((TIMES - TIMES[0]) / 8).clip(max=1)
    heights = np.abs(gaussian_filter1d(p_wave, 1.2, axis=1))
    peak = int(TIMES[np.square(heights).sum(axis=0).argmax()])
    if heights.max() < _FAINTEST_P or peak > onset - 3 or residue.std() > _LOUDEST_RESIDUE:
        return None
    p_wave = np.roll(_isolated(p_wave, max(peak - 11, TIMES[0]), min(peak + 11, onset)), -peak, 1)
    return Donor(_fine(p_wave), _fine(_isolated(template, onset, TIMES[-1])), -peak, residue)


def ectopic_complexes(segment: Segment) -> list[Array]:
    """Single leads of its V beats."""
    places = _with_room(segment, label.V, 50)
    places = places[:: len(places) // _MOST_ECTOPIC + 1]
    return [lead for at in places for lead in ectopic_from(segment.signal[:, at + TIMES])]


def ectopic_from(beat: Array) -> list[Array]:
    leads = _fine(_isolated(beat, -16, TIMES[-1]))
    return [lead / np.ptp(lead) for lead in leads if np.ptp(lead) > _SMALLEST_ECTOPIC]


def bump(centre_ms: float, width_ms: float) -> Array:
    return np.asarray(np.exp(-0.5 * ((FINE_TIMES * 1000 / FS - centre_ms) / width_ms) ** 2))


def filtered(wave: Array) -> Array:
    """As the resampler leaves it."""
    return np.convolve(wave, _LOW_PASS, "same")


def drawn_complex(rng: Rng, wide: bool) -> Array:
    if wide:
        width_ms = rng.uniform(20, 38)
        qrs = bump(0, width_ms) - rng.uniform(0, 0.8) * bump(2 * width_ms, width_ms)
        t_wave = -rng.uniform(0.2, 0.6) * bump(rng.uniform(230, 300), rng.uniform(45, 70))
        return filtered(qrs + t_wave)
    width_ms = log_uniform(rng, 4, 14)
    qrs = bump(0, width_ms) - rng.uniform(0, 0.2) * bump(-2.4 * width_ms, width_ms)
    qrs -= log_uniform(rng, 0.05, 1.5) * bump(2.4 * width_ms, width_ms)
    t_height = rng.choice([-0.5, 1, 1]) * log_uniform(rng, 0.1, 1.2)
    return filtered(qrs + t_height * bump(rng.uniform(200, 320), rng.uniform(30, 60)))


def drawn_donor(rng: Rng, leads: int) -> Donor:
    complexes = np.stack([drawn_complex(rng, wide=False) for _ in range(leads)])
    heights = rng.choice([-0.5, 1, 1], (leads, 1)) * log_uniform(rng, 0.07, 0.35)
    sizes = np.ptp(complexes, axis=1, keepdims=True)
    p_waves = heights * bump(0, rng.uniform(16, 30))
    residue = rng.normal(0, log_uniform(rng, 0.002, 0.05), (leads, 10 * FS))
    return Donor(p_waves / sizes, complexes / sizes, rng.uniform(17, 26), residue)

"""Made-up recordings: a patient's own beats, laid out again in rhythms that the data lacks.

Training data has few supraventricular beats and few long runs, from few patients. Here every
patient gets them, along with what must not be mistaken for them. All classes are spliced alike, so
the seams say nothing about the label.
"""

import numpy as np

from protoserve._core.arrays import Array
from protoserve.kinds.beat import FS
from protoserve_training.ecg.noises import Noises, band_noise
from protoserve_training.ecg.patients import AFTER, BEFORE, TIMES, F, N, Patient, Q, S, V
from protoserve_training.ecg.rhythms import Rhythm, between

_ATRIAL = ((-9 - TIMES) / 4).clip(0, 1)  # the share of each sample that is the P wave's
_BEFORE_WIDE = _ATRIAL * ((-14 - TIMES) / 8).clip(0, 1)  # the same, beside a wide QRS
_FADE = np.minimum((TIMES + BEFORE) / 6, (AFTER - 1 - TIMES) / 12).clip(0, 1)
_HALF_QRS = 7  # samples on each side that do not shorten with the interval


def _paced_shape(ventricular: Array, taped: bool, rng: np.random.Generator) -> Array:
    """A Holter tape smears the spike, so that it runs into the QRS with a tail."""
    shape = np.interp(TIMES / rng.uniform(1, 1.3), TIMES, ventricular) * rng.choice([-1, 1])
    if not taped:
        return np.asarray(shape)
    slopes = np.abs(np.gradient(shape)) * (np.abs(TIMES) < 13)
    since = TIMES - TIMES[(slopes > 0.25 * slopes.max()).argmax()] + rng.uniform(0, 2)
    spike = np.exp(-0.5 * (since / rng.uniform(0.85, 1.2)) ** 2)
    tail = np.exp(-since.clip(0) / between(1, 6, rng)) * (since > 0) * rng.uniform(-0.2, 0.7)
    height = np.ptp(shape) * between(0.1, 1.1, rng) * rng.choice([-1, 1])
    return np.asarray(shape + height * (spike + tail * (1 - spike)))


def _wide_shapes(
    patient: Patient, donors: list[Patient], labels: Array, taped: bool, rng: np.random.Generator
) -> Array:
    """A ventricular shape for each beat. A run keeps one, and so does a pacemaker."""
    own = len(patient.ventricular) > 0 and rng.random() < 0.3
    donor = patient if own or not donors else donors[rng.integers(len(donors))]
    gain = 1 if donor is patient else rng.uniform(0.6, 1.3) * rng.choice([-1, 1])
    picks = rng.integers(len(donor.ventricular), size=len(labels))
    if rng.random() < 0.8:
        starts = np.where(np.diff(labels, prepend=-1) != 0, np.arange(len(labels)), 0)
        picks = picks[np.maximum.accumulate(starts)]
    shapes = gain * donor.ventricular[picks]
    if donors and (labels == Q).any():
        driven = donors[rng.integers(len(donors))].ventricular
        shapes[labels == Q] = _paced_shape(driven[rng.integers(len(driven))], taped, rng)
    return np.asarray(shapes * (1 - _BEFORE_WIDE))


def _shapes(
    patient: Patient, donors: list[Patient], rhythm: Rhythm, taped: bool, rng: np.random.Generator
) -> Array:
    intervals_s, labels, fibrillating, _ = rhythm
    count = len(labels)
    shapes = patient.normal[(rng.integers(1 << 20) + np.arange(count)) % len(patient.normal)]
    gain_p, shift_p = rng.uniform(-1, 1.1), int(rng.integers(6))
    other_p = (
        np.roll(shapes * _ATRIAL, shift_p, axis=1) * np.where(fibrillating, 0, gain_p)[:, None]
    )
    displaced = (fibrillating | (labels == S))[:, None]
    shapes = np.where(displaced, shapes * (1 - _ATRIAL) + other_p * _ATRIAL, shapes)
    if np.isin(labels, (V, F, Q)).any():
        fused = rng.uniform(0.25, 0.7, (count, 1)) * (1 - _ATRIAL)
        share = np.where((labels == F)[:, None], fused, np.isin(labels, (V, Q))[:, None])
        shapes = share * _wide_shapes(patient, donors, labels, taped, rng) + (1 - share) * shapes
    # Conduction and the heart's axis vary from beat to beat, most after a short interval.
    unrest = rng.choice([0, 0.04, 0.12]) * np.where(intervals_s < 0.5, 2, 1)[:, None]
    gain, turn = unrest * rng.normal(size=(2, count, 1))
    return np.asarray((shapes * np.exp(gain) + 1.5 * turn * np.gradient(shapes, axis=1)) * _FADE)


def _laid(shapes: Array, places: Array, intervals_s: Array, rng: np.random.Generator) -> Array:
    """The faster the beats come, the nearer their P and T waves move to the QRS."""
    signal = np.zeros(int(places[-1]) + 2 * AFTER)
    width, adapting = between(0.85, 1.15, rng), rng.uniform(0.3, 0.9)
    lately_s = np.convolve(np.pad(intervals_s, (3, 0), "edge"), np.full(4, 0.25), "valid")
    core = TIMES.clip(-_HALF_QRS, _HALF_QRS)
    for shape, place, pace in zip(shapes, places, (lately_s / 0.65).clip(max=1), strict=True):
        times = place + width * (core + (TIMES - core) * pace**adapting)
        samples = np.arange(max(int(times[0]), 0), int(times[-1]) + 1)
        signal[samples] += np.interp(samples, times, shape, left=0, right=0)
    return signal


def _atrial_waves(length: int, places: Array, rhythm: Rhythm, rng: np.random.Generator) -> Array:
    """Fibrillation's are random. Flutter's are a saw, in step with the beats that they set off."""
    samples = np.arange(length)
    fibrillating, fluttering = (
        np.interp(samples, places, one.astype(float))
        for one in (rhythm.fibrillating, rhythm.flutter_waves > 0)
    )
    slips = rng.normal(size=len(places)) * rng.uniform(0.02, 0.15)
    turns = np.interp(samples, places, rhythm.flutter_waves.cumsum() + slips) + rng.random()
    overtone = rng.uniform(0, 0.5) * np.sin(4 * np.pi * turns + rng.uniform(0, 7))
    saw = (np.sin(2 * np.pi * turns) + overtone) * between(0.015, 0.12, rng)
    ripple = band_noise(length, 4, 8, rng) * between(0.005, 0.08, rng)
    return np.asarray(fluttering * saw + (fibrillating - fluttering) * ripple)


def retimed(
    patient: Patient,
    donors: list[Patient],
    rhythm: Rhythm,
    noises: Noises,
    rng: np.random.Generator,
) -> Patient:
    """The patient in another rhythm. `donors` lend their ventricular beats."""
    if not donors and not len(patient.ventricular):
        early = np.where(rhythm.fibrillating | (rhythm.labels != V), N, S)
        rhythm = rhythm._replace(labels=np.where(rhythm.labels > S, early, rhythm.labels))
    places = np.cumsum(rhythm.intervals_s) * FS + BEFORE
    taped = rng.random() < 0.5
    signal = _laid(_shapes(patient, donors, rhythm, taped, rng), places, rhythm.intervals_s, rng)
    driven = rhythm.labels == Q
    if driven.any() and not taped:
        noises.add_spikes(signal, places[driven] - rng.uniform(6, 12), between(0.15, 3, rng), rng)
    if rng.random() < (0.4 if driven.any() else 0.03):  # the atria are paced
        before_p = places[rhythm.labels != V] - rng.uniform(22, 32)
        noises.add_spikes(signal, before_p, between(0.15, 2, rng), rng)
    if rhythm.fibrillating.any():
        signal += _atrial_waves(len(signal), places, rhythm, rng)
    signal += band_noise(len(signal), 1, 40, rng) * rng.uniform(0.002, 0.012)
    return patient._replace(
        signal=signal.astype(np.float32),
        places=places,
        labels=rhythm.labels,
        ignored=np.zeros((0, 2)),
    )

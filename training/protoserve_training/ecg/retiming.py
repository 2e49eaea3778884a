"""Made-up recordings: a patient's own beats, laid out again in rhythms that the data lacks.

Training data has few supraventricular beats, from few patients. Here every patient gets them, alone
and in runs, along with what must not be mistaken for them: fibrillation, sinus arrhythmia, pauses
and changes of rate. All classes are spliced alike, so the seams say nothing about the label.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from protoserve._core.arrays import Array
from protoserve.bundle.pipeline import Pipeline
from protoserve.ecg.formats.annotations import LABELS, Reference, within
from protoserve.ecg.signal.centring import centres
from protoserve.ecg.signal.resample import Resampler

N, S, V, F = (LABELS.index(label) for label in "NSVF")
_BEFORE, _AFTER = 38, 62  # samples at 125 Hz
_TIMES = np.arange(-_BEFORE, _AFTER, dtype=float)


class Patient(NamedTuple):
    """One lead at about 125 Hz, with its beats' shapes."""

    name: str
    signal: Array
    places: Array
    labels: Array
    ignored: Array  # (stretch, 2): ventricular flutter
    normal: Array  # (beat, sample), scaled to a height of about 1
    ventricular: Array  # the same scale
    sinus: bool


def patient_of(
    name: str, signal: Array, fs: float, reference: Reference, settings: Pipeline
) -> Patient:
    resampler = Resampler(fs, settings.resampling)
    resampled = np.concatenate([resampler.push(signal)[0], resampler.close()[0]])
    level = resampled - gaussian_filter1d(median_filter(median_filter(resampled, 25), 75), 10)
    guesses = (reference.samples / resampler.step).round().astype(int).clip(0, len(level) - 1)
    places = centres(np.pad(level, 20), guesses + 20, settings.centring) - 20
    shapes = np.interp(places[:, None] + _TIMES, np.arange(len(level)), level)
    gaps = np.diff(places, prepend=0, append=len(level))
    clear = (gaps[:-1] > 65) & (gaps[1:] > 65)
    steady = clear & (reference.labels == N)
    sinus = steady & ~within(reference.samples, reference.fibrillation)
    chosen = sinus if sinus.sum() > 100 else steady
    height = np.median(np.ptp(shapes[chosen if chosen.any() else slice(None)], axis=1)) or 1
    return Patient(
        name,
        resampled / np.float32(height),
        places,
        reference.labels,
        reference.flutter / resampler.step,
        shapes[chosen] / height,
        shapes[(reference.labels == V) & (gaps[1:] > 65)] / height,
        bool(sinus.sum() > 100),
    )


def _sinus_rhythm(count: int, rng: np.random.Generator) -> tuple[list[float], list[int]]:
    beats = np.arange(count)
    drift = gaussian_filter1d(rng.normal(size=count), 12) * rng.uniform(0.1, 0.8)
    breathing = np.sin(2 * np.pi * beats / rng.uniform(3, 9)) * rng.choice([0.01, 0.02, 0.04, 0.08])
    jitter = rng.normal(size=count) * rng.uniform(0.005, 0.03)
    cycle_s = np.exp(rng.uniform(np.log(0.52), np.log(1.5)) + drift + breathing + jitter)
    atrial, ventricular, pauses = (
        rng.choice(p) for p in ([0, 0.03, 0.1, 0.4], [0, 0.03, 0.1, 0.3], [0, 0, 0.02])
    )
    early_s, early_v = rng.uniform(0.5, 0.8), rng.uniform(0.5, 0.9)
    run_share, run_length = rng.choice([0, 0.2, 0.7]), rng.choice([2, 4, 10, 20])
    fusing = rng.choice([0, 0, 0.5])
    intervals: list[float] = []
    labels: list[int] = []
    while len(labels) < count:
        cycle, draw = cycle_s[len(labels)], rng.random()
        if draw < atrial:
            length = 1 + rng.geometric(1 / run_length) if rng.random() < run_share else 1
            coupling = (cycle * early_s * rng.normal(1, 0.05, length)).clip(0.32, 0.87 * cycle)
            intervals += [*coupling, cycle * rng.uniform(0.98, 1.3)]
            labels += [S] * length + [N]
        elif draw < atrial + ventricular:
            length = rng.choice([1, 2, 4], p=[0.85, 0.1, 0.05])
            coupling = (cycle * early_v * rng.normal(1, 0.06, length)).clip(min=0.32)
            between = length == 1 and cycle > 0.9 and rng.random() < 0.15
            pause = max(1.1 * cycle - coupling[0], 0.42) if between else 2 * cycle - coupling[0]
            intervals += [*coupling, pause]
            labels += [V] * length + [N]
        elif draw < atrial + ventricular * (1 + fusing):
            intervals += [cycle * rng.uniform(0.93, 1.01), cycle * rng.uniform(1, 1.06)]
            labels += [F, N]
        else:
            intervals.append(cycle * (rng.uniform(1.4, 2.2) if rng.random() < pauses else 1))
            labels.append(N)
    return intervals, labels


def _fibrillation(count: int, rng: np.random.Generator) -> tuple[list[float], list[int]]:
    spread = rng.normal(size=count) * rng.uniform(0.12, 0.3)
    intervals = (np.exp(rng.uniform(np.log(0.48), np.log(1.15)) + spread)).clip(min=0.3)
    ventricular = rng.random(count) < rng.choice([0, 0.05, 0.15, 0.25])
    intervals[ventricular] = (intervals[ventricular] * 0.75).clip(min=0.33)
    return intervals.tolist(), np.where(ventricular, V, N).tolist()


def band_noise(length: int, low_hz: float, high_hz: float, rng: np.random.Generator) -> Array:
    """Noise of unit deviation between two frequencies, at 125 Hz."""
    size = 1 << (length - 1).bit_length()
    hz = np.fft.rfftfreq(size, 1 / 125) + 1e-6
    gain = 1 / np.sqrt((1 + (low_hz / hz) ** 6) * (1 + (hz / high_hz) ** 6))
    noise = np.fft.irfft(np.fft.rfft(rng.normal(size=size)) * gain)[:length]
    return np.asarray(noise / noise.std())


def retimed(
    patient: Patient, donors: list[Patient], count: int, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """A 125 Hz signal of about `count` beats, their positions and their labels."""
    fibrillating = not patient.sinus or rng.random() < 0.3
    intervals, labels = (_fibrillation if fibrillating else _sinus_rhythm)(count, rng)
    places = np.cumsum(intervals) * 125 + _BEFORE
    signal = np.zeros(int(places[-1]) + 2 * _AFTER)
    donor = (
        patient
        if (len(patient.ventricular) and rng.random() < 0.3) or not donors
        else donors[rng.integers(len(donors))]
    )
    gain_v = 1 if donor is patient else rng.uniform(0.6, 1.3) * rng.choice([-1, 1])
    gain_p, width = rng.uniform(-1, 1.1), rng.uniform(0.88, 1.15)
    shift_p = rng.uniform(0, 5)
    atrial = ((-9 - _TIMES) / 4).clip(0, 1)  # the share of each sample that is the P wave's
    first, unrest = rng.integers(len(patient.normal)), rng.choice([0, 0.04, 0.12])
    for i, (place, label) in enumerate(zip(places, labels, strict=True)):
        shape = patient.normal[(first + i) % len(patient.normal)]
        # Conduction and the heart's axis vary from beat to beat, most after a short interval.
        sway = unrest * (2 if intervals[i] < 0.5 else 1) * rng.normal(size=3)
        shape = shape * np.exp(sway[0]) + sway[1] * np.gradient(shape) * 1.5
        if label in (V, F) and len(donor.ventricular):
            ectopic = gain_v * donor.ventricular[rng.integers(len(donor.ventricular))]
            ectopic = ectopic * (1 - atrial * ((-14 - _TIMES) / 8).clip(0, 1))
            share = 1 if label == V else rng.uniform(0.25, 0.7) * (1 - atrial)
            shape = share * ectopic + (1 - share) * shape
        elif label in (V, F):
            labels[i] = N if fibrillating or label == F else S
        if labels[i] != V and (fibrillating or labels[i] == S):
            wave = np.interp(_TIMES - shift_p, _TIMES, shape * atrial) * (
                0 if fibrillating else gain_p
            )
            shape = shape * (1 - atrial) + wave * atrial
        shape = shape * np.minimum((_TIMES + _BEFORE) / 6, (_AFTER - 1 - _TIMES) / 12).clip(0, 1)
        samples = np.arange(max(int(place) - _BEFORE - 6, 0), int(place) + _AFTER + 10)
        signal[samples] += np.interp(
            (samples - place) / (width * np.exp(sway[2] / 3)), _TIMES, shape, left=0, right=0
        )
    if fibrillating:
        signal += band_noise(len(signal), 4, 8, rng) * rng.uniform(0.003, 0.05)
    signal += band_noise(len(signal), 1, 40, rng) * rng.uniform(0.002, 0.012)
    return signal, places, np.array(labels)

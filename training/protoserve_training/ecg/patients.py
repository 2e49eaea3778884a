"""One lead of one person at about 125 Hz, with the shapes of its beats."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from protoserve._core.arrays import Array
from protoserve.bundle.pipeline import Pipeline
from protoserve.ecg.annotations import LABELS, Reference, read_annotations, within
from protoserve.ecg.qrs.centring import centres
from protoserve.ecg.qrs.rate import ecg_resampler
from protoserve.errors import InputError
from protoserve.signals.formats import Recording, open_recording
from protoserve_training.ecg.corpus import Resting

N, S, V, F, Q = (LABELS.index(label) for label in "NSVFQ")
BEFORE, AFTER = 38, 62  # samples of a shape, on each side of its QRS
TIMES = np.arange(-BEFORE, AFTER, dtype=float)
_CLEAR = 65  # samples between two beats whose shapes do not overlap


class Patient(NamedTuple):
    name: str
    signal: Array  # scaled so that a normal beat's height is about 1
    places: Array
    labels: Array
    ignored: Array  # (stretch, 2) whose beats are not annotated
    normal: Array  # (beat, sample), on the same scale
    ventricular: Array
    sinus: bool


def resampled(signal: Array, fs: float, settings: Pipeline) -> tuple[Array, float]:
    """The signal as scoring sees it, and how many of its samples make one of those."""
    resampler = ecg_resampler(fs, settings.resampling)
    pieces = [values[0] for values, _ in resampler.over([signal[:, None]], leads=1)]
    return np.concatenate(pieces), resampler.step


def patient_of(
    name: str, signal: Array, fs: float, reference: Reference, settings: Pipeline
) -> Patient:
    samples, step = resampled(signal, fs, settings)
    level = samples - gaussian_filter1d(median_filter(median_filter(samples, 25), 75), 10)
    guesses = (reference.samples / step).round().astype(int).clip(0, len(level) - 1)
    places = centres(np.pad(level, 20), guesses + 20, settings.centring) - 20
    shapes = np.interp(places[:, None] + TIMES, np.arange(len(level)), level)
    gaps = np.diff(places, prepend=0, append=len(level))
    steady = (gaps[:-1] > _CLEAR) & (gaps[1:] > _CLEAR) & (reference.labels == N)
    sinus = steady & ~within(reference.samples, reference.fibrillation)
    in_sinus = bool(sinus.sum() > min(100, steady.sum() / 2))
    chosen = sinus if in_sinus else steady
    height = np.median(np.ptp(shapes[chosen if chosen.any() else slice(None)], axis=1)) or 1
    return Patient(
        name,
        samples / np.float32(height),
        places,
        reference.labels,
        reference.flutter / step,
        (shapes[chosen] / height).astype(np.float32),
        (shapes[(reference.labels == V) & (gaps[1:] > _CLEAR)] / height).astype(np.float32),
        in_sinus,
    )


def leads_of(header: Path) -> list[Recording]:
    """The lead that scoring would put first, then one more if there is one."""
    first = open_recording(header)
    return [first, *(open_recording(header, lead=number) for number in first.others[:1])]


def annotations_of(header: Path) -> Reference:
    return read_annotations(header.with_suffix(".atr"), open_recording(header).fs)


def read_patients(header: Path, settings: Pipeline) -> list[Patient]:
    reference = annotations_of(header)
    if not len(reference.samples):
        raise InputError(f"{header}: its .atr file marks no beats. Leave the record out.")
    return [
        patient_of(header.stem, lead.whole(), lead.fs, reference, settings)
        for lead in leads_of(header)
    ]


def is_plain(lead: Resting) -> bool:
    """Whether the diagnoses leave every beat in the class N."""
    return not any(word in lead.diagnoses for word in ("extrasystole", "pac", "av-block", "aberr"))


def resting_patient(lead: Resting, settings: Pipeline) -> Patient:
    patient = patient_of(lead.name, lead.signal, lead.fs, lead.reference, settings)
    first, last = patient.places[[0, -1]]
    return patient._replace(
        ignored=np.array([[-1, first - 30], [last + 45, len(patient.signal) + 1]]),
        normal=patient.normal[: len(patient.normal) * is_plain(lead)],
        sinus="atrial fibrillation" not in lead.diagnoses and "flutter" not in lead.diagnoses,
    )


def drawn_patient(rng: np.random.Generator) -> Patient:
    """Beats that are sums of bell curves, as ECG simulators make them. It has no recording."""
    r_width, t_place = np.exp(rng.uniform(np.log(0.9), np.log(2.6))), rng.uniform(20, 42)
    waves = [  # place, width and height
        (rng.uniform(-26, -14), rng.uniform(2, 4), rng.uniform(0, 0.25)),
        (-rng.uniform(1.8, 3) * r_width, r_width, -rng.uniform(0, 0.2)),
        (0, r_width, 1),
        (rng.uniform(1.8, 3) * r_width, r_width, -rng.uniform(0, 0.4)),
        (t_place, t_place * rng.uniform(0.12, 0.22), rng.uniform(-0.3, 0.9)),
    ]
    shape = np.sum(
        [high * np.exp(-0.5 * ((TIMES - at) / wide) ** 2) for at, wide, high in waves], 0
    )
    nothing, no_shapes = np.zeros(0), np.zeros((0, len(TIMES)))
    normal = shape[None] / np.ptp(shape)
    return Patient("drawn", nothing, nothing, nothing, np.zeros((0, 2)), normal, no_shapes, True)

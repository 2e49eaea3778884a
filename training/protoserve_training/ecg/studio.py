"""Where scenes come from: real patients, the same in made-up rhythms, and what spoils them."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from protoserve.bundle.pipeline import Pipeline
from protoserve.kinds.beat import FS
from protoserve_training.ecg import rhythms
from protoserve_training.ecg.corpus import Corpus
from protoserve_training.ecg.noises import Noises
from protoserve_training.ecg.patients import (
    N,
    Patient,
    S,
    drawn_patient,
    read_patients,
    resampled,
    resting_patient,
)
from protoserve_training.ecg.retiming import retimed
from protoserve_training.ecg.rhythms import Maker, Rhythm, any_rhythm, between, regular
from protoserve_training.ecg.scene import Scene

_CHILDREN = 0.3  # of the made-up recordings that have no wide beats
Spoilers = dict[Callable[[Scene], None], float]
# In the order in which they are applied, each with its chance.
SPOILERS: Spoilers = {
    Scene.raise_waves: 0.15,
    Scene.add_pause: 0.12,
    Scene.add_stray_spikes: 0.03,
    Scene.add_bumps: 0.2,
    Scene.change_gain: 0.12,
    Scene.add_noise: 0.45,
    Scene.add_hiss: 0.2,
    Scene.add_swing: 0.05,
    Scene.lose_contact: 0.08,
    Scene.block_amplifier: 0.05,
    Scene.ruin: 0.12,
    Scene.become_another_channel: 0.03,
    Scene.filter_like_a_watch: 0.15,
    Scene.go_flat: 0.04,
    Scene.start_late: 0.12,
}


def spoiled(scene: Scene, spoilers: Spoilers, rng: np.random.Generator) -> Scene:
    for spoil, chance in spoilers.items():
        if rng.random() < chance:
            spoil(scene)
    return scene


def too_fast(count: int, rng: np.random.Generator) -> Rhythm:
    """A small animal's rate, or a wrong sampling rate."""
    return regular(count, between(0.085, 0.172, rng), N, rng)


_RHYTHMS: dict[Maker, float] = {
    rhythms.sinus: 3,
    rhythms.undisturbed: 2,
    rhythms.fibrillation: 1,
    rhythms.sustained: 5,
    rhythms.extreme: 3,
    rhythms.paced: 1.2,
    too_fast: 0.8,
}


class Studio:
    def __init__(
        self, corpus: Corpus, part: Literal["train", "validation"], settings: Pipeline
    ) -> None:
        self.noises, self._settings = Noises(corpus, part, settings), settings
        self.long = [p for one in corpus.annotated(part) for p in read_patients(one, settings)]
        self.short = [resting_patient(lead, settings) for lead in corpus.resting(part)]
        self._donors = [patient for patient in self.long if len(patient.ventricular) > 3]
        self._lenders = [
            [patient for patient in self.long if len(patient.normal) > 100],
            [patient for patient in self.short if len(patient.normal) > 2],
        ]

    def lender(self, rng: np.random.Generator) -> Patient:
        """Someone with enough normal beats to lay out again."""
        group = rng.choice([0, 1, 2], p=[0.55, 0.35, 0.1])
        lenders = self._lenders[group] or self._lenders[0] if group < 2 else []
        return lenders[rng.integers(len(lenders))] if lenders else drawn_patient(rng)

    def retimed(self, patient: Patient, rhythm: Rhythm, rng: np.random.Generator) -> Patient:
        if not patient.sinus and not rhythm.fibrillating.all() and (rhythm.labels == S).any():
            rhythm = rhythms.fibrillation(len(rhythm.labels), rng)  # it has no P wave to displace
        if rng.random() > _CHILDREN or (rhythm.labels > S).any():
            return retimed(patient, self._donors, rhythm, self.noises, rng)
        # A child's complexes are narrower. Laid out slowly and played fast, these are too.
        speed = rng.uniform(1.2, 2.4)
        slow = rhythm._replace(intervals_s=rhythm.intervals_s * speed)
        return self.faster(retimed(patient, self._donors, slow, self.noises, rng), speed)

    def faster(self, patient: Patient, speed: float) -> Patient:
        signal, step = resampled(patient.signal, FS * speed, self._settings)
        return patient._replace(
            signal=signal, places=patient.places / step, ignored=patient.ignored / step
        )

    def made_up(self, seconds: float, rng: np.random.Generator) -> Patient:
        rhythm = any_rhythm(_RHYTHMS, 100, rng)
        while rhythm.intervals_s.sum() < seconds:
            rhythm = rhythm.then(rhythm)
        count = np.searchsorted(rhythm.intervals_s.cumsum(), seconds) + 1
        return self.retimed(self.lender(rng), Rhythm._make(one[:count] for one in rhythm), rng)

    def real(self, rng: np.random.Generator) -> Patient:
        group = self.short if self.short and rng.random() < 0.2 else self.long
        return group[rng.integers(len(group))]

    def scene(
        self,
        patient: Patient,
        length: int | None,
        focus: int,
        rng: np.random.Generator,
        spoilers: Spoilers = SPOILERS,
    ) -> Scene:
        return spoiled(Scene(patient, length, focus, self.noises, rng), spoilers, rng)

    def whole(self, patient: Patient, rng: np.random.Generator, spoilers: Spoilers) -> Scene:
        return self.scene(patient, None, 0, rng, spoilers)

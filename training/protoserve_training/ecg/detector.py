"""Training the beat detector, on annotated records that are stretched, scaled and spoiled."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from protoserve._core.arrays import Array
from protoserve.ecg.formats.annotations import within
from protoserve.ecg.signal import detector
from protoserve.ecg.signal.detector import FRAME, STRIDE
from protoserve.ecg.signal.resample import State
from protoserve_training.ecg.beat_examples import read_patients
from protoserve_training.ecg.records import annotated_records, expand
from protoserve_training.ecg.retiming import Patient, band_noise, retimed
from protoserve_training.ecg.stage_files import shipped_stages
from protoserve_training.loop import Batch, fit, new_accelerator, tensors
from protoserve_training.recipe import Training, load_recipe

_PIPELINE = shipped_stages().settings
HISTORY = _PIPELINE.detection.memory + 14  # frames before those that are learned from
_WIDTH = 24
_FRAMES = 48  # to an example
_LENGTH = (HISTORY + _FRAMES + 4) * FRAME
_SETTINGS = Training(epochs=12, patience=12, batch_size=32, learning_rate=6e-3)
_STEPS = 500  # to an epoch


class Detector(nn.Module):
    """(batch, 2, sample) to beat and noise logits, (batch, 2, sample / STRIDE).

    The convolutions are 2-D because ONNX Runtime has much faster kernels for those.
    """

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(2, _WIDTH, (1, 3 * STRIDE), (1, STRIDE), (0, STRIDE))
        self.layers = nn.ModuleList(
            nn.Conv2d(_WIDTH, _WIDTH, (1, 3), padding=(0, gap), dilation=(1, gap))
            for gap in (1, 2, 4, 7, 9)
        )
        self.last = nn.Conv2d(_WIDTH, 2, 1)

    def forward(self, slopes: Tensor) -> Tensor:
        seen = self.first(3 * slopes[:, :, None]).relu()
        for layer in self.layers:
            seen = (seen + layer(seen)).relu()
        logits: Tensor = self.last(seen)[:, :, 0]
        return logits


class _Objective(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.detector = Detector()

    def forward(self, slopes: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        logits = self.detector(slopes).float()
        return 10 * functional.binary_cross_entropy_with_logits(logits, targets, weights)


class _Example:
    """A stretch of one patient's ECG, and the truth about it as it is spoiled."""

    def __init__(self, patient: Patient, rng: np.random.Generator) -> None:
        self.rng = rng
        speed = np.exp(rng.uniform(-0.3, 0.3))
        start = rng.uniform(0, max(len(patient.signal) - speed * _LENGTH - 2, 0))
        times = start + speed * np.arange(_LENGTH)
        near = patient.signal[int(start) : int(times[-1]) + 2]
        self.signal = np.interp(times - int(start), np.arange(len(near)), near) * rng.choice(
            [-1, 1]
        )
        places = (patient.places - start) / speed
        self.places = places[(places >= 0) & (places < _LENGTH)]
        self.states = np.zeros(_LENGTH, dtype=np.int8)
        self.noise = np.zeros(_LENGTH, dtype=bool)
        self.unsure = within(times, patient.ignored)

    def stretch(self) -> slice:
        start = int(self.rng.uniform(HISTORY - 40, HISTORY + _FRAMES) * FRAME)
        length = int(np.exp(self.rng.uniform(np.log(150), np.log(3000))))
        draw = self.rng.random()
        if draw < 0.3:  # from the start, so that it fills the detector's memory
            return slice(0, min(start + length * (draw < 0.15) * 3, _LENGTH))
        return slice(start, min(start + length, _LENGTH))

    def drop_beats(self, where: slice) -> None:
        self.places = self.places[(self.places < where.start) | (self.places >= where.stop)]

    def add_mild_noise(self) -> None:
        rng, where = self.rng, self.stretch() if self.rng.random() < 0.5 else slice(0, _LENGTH)
        low, high, most = [(0.05, 0.6, 1.0), (0.5, 4, 0.3), (1, 10, 0.14), (8, 35, 0.1)][
            rng.integers(4)
        ]
        noise = band_noise(_LENGTH, low, high, rng) * rng.uniform(0, most)
        fade = np.minimum(np.arange(_LENGTH) - where.start, where.stop - np.arange(_LENGTH)) / 30
        self.signal += noise * fade.clip(0, 1)

    def add_artefacts(self) -> None:
        """Electrode pops and spikes, and taller P or T waves: none is a beat."""
        rng, after = self.rng, np.arange(120)
        for at in rng.integers(HISTORY * FRAME, _LENGTH - 120, rng.integers(1, 5)):
            pop = np.minimum(after / rng.uniform(1, 4), 1) * np.exp(-after / rng.uniform(10, 30))
            self.signal[at : at + 120] += pop * rng.normal() * 0.8
        offset, width = [(rng.uniform(25, 42), rng.uniform(4, 8)), (rng.uniform(-26, -16), 3.2)][
            rng.integers(2)
        ]
        height = rng.uniform(-1, 1) * (0.9 if offset > 0 else 0.3)
        for place in self.places + offset:
            near = np.arange(int(place) - 24, int(place) + 24).clip(0, _LENGTH - 1)
            self.signal[near] += height * np.exp(-0.5 * ((near - place) / width) ** 2)

    def change_gain(self) -> None:
        where = self.stretch()
        if len(self.places) > 0 and self.rng.random() < 0.7:
            gain = np.ones(_LENGTH)
            gain[where] = np.exp(self.rng.uniform(-1.8, 1.8))
            self.signal[1:] = np.cumsum(np.diff(self.signal) * gain[1:]) + self.signal[0]
        else:  # the recording starts here
            where = slice(0, int(self.rng.uniform(HISTORY - 20, HISTORY + 10)) * FRAME)
            self.signal[where], self.states[where] = self.signal[where.stop], State.OUTSIDE
            self.drop_beats(where)

    def add_pause(self) -> None:
        rng = self.rng
        inside = np.flatnonzero(self.places > (HISTORY - 30) * FRAME)
        if len(inside) < 3:
            return
        first = rng.choice(inside[:-2])
        last = min(first + rng.integers(2, 14), len(self.places) - 1)
        where = slice(int(self.places[first]) + 55, int(self.places[last]) - 32)
        if (length := where.stop - where.start) < 30:
            return
        line = np.linspace(self.signal[where.start], self.signal[where.stop], length)
        line += band_noise(length, 0.5, rng.uniform(10, 35), rng) * rng.uniform(0.001, 0.02)
        if rng.random() < 0.5:  # heart block: the P waves go on
            phase = (np.arange(length) + 50) % rng.uniform(70, 130) - 20
            line += rng.uniform(-0.2, 0.2) * np.exp(-0.5 * (phase / rng.uniform(2.5, 4)) ** 2)
        self.signal[where] = line
        self.drop_beats(slice(int(self.places[first]) + 1, int(self.places[last]) - 1))

    def ruin(self) -> None:
        rng, where = self.rng, self.stretch()
        length, draw = where.stop - where.start, rng.random()
        if draw < 0.2:
            self.signal[where] = self.signal[where.start] + rng.choice([0, 1]) * rng.normal() * 5
            self.states[where] = State.FLAT
            self.unsure[max(where.start - 24, 0) : where.stop + 24] = True
        else:
            low = rng.choice([0.1, 0.5, 2, 5, 10])
            high = 36 if rng.random() < 0.5 else rng.uniform(max(2 * low, 4), 38)
            noise = band_noise(length, low, high, rng)
            if draw < 0.35:  # an amplifier that swings from rail to rail
                noise = np.convolve((noise * 10).clip(-1, 1), [0.25, 0.5, 0.25], "same")
            elif draw < 0.55:  # a drifting electrode
                noise = noise.cumsum() - np.linspace(0, noise.sum(), length)
            elif draw < 0.6:
                noise = np.sin(np.arange(length) * rng.uniform(0.5, 2)) + noise * rng.uniform(
                    0, 0.3
                )
            loudness = np.exp(rng.uniform(np.log(0.1), np.log(20)))
            noise *= loudness / (np.diff(noise).std() + 1e-9)
            self.signal[where] = self.signal[where] * (loudness > 0.4) * rng.choice([0, 1]) + noise
            self.noise[where] = True
        self.drop_beats(where)

    def arrays(self) -> tuple[Array, Array, Array]:
        states = detector.frame_states(self.states, _PIPELINE.detection)
        slopes, quiet = detector.features(
            self.signal.astype(np.float32), states, HISTORY, HISTORY + _FRAMES, _PIPELINE.detection
        )
        times = np.arange(HISTORY * FRAME, (HISTORY + _FRAMES) * FRAME, STRIDE) + STRIDE // 2
        apart = np.abs(times[:, None] - np.append(self.places, -1e3)).min(axis=1)
        targets = np.stack([apart <= 3, self.noise[times]]).astype(np.float32)
        weights = np.stack([np.where(apart <= 3, 2, apart > 7), ~quiet.repeat(FRAME // STRIDE)])
        weights[:, self.unsure[times]] = weights[:, :12] = weights[:, -12:] = 0
        return slopes, targets, weights.astype(np.float32)


def _batch(patients: list[Patient], size: int, rng: np.random.Generator) -> Batch:
    examples = []
    for _ in range(size):
        example = _Example(patients[rng.integers(len(patients))], rng)
        spoilers = {
            example.add_artefacts: 0.2,
            example.add_pause: 0.12,
            example.add_mild_noise: 0.45,
            example.change_gain: 0.25,
            example.ruin: 0.25,
        }
        for spoil, chance in spoilers.items():
            if rng.random() < chance:
                spoil()
        examples.append(example.arrays())
    columns = map(np.stack, zip(*examples, strict=True))
    return dict(zip(("slopes", "targets", "weights"), columns, strict=True))


def train_detector(data: Path, resume: Path | None = None, steps: int = _STEPS) -> Detector:
    """Train on the `ecg` recipe's records, both leads, and hold out the same patients."""
    settings, rng = load_recipe("ecg").data, np.random.default_rng(0)
    held = expand(settings.validation_records)
    everyone = [
        p
        for header in annotated_records(data, settings.records)
        for p in read_patients(header, _PIPELINE)
    ]
    patients = [patient for patient in everyone if patient.name not in held]
    donors = [patient for patient in patients if len(patient.ventricular) > 3]
    for patient in [patient for patient in patients if len(patient.normal) > 100][::2]:
        pieces = [retimed(patient, donors, 150, rng) for _ in range(8)]
        starts = np.cumsum([0, *(len(piece[0]) for piece in pieces[:-1])])
        places = np.concatenate(
            [piece[1] + start for piece, start in zip(pieces, starts, strict=True)]
        )
        signal = np.concatenate([piece[0] for piece in pieces])
        patients.append(patient._replace(signal=signal, places=places, ignored=np.zeros((0, 2))))
    validation = _batch([patient for patient in everyone if patient.name in held], 512, rng)
    torch.manual_seed(0)
    objective, accelerator = _Objective(), new_accelerator()

    @torch.no_grad()
    def validate() -> dict[str, Any]:
        return {"score": -float(objective(**tensors(validation, accelerator.device)))}

    fit(
        objective,
        lambda _: [np.arange(_SETTINGS.batch_size)] * steps,
        lambda rows, rng: _batch(patients, len(rows), rng),
        validate,
        _SETTINGS,
        accelerator,
        resume,
    )
    return objective.detector.cpu()

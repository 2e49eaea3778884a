"""Training the beat detector, on annotated records that are stretched, re-timed and spoiled."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from protoserve._core.arrays import Array
from protoserve.bundle.pipeline import Detection, Pipeline
from protoserve.ecg.qrs.detector import STRIDE
from protoserve.ecg.qrs.features import Usual, features, frame_quality, slopes_of, usual_slopes
from protoserve.ecg.qrs.frames import FRAME
from protoserve.ecg.qrs.size import SizeState, follow_size, no_size
from protoserve.kinds.beat import FS
from protoserve.signals.resample import Quality
from protoserve_training.ecg.corpus import Corpus
from protoserve_training.ecg.patients import Q
from protoserve_training.ecg.scene import FASTEST, RUINED, TOO_FAST, Scene
from protoserve_training.ecg.stage_files import pipeline
from protoserve_training.ecg.studio import SPOILERS, Spoilers, Studio
from protoserve_training.loop import Batch, fit, new_accelerator, tensors
from protoserve_training.recipe import Training, load_recipe

_WIDTH = 32
# Each layer's dilation, and whether it looks ahead too. A stream waits for what lies ahead.
_LAYERS = ((1, True), (2, True), (4, True), (7, True), (9, True), (13, False), (3, False))
_FRAMES = 64  # to an example
_MEMORY = 64  # frames. Scoring remembers more, which gives the same features at more cost
_UNSEEN = 24, 12  # outputs at its start and end that see too little to be judged
_SETTINGS = Training(epochs=18, patience=18, batch_size=32, learning_rate=5e-3)
_STEPS = 700  # to an epoch
_SHARES = 0.35, 0.1, 0.55  # of made-up, sped-up and real recordings
_MADE_UP_PER_STEP = 6
_STANDSTILLS = 0.14  # of the scenes
_STANDSTILL: Spoilers = {Scene.stand_still: 0.8, Scene.shrink: 0.2, Scene.filter_like_a_watch: 0.1}
_HALF_READABLE, _NO_BEATS = 1.1, 3  # levels of noise


class Detector(nn.Module):
    """(batch, 2, sample) to logits of a beat, noise and too fast a rate: (batch, 3, output).

    The convolutions are 2-D because ONNX Runtime has much faster kernels for those.
    """

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(2, _WIDTH, (1, 3 * STRIDE), (1, STRIDE), (0, STRIDE))
        self.layers = nn.ModuleList(
            nn.Conv2d(_WIDTH, _WIDTH, (1, 3), padding=(0, gap * ahead), dilation=(1, gap))
            for gap, ahead in _LAYERS
        )
        self.last = nn.Conv2d(_WIDTH, 3, 1)

    def forward(self, slopes: Tensor) -> Tensor:
        seen = self.first(3 * slopes[:, :, None]).relu()
        for layer, (gap, ahead) in zip(self.layers, _LAYERS, strict=True):
            seen = (seen + layer(seen if ahead else functional.pad(seen, (2 * gap, 0)))).relu()
        logits: Tensor = self.last(seen)[:, :, 0]
        return logits


class _Objective(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.detector = Detector()

    def forward(self, slopes: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        logits = self.detector(slopes).float()
        return 15 * functional.binary_cross_entropy_with_logits(logits, targets, weights)


def _inputs(scenes: list[Scene], first: int, settings: Detection) -> Array:
    """(scene, 2, sample), each as if its recording started with it."""
    quality = frame_quality(np.stack([scene.states for scene in scenes])[:, None], settings)
    signals = np.stack([scene.signal for scene in scenes], dtype=np.float32)[:, None]
    slopes = slopes_of(signals, quality, settings)
    before = (0, 0), (0, 0), (settings.memory, 0)
    usual = usual_slopes(np.pad(slopes.remembered, before, constant_values=np.inf), settings)
    if settings.qrs_size:
        none = SizeState._make(one.repeat(len(scenes), axis=0) for one in no_size(1, settings))
        counts = np.zeros(len(scenes), int)
        usual = follow_size(none, slopes, usual, slice(None), counts, settings)[1]
    learned = slice(first, first + _FRAMES)
    usual = Usual._make(column[..., learned] for column in usual)
    inputs = features(slopes, learned, usual, settings)[0]
    return inputs.reshape(2, len(scenes), -1).swapaxes(0, 1).copy()


def _targets(scene: Scene, first: int) -> tuple[Array, Array]:
    times = np.arange(first * FRAME, (first + _FRAMES) * FRAME, STRIDE) + STRIDE // 2
    apart = np.abs(times[:, None] - np.append(scene.places, -1e3)).min(axis=1)
    level, cycles = scene.level[times], scene.cycles()[times]
    odds = (level / _HALF_READABLE) ** 4
    targets = np.stack([apart <= 3, odds / (1 + odds), (cycles < TOO_FAST) & (level < RUINED)])
    judged = (cycles > FASTEST) & ((level < _NO_BEATS) | (level >= RUINED))
    weights = np.stack(
        [
            np.where(apart <= 3, 2, apart > 7) * judged * ~scene.unsure[times],
            0.4 * (scene.states[times] == Quality.READABLE),
            0.4 * ((cycles < TOO_FAST) | (cycles > FASTEST)) * ~scene.unsure[times],
        ]
    )
    weights[:, : _UNSEEN[0]] = weights[:, -_UNSEEN[1] :] = 0
    return targets.astype(np.float32), weights.astype(np.float32)


class _Batches:
    def __init__(self, studio: Studio, settings: Pipeline, made_up: int) -> None:
        self._studio = studio
        self._settings = settings.detection.model_copy(update={"memory": _MEMORY})
        self._first = self._settings.memory + 8  # frames before those that are learned from
        self._length = (self._first + _FRAMES + 4) * FRAME
        rng = np.random.default_rng(0)
        self._made_up = [studio.made_up(1.7 * self._length / FS, rng) for _ in range(made_up)]
        # Their narrow complexes are the ones most easily taken for a pacemaker's spikes.
        self._children = [
            studio.faster(patient, rng.uniform(1.3, 2.4))
            for patient in studio.long * 5
            if np.median(np.diff(patient.places)) > 0.6 * FS and Q not in patient.labels[:20]
        ]

    def __call__(self, size: int, rng: np.random.Generator) -> Batch:
        scenes = []
        for _ in range(size):
            group = (self._made_up, self._children, [])[rng.choice(3, p=_SHARES)]
            patient = group[rng.integers(len(group))] if group else self._studio.real(rng)
            spoilers = _STANDSTILL if rng.random() < _STANDSTILLS else SPOILERS
            scenes.append(
                self._studio.scene(patient, self._length, self._first * FRAME, rng, spoilers)
            )
        columns = zip(*(_targets(scene, self._first) for scene in scenes), strict=True)
        targets, weights = map(np.stack, columns)
        slopes = _inputs(scenes, self._first, self._settings)
        return {"slopes": slopes, "targets": targets, "weights": weights}


def train_detector(data: Path, resume: Path | None = None, steps: int = _STEPS) -> Detector:
    """Train on the `ecg` recipe's records, both leads, and hold out the same patients."""
    corpus, settings = Corpus(data, load_recipe("ecg").data), pipeline()
    batches = _Batches(Studio(corpus, "train", settings), settings, steps * _MADE_UP_PER_STEP)
    held_out = _Batches(Studio(corpus, "validation", settings), settings, steps)
    validation = held_out(2 * steps, np.random.default_rng(0))
    torch.manual_seed(0)
    objective, accelerator = _Objective(), new_accelerator()

    @torch.no_grad()
    def validate() -> dict[str, Any]:
        return {"score": -float(objective(**tensors(validation, accelerator.device)))}

    fit(
        objective,
        lambda _: [np.arange(_SETTINGS.batch_size)] * steps,
        lambda rows, rng: batches(len(rows), rng),
        validate,
        _SETTINGS,
        accelerator,
        resume,
    )
    return objective.detector.cpu()

"""Training the network that places the bounds of a median beat's P wave, QRS and T wave."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from protoserve._core.arrays import Array
from protoserve.bundle.pipeline import Pipeline
from protoserve.ecg.qrs.centring import centres, cut_waves, peak_offsets
from protoserve.ecg.summary.waves import AFTER, BEFORE, P_ONSET, cut_around, graph_inputs, placed
from protoserve.kinds.beat import FS
from protoserve_training.ecg.corpus import Corpus, Part, Resting
from protoserve_training.ecg.patients import resampled
from protoserve_training.ecg.stage_files import pipeline
from protoserve_training.loop import Batch, fit, new_accelerator, shuffled_batches, tensors
from protoserve_training.recipe import Training, load_recipe

_WIDTH = 24
_DILATIONS = (1, 2, 4, 8, 16, 4, 1)
_PADDING = 200  # samples
_TIMES = np.arange(-BEFORE, AFTER)
_BLUR = 0.8  # samples: of an annotated bound
_SETTINGS = Training(epochs=120, patience=120, batch_size=32, learning_rate=4e-3, weight_decay=0.05)


class Lead(NamedTuple):
    waves: Array  # (beat, sample)
    bounds: Array  # (beat, bound): samples from its R peak; NaN where none is annotated
    rr_s: float


class Delineator(nn.Module):
    """A beat to logits of where each bound lies, (batch, bound, sample), and of a P wave."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(5, _WIDTH, (1, 5), padding=(0, 2))
        self.layers = nn.ModuleList(
            nn.Conv2d(_WIDTH, _WIDTH, (1, 3), padding=(0, gap), dilation=(1, gap))
            for gap in _DILATIONS
        )
        self.last = nn.Conv2d(_WIDTH, 4, 1)
        self.p_wave = nn.Linear(_WIDTH, 1)

    def forward(self, waves: Tensor, rr_s: Tensor) -> tuple[Tensor, Tensor]:
        times_s = torch.arange(-BEFORE, AFTER, device=waves.device) / FS + 0 * waves
        slopes = functional.pad(waves[:, 1:] - waves[:, :-1], (1, 0))
        channels = [
            waves / (0.15 + 0.35 * waves.abs()),  # the P wave gets room beside the QRS
            slopes / (0.02 + 0.4 * slopes.abs()),
            3 * times_s,
            3 * times_s / rr_s[:, None].clamp(0.3, 2.0).sqrt(),  # QT grows with the interval's root
            (8 * times_s).tanh(),
        ]
        seen = self.first(torch.stack(channels, dim=1)[:, :, None]).relu()
        for layer in self.layers:
            seen = (seen + layer(seen)).relu()  # (batch, width, 1, sample)
        before_the_qrs = seen[:, :, 0, :BEFORE].amax(dim=2)
        return self.last(seen)[:, :, 0], self.p_wave(before_the_qrs)[:, 0]


class _Objective(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = Delineator()

    def forward(self, waves: Tensor, rr_s: Tensor, targets: Tensor) -> Tensor:
        bounds, p_wave = self.network(waves, rr_s)
        misplaced: Tensor = -(targets * bounds.float().log_softmax(dim=2)).sum(dim=2).mean()
        has_p_wave = (targets[:, P_ONSET].sum(dim=1) > 0).float()
        return misplaced + 0.3 * functional.binary_cross_entropy_with_logits(p_wave, has_p_wave)


def _lead(lead: Resting, settings: Pipeline) -> Lead:
    """Cut at the R peaks that scoring would give. The outer beats are only half annotated."""
    centring = settings.centring
    signal, step = resampled(lead.signal, lead.fs, settings)
    signal = np.pad(signal, _PADDING, "edge")
    guesses = (lead.reference.samples / step).round().astype(int) + _PADDING
    places = centres(signal, guesses, centring)
    places += peak_offsets(cut_waves(signal, places, centring.baseline), centring.peak)
    bounds = lead.bounds / step + _PADDING - places[:, None]
    rr_s = float(np.median(np.diff(lead.reference.samples)) / lead.fs)
    return Lead(cut_around(signal, places)[1:-1], bounds[1:-1], rr_s)


def leads_of(data: Path, part: Part) -> list[Lead]:
    corpus, settings = Corpus(data, load_recipe("ecg").data), pipeline()
    corpus.require("ludb")
    return [_lead(lead, settings) for lead in corpus.resting(part)]


def _median(lead: Lead, beats: Array | slice) -> tuple[Array, Array]:
    """Of some beats, with the bounds that at least half of them have."""
    bounds = np.sort(lead.bounds[beats], axis=0)  # NaN comes last
    known = (~np.isnan(bounds)).sum(axis=0)
    middle = (bounds[(known - 1) // 2, range(4)] + bounds[known // 2, range(4)]) / 2
    return np.median(lead.waves[beats], axis=0), np.where(2 * known >= len(bounds), middle, np.nan)


def _augmented(lead: Lead, rng: np.random.Generator) -> tuple[Array, Array, float]:
    """Some of its beats: stretched, shifted, turned over and noisy, with waves of other sizes."""
    count = len(lead.waves)
    wave, bounds = _median(lead, rng.integers(count, size=rng.integers(1, count + 3)))
    stretch, shift = np.exp(rng.uniform(-0.25, 0.2)), rng.normal()
    wave = np.interp((_TIMES - shift) / stretch, _TIMES, wave - np.median(wave))
    gains = np.interp(_TIMES, [-14, -8, 12, 20], np.exp(rng.normal(0, 0.4, 3))[[0, 1, 1, 2]])
    wave *= gains * rng.choice([-1, 1])
    noise = rng.normal(size=len(wave)) * rng.exponential(0.003)
    wander = rng.normal(0, 0.03) * _TIMES / AFTER
    rr_s = lead.rr_s * stretch * np.exp(rng.normal(0, 0.08))
    return wave + (noise + wander) * np.ptp(wave), bounds * stretch + shift, rr_s


def _batch(leads: list[Lead], rng: np.random.Generator) -> Batch:
    waves, bounds, rr_s = map(np.array, zip(*(_augmented(one, rng) for one in leads), strict=True))
    targets = np.nan_to_num(np.exp(-0.5 * ((_TIMES - bounds[..., None]) / _BLUR) ** 2))
    targets /= targets.sum(axis=2, keepdims=True).clip(min=1e-3)
    return graph_inputs(waves.astype(np.float32), rr_s) | {"targets": targets.astype(np.float32)}


def train_delineator(data: Path, settings: Training = _SETTINGS) -> Delineator:
    train, held = leads_of(data, "train"), leads_of(data, "validation")
    medians, true = map(np.array, zip(*(_median(one, slice(None)) for one in held), strict=True))
    inputs = graph_inputs(medians, np.array([one.rr_s for one in held]))
    torch.manual_seed(settings.seed)
    objective, accelerator = _Objective(), new_accelerator()

    @torch.no_grad()
    def validate() -> dict[str, Any]:
        """The score is minus the mean error of a bound, in milliseconds."""
        logits = objective.network(**tensors(inputs, accelerator.device))[0].float().cpu().numpy()
        return {"score": -float(np.nanmean(np.abs(placed(logits)[0] - true))) * 1000 / FS}

    fit(
        objective,
        lambda rng: shuffled_batches(np.ones(len(train)), settings.batch_size, rng),
        lambda rows, rng: _batch([train[row] for row in rows], rng),
        validate,
        settings,
        accelerator,
    )
    return objective.network.cpu()

"""Fitting the calipers, which measure the QRS and look for a P wave."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from protoserve._core.arrays import Array
from protoserve._core.atomic import whole
from protoserve.bundle.pipeline import Pipeline
from protoserve.ecg.networks import EcgModel
from protoserve.ecg.qrs.centring import centres, cut_waves
from protoserve.ecg.recordings import cut_signal
from protoserve.kinds.beat import CENTRE, WINDOW
from protoserve.kinds.calipers import TYPICAL_MS, inputs_of
from protoserve_training.ecg.corpus import Corpus, Part, Resting
from protoserve_training.ecg.patients import resampled
from protoserve_training.ecg.stage_files import pipeline
from protoserve_training.loop import Batch, fit, new_accelerator, shuffled_batches, tensors
from protoserve_training.recipe import Training, load_recipe

_P_WAVE_WITHIN_S = 0.4  # before the QRS's peak
_PADDING = 200
_SETTINGS = Training(epochs=60, patience=60, batch_size=128, learning_rate=3e-3, weight_decay=0.1)


class Marked(NamedTuple):
    waves: Array
    width_ms: Array
    p_wave: Array
    usual: Array  # the median of its lead's beats


def _marked(lead: Resting, settings: Pipeline) -> Marked:
    """All but the first beat, whose P wave is not annotated."""
    peaks, centring = lead.reference.samples[1:], settings.centring
    signal, step = resampled(lead.signal, lead.fs, settings)
    signal = np.pad(signal, _PADDING, "edge")
    places = centres(signal, (peaks / step).round().astype(int) + _PADDING, centring)
    gaps_s = (peaks[:, None] - lead.p_waves) / lead.fs
    waves = cut_waves(signal, places, centring.baseline)
    return Marked(
        waves,
        np.diff(lead.complexes)[1:, 0] * 1000 / lead.fs,
        ((gaps_s > 0) & (gaps_s < _P_WAVE_WITHIN_S)).any(axis=1),
        np.broadcast_to(np.median(waves, axis=0), waves.shape),
    )


def marked_beats(data: Path, part: Part) -> Marked:
    corpus, settings = Corpus(data, load_recipe("ecg").data), pipeline()
    corpus.require("ludb")
    leads = [_marked(lead, settings) for lead in corpus.resting(part)]
    return Marked._make(map(np.concatenate, zip(*leads, strict=True)))


def _in_fibrillation(data: Path, stages: EcgModel) -> Marked:
    """Beats that have no P wave, and whose widths are not known. `ludb` has too few."""
    corpus = Corpus(data, load_recipe("ecg").data)
    strips = [one for one in corpus.strips("train", "chapman", "ptbxl") if "AF" in one.findings]
    cuts = [cut_signal(one.signal, one.fs, stages).cut.wave[:, 0] for one in strips]
    waves = np.vstack([np.zeros((0, WINDOW), np.float32), *cuts])
    return Marked(waves, np.full(len(waves), np.nan), np.zeros(len(waves), bool), waves)


def _varied(beats: Marked, rng: np.random.Generator) -> Marked:
    """Stretched and noisy. Some lose their P wave, and some follow hard on another beat's T."""
    count, times = len(beats.waves), np.arange(WINDOW)
    stretch = np.exp(rng.uniform(-0.2, 0.45, count) * (rng.random(count) < 0.6))
    waves = beats.waves / np.ptp(beats.waves[:, CENTRE - 12 : CENTRE + 13], axis=1, keepdims=True)
    lost = (rng.random(count) < 0.15) & beats.p_wave
    for wave, factor, width_ms, loses in zip(waves, stretch, beats.width_ms, lost, strict=True):
        if loses:
            onset = max(CENTRE - 2 - int(width_ms / 16), 1)
            wave[:onset] = np.linspace(wave[0] * rng.random(), wave[onset], onset)
        wave[:] = np.interp(CENTRE + (times - CENTRE) / factor + rng.normal() / 2, times, wave)
    t_place, t_width = rng.uniform(-10, 26, (count, 1)), rng.uniform(6, 11, (count, 1))
    t_height = rng.normal(0, 0.25, (count, 1)) * (rng.random((count, 1)) < 0.3)
    waves += t_height * np.exp(-0.5 * ((times - t_place) / t_width) ** 2)
    waves += rng.normal(size=waves.shape) * rng.exponential(0.005, (count, 1))
    return Marked(
        waves.astype(np.float32), beats.width_ms * stretch, beats.p_wave & ~lost, beats.usual
    )


def _batch(beats: Marked) -> Batch:
    columns = inputs_of(beats.waves), np.log(beats.width_ms / TYPICAL_MS), beats.p_wave
    names = ("inputs", "log_width", "p_wave")
    return {name: column.astype(np.float32) for name, column in zip(names, columns, strict=True)}


class _Objective(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(features, 64), nn.Linear(64, 32), nn.Linear(32, 2)])

    def forward(self, inputs: Tensor, log_width: Tensor, p_wave: Tensor) -> Tensor:
        for layer in self.layers:
            outputs = layer(inputs)
            inputs = outputs.relu()
        missed = functional.binary_cross_entropy_with_logits(outputs[:, 1], p_wave)
        known = ~log_width.isnan()
        off: Tensor = (outputs[known, 0] - log_width[known]).abs().sum() / known.sum().clamp(min=1)
        return 4 * off + missed


def fit_calipers(data: Path, out: Path, stages: EcgModel, settings: Training = _SETTINGS) -> None:
    """`stages` find the beats of the recordings that mark none."""
    both = marked_beats(data, "train"), _in_fibrillation(data, stages)
    train = Marked._make(map(np.concatenate, zip(*both, strict=True)))
    held = _batch(marked_beats(data, "validation"))
    torch.manual_seed(0)
    objective, accelerator = _Objective(held["inputs"].shape[1]), new_accelerator()

    @torch.no_grad()
    def validate() -> dict[str, Any]:
        return {"score": -float(objective(**tensors(held, accelerator.device)))}

    fit(
        objective,
        lambda rng: shuffled_batches(np.ones(len(train.waves)), settings.batch_size, rng),
        lambda rows, rng: _batch(_varied(Marked._make(column[rows] for column in train), rng)),
        validate,
        settings,
        accelerator,
    )
    weights = [one.detach().cpu().numpy() for one in objective.parameters()]
    layers = zip(weights[::2], weights[1::2], strict=True)
    matrices = [np.vstack([weight.T, bias]).astype(np.float16) for weight, bias in layers]
    with whole(out) as draft, draft.open("wb") as file:
        np.savez(file, *matrices)

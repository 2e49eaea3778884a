"""The black box that people would train instead: a small 1-D CNN, on the same beats."""

from pathlib import Path

import numpy as np
import torch
from caching import kept_at
from safetensors.torch import load_model, save_model
from torch import Tensor, nn

from protoserve.ecg.annotations import LABELS
from protoserve.kinds import Elements
from protoserve.kinds.beat import STRETCH, STRETCHES, BeatSpec
from protoserve_training.ecg.beat_examples import load_ecg
from protoserve_training.evaluation.scores import classification
from protoserve_training.kinds.beat import FEATURES, features
from protoserve_training.loop import fit, new_accelerator, shuffled_batches, tensors
from protoserve_training.recipe import load_recipe


class Cnn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.wave = nn.Sequential(
            *(nn.Conv1d(2, 16, 7, 2, 3), nn.ReLU(), nn.Conv1d(16, 32, 5, 2, 2), nn.ReLU()),
            *(nn.Conv1d(32, 32, 3, 2, 1), nn.ReLU(), nn.Flatten()),
        )
        self.head = nn.Sequential(
            nn.Linear(32 * 13 + 2 * FEATURES, 64), nn.ReLU(), nn.Linear(64, len(LABELS))
        )

    def forward(self, elements: Tensor) -> Tensor:
        wave = elements[:, :STRETCHES, : 2 * STRETCH].reshape(-1, STRETCHES, 2, STRETCH)
        seen = self.wave(wave.transpose(1, 2).flatten(2))
        logits: Tensor = self.head(torch.cat([seen, elements[:, STRETCHES:].flatten(1)], dim=1))
        return logits


class _Objective(nn.Module):
    def __init__(self, cnn: Cnn) -> None:
        super().__init__()
        self.cnn = cnn

    def forward(self, elements: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self.cnn(elements), labels)


def features_of(beats: Elements) -> Tensor:
    return features(BeatSpec(), tensors(beats.feed(), torch.device("cpu")))["elements"]


def trained_cnn(data: Path, work: Path) -> Cnn:
    recipe = load_recipe("ecg")
    weights = kept_at(work, "cnn", recipe).with_suffix(".safetensors")
    torch.manual_seed(0)
    cnn = Cnn()
    if weights.exists():
        load_model(cnn, weights)
        return cnn.eval()
    train, validation, *_ = load_ecg(recipe, data, None)
    seen, held = (features_of(examples.elements).numpy() for examples in (train, validation))

    def validate() -> dict[str, float]:
        called = (
            cnn(torch.from_numpy(held).to(next(cnn.parameters()).device))
            .argmax(dim=1)
            .cpu()
            .numpy()
        )
        classes = classification(validation.labels, called, LABELS)["classes"]
        return {"score": float(np.mean([classes[label]["f1"] for label in "SV"]))}

    fit(
        _Objective(cnn),
        lambda rng: shuffled_batches(train.elements.lengths, recipe.training.batch_size, rng),
        lambda rows, _: {"elements": seen[rows], "labels": train.labels[rows]},
        validate,
        recipe.training,
        new_accelerator(),
    )
    for label, offset in recipe.training.logit_offsets.items():
        cnn.get_parameter("head.2.bias").data[LABELS.index(label)] += offset
    save_model(cnn.cpu(), str(weights))
    return cnn.eval()

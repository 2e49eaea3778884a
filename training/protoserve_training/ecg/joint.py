"""Training the whole ECG network, on every set at once.

The trunk first learns to find beats from the sets that mark them. It then marks the other sets'
beats, and the whole network goes on from there. Each round resumes from its own checkpoint.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
import torch
from accelerate import Accelerator

from protoserve_training import recipe
from protoserve_training.ecg.corpus import Corpus, Learned
from protoserve_training.ecg.data import sources
from protoserve_training.ecg.data.batches import random_batch
from protoserve_training.ecg.data.diagnosed import Unmarked
from protoserve_training.ecg.data.labelling import labelled
from protoserve_training.ecg.data.segments import Segment
from protoserve_training.ecg.data.sources import Segments, Sources
from protoserve_training.ecg.losses import EcgObjective
from protoserve_training.ecg.network.whole import EcgNetwork
from protoserve_training.loop import Batch, fit, tensors
from protoserve_training.muon import Muon
from protoserve_training.recipe import Recipe, Training, load_recipe

# In place of those of the recipe `ecg`, which trains the beats' own head alone.
_WHOLE = {
    "data.sets": [one for one in get_args(recipe.PublicSet) if one != "afdb"],
    "data.scenes": 8000,
    "training.epochs": 33,
    "training.patience": 1000,
    "training.batch_size": 16,
    "training.learning_rate": 6e-3,
    "training.weight_decay": 0.05,
}
_VALIDATION_BATCHES = 20


class Trained(NamedTuple):
    network: EcgNetwork
    sources: dict[Learned, Sources]
    history: list[dict[str, Any]]


def network_recipe(overrides: Mapping[str, Any] | None = None) -> Recipe:
    return load_recipe("ecg", _WHOLE | dict(overrides or {}))


def with_model_labels(network: EcgNetwork, marked: Segments, rest: Iterable[Unmarked]) -> Segments:
    segments: dict[str, list[Segment]] = defaultdict(list)
    for one in rest:
        segments[one.source] += filter(None, [labelled(one, network.trunk)])
    return {**marked, **segments}


def train_round(
    objective: EcgObjective,
    corpus: Corpus,
    segments: dict[Learned, Segments],
    settings: Training,
    accelerator: Accelerator,
    checkpoint: Path,
) -> Trained:
    drawn = {part: Sources(own, sources.simulator_of(own)) for part, own in segments.items()}
    noises = {part: sources.noises_of(corpus, part, own) for part, own in segments.items()}

    def batch(part: Learned, rng: np.random.Generator) -> Batch:
        return random_batch(drawn[part], noises[part], settings.batch_size, rng)

    rng = np.random.default_rng(0)
    steps = list(np.zeros((corpus.settings.scenes // settings.batch_size, 1)))
    held = [batch("validation", rng) for _ in steps[:_VALIDATION_BATCHES]]

    @torch.no_grad()
    def validate() -> dict[str, Any]:
        each = [objective.losses(**tensors(one, accelerator.device)) for one in held]
        means = {name: float(np.mean([float(one[name]) for one in each])) for name in each[0]}
        return means | {"score": -sum(means.values())}

    history = fit(
        objective,
        lambda _: steps,
        lambda _, rng: batch("train", rng),
        validate,
        settings,
        accelerator,
        checkpoint,
        Muon,
    )
    return Trained(objective.network, drawn, history)


def train_network(
    settings: Recipe, corpus: Corpus, work: Path, accelerator: Accelerator
) -> Trained:
    assert isinstance(settings.model, recipe.Parts)
    training = settings.training
    torch.manual_seed(training.seed)
    network = EcgNetwork(settings.model)
    marked: dict[Learned, Segments] = {
        part: sources.marked(corpus, part) for part in get_args(Learned)
    }
    brief = training.model_copy(update={"epochs": settings.model.labelling_epochs})
    objective = EcgObjective(network, with_beats=False)
    train_round(objective, corpus, marked, brief, accelerator, work / "labelling.safetensors")
    segments = {
        part: with_model_labels(network, own, sources.unmarked(corpus, part))
        for part, own in marked.items()
    }
    objective = EcgObjective(network, with_beats=True)
    checkpoint = work / "network.safetensors"
    return train_round(objective, corpus, segments, training, accelerator, checkpoint)

"""A SESM with a head for each named part of a beat, whose biases are fitted on validation data."""

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax

from protoserve._core.arrays import Array
from protoserve_training import recipe
from protoserve_training.data.examples import Dataset
from protoserve_training.families import Family, sesm
from protoserve_training.finishing import finish
from protoserve_training.fitting import Job, run_epochs, starting_model
from protoserve_training.inference import answers
from protoserve_training.models.named_parts import NamedParts
from protoserve_training.run import Outcome, Run

_SHRINKAGE = 1e-4  # holds an offset near 0 while few examples speak of it


def new_model(run: Run) -> NamedParts:
    assert isinstance(run.recipe.model, recipe.Parts)
    return NamedParts(run.recipe.model, run.input, len(run.labels))


def fitted_offsets(logits: Array, labels: Array, watched: list[int]) -> Array:
    """What to add to the watched classes' biases, for the best likelihood of the labels."""
    places = np.eye(logits.shape[1])[[label for label in watched if label in labels]]

    def loss(offsets: Array) -> float:
        surprises = -log_softmax(logits + offsets @ places, axis=1)[np.arange(len(labels)), labels]
        return float(surprises.mean() + _SHRINKAGE * offsets @ offsets)

    best = minimize(loss, np.zeros(len(places))).x if len(places) else np.zeros(0)
    return np.asarray(best @ places, np.float32)


def finished(
    model: NamedParts, dataset: Dataset, run: Run, history: list[dict[str, object]]
) -> Outcome:
    watched = list(map(dataset.labels.index, run.recipe.training.watch_labels))
    held = dataset.validation
    offsets = fitted_offsets(answers(model, held.elements).logits, held.labels, watched)
    model.bias.data += torch.from_numpy(offsets).to(model.bias)
    # The other heads' answers are part of the graphs before them, and so may not be rescaled.
    calibrate = run.ecg is not None
    outcome = finish(
        model, dataset, run, history, lambda: sesm.catalogue(model, dataset), calibrate
    )
    outcome.validation["offsets"] = dict(zip(dataset.labels, offsets.tolist(), strict=True))
    return outcome


def fit(job: Job) -> tuple[NamedParts, Outcome]:
    model = starting_model(job, new_model)
    return model, finished(model, job.dataset, job.run, run_epochs(model, job))


FAMILY: Family = Family("parts", "A SESM model with named parts", 1, new_model, fit, sesm.slots)

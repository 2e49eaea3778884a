"""What the families' `fit` functions share: the job, a model to start from, and the epochs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from accelerate import Accelerator

from protoserve._core.arrays import Array
from protoserve_training.data.examples import Dataset
from protoserve_training.finishing import finish, validate
from protoserve_training.loop import Batch, batches_of, fit
from protoserve_training.models.embedding import TokenEmbedding
from protoserve_training.models.encoder import TextEncoder
from protoserve_training.models.evidence import Classifier
from protoserve_training.objective import Objective
from protoserve_training.recipe import Encoder, Training
from protoserve_training.run import Outcome, Run
from protoserve_training.start import Start

_FEWEST_TO_CHOOSE_BY = 50  # validation rows
_Model = TypeVar("_Model", bound=Classifier)


@dataclass(frozen=True)
class Job:
    run: Run
    dataset: Dataset
    accelerator: Accelerator
    resume: Path  # of the checkpoint
    start: Start | None = None

    @property
    def baseline_encoder(self) -> str | None:
        """A model that goes on brings its own weights, and their source may be gone."""
        settings = self.run.recipe.model
        return settings.encoder if isinstance(settings, Encoder) and not self.start else None

    @property
    def epoch_settings(self) -> Training:
        """A handful of validation rows would choose an epoch, and stop training, by chance."""
        settings = self.run.recipe.training
        if len(self.dataset.validation) >= _FEWEST_TO_CHOOSE_BY:
            return settings
        return settings.model_copy(update={"keep": "last", "patience": settings.epochs})


def starting_model(job: Job, new_model: Callable[[Run], _Model]) -> _Model:
    """With the weights of the model that it goes on from, or else with any pretrained ones."""
    torch.manual_seed(job.run.recipe.training.seed)
    model = new_model(job.run)
    if job.start:
        job.start.copy_into(model)
        return model
    for module in list(model.modules()):
        if isinstance(module, TextEncoder):
            module.load_pretrained()
        if isinstance(module, TokenEmbedding) and job.dataset.word_table is not None:
            module.table.weight.data.copy_(job.dataset.word_table)
    return model


def run_epochs(model: Classifier, job: Job, taught: Array | None = None) -> list[dict[str, Any]]:
    """Train on whole inputs, and return the history. `taught` stands in for the labels."""
    settings, examples = job.epoch_settings, job.dataset.train
    taught = examples.targets if taught is None else taught
    objective = Objective(model, job.run.recipe, job.dataset)
    plan = batches_of(examples.elements.lengths, settings.batch_size)

    def batch_of(rows: Array, _: np.random.Generator) -> Batch:
        batch = objective.batch(examples.elements.take(rows), examples.labels[rows])
        return batch if taught is None else {**batch, "taught": taught[rows]}

    def progress() -> dict[str, Any]:
        figures = validate(model, job.dataset, settings.watch_labels)[0]
        return {
            key: figures[key]
            for key in ("accuracy", "score", "live_heads", "head_use")
            if key in figures
        }

    return fit(objective, plan, batch_of, progress, settings, job.accelerator, job.resume)


def tune_beat_model(job: Job) -> tuple[Classifier, Outcome]:
    """An ECG model that goes on keeps its prototypes, whatever its family."""
    start = job.start
    assert start is not None
    taught = start.taught(job.dataset.train)
    torch.manual_seed(job.run.recipe.training.seed)
    model = start.new_model()
    history = run_epochs(model, job, taught)
    start.move_prototypes(model)
    # It validates on the patients that it trains on, who would make the model too sure.
    outcome = finish(model, job.dataset, job.run, history, lambda: start.catalogue, calibrate=False)
    return model, outcome.model_copy(update={"unfamiliar_below": start.unfamiliar_below})

"""Each word of a text, read in its context, votes through the nearest training words."""

import numpy as np

from protoserve.bundle.manifest import Catalogue, Prototype
from protoserve_training import recipe
from protoserve_training.families import Family
from protoserve_training.finishing import finish_voting
from protoserve_training.fitting import Job, starting_model
from protoserve_training.models.words import Words
from protoserve_training.run import Outcome, Run
from protoserve_training.words.table import choose_words
from protoserve_training.words.tuning import learn_words

_MOST_REHEARSED = 2000  # prototypes, when training goes on


def new_model(run: Run) -> Words:
    assert isinstance(run.recipe.model, recipe.Words) and run.encoder_config is not None
    return Words(run.recipe.model, len(run.labels), run.encoder_config, run.prototype_count)


def fit(job: Job) -> tuple[Words, Outcome]:
    model, dataset, settings = starting_model(job, new_model), job.dataset, job.epoch_settings
    history = learn_words(model, dataset, settings, job.accelerator, job.resume)
    prototypes = choose_words(model, dataset, settings.seed)
    return model, finish_voting(model, dataset, job.run, history, Catalogue(prototypes=prototypes))


def _most_used(prototypes: list[Prototype]) -> list[Prototype]:
    """One for each excerpt, since many prototypes lie in the same."""
    by_use = sorted(prototypes, key=lambda one: np.inf if one.uses is None else one.uses)
    return list({one.input: one for one in by_use[-_MOST_REHEARSED:]}.values())


FAMILY = Family(
    "words",
    "A word model",
    1,
    new_model,
    fit,
    takes_new_classes=True,
    rehearsed=_most_used,
    maps_inputs=False,
)

"""Each phrase of a text votes through the training phrases that are nearest to it."""

from protoserve.bundle.manifest import Catalogue
from protoserve_training import recipe
from protoserve_training.families import Family
from protoserve_training.finishing import finish_voting
from protoserve_training.fitting import Job, starting_model
from protoserve_training.models.phrases import Phrases
from protoserve_training.phrases.leaning import learn_leaning
from protoserve_training.phrases.table import choose_phrases
from protoserve_training.run import Outcome, Run


def new_model(run: Run) -> Phrases:
    assert isinstance(run.recipe.model, recipe.Phrases) and run.encoder_config is not None
    return Phrases(run.recipe.model, len(run.labels), run.encoder_config, run.prototype_count)


def fit(job: Job) -> tuple[Phrases, Outcome]:
    model, dataset, settings = starting_model(job, new_model), job.dataset, job.epoch_settings
    encoded, history = learn_leaning(model, dataset, settings, job.accelerator, job.resume)
    prototypes = choose_phrases(model, dataset.train, encoded, dataset.labels, dataset.hidden)
    return model, finish_voting(model, dataset, job.run, history, Catalogue(prototypes=prototypes))


FAMILY = Family("phrases", "A phrase model", 2, new_model, fit, takes_new_classes=True)

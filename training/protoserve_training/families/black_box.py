"""A recipe's twin: the same encoder with a plain head. It is a yardstick, and can be a teacher."""

from dataclasses import replace

import torch

from protoserve._core.arrays import Array
from protoserve.bundle.manifest import Catalogue
from protoserve_training.families import Family
from protoserve_training.finishing import finish
from protoserve_training.fitting import Job, run_epochs, starting_model
from protoserve_training.inference import gather, summed
from protoserve_training.models.evidence import Classifier
from protoserve_training.models.twin import EncoderTwin, SesmTwin
from protoserve_training.recipe import Encoder, Sesm
from protoserve_training.run import Outcome, Run


def new_model(run: Run) -> Classifier:
    settings, classes = run.recipe.model, len(run.labels)
    if isinstance(settings, Sesm):
        return SesmTwin(settings, run.input, classes, run.word_table)
    assert isinstance(settings, Encoder) and run.encoder_config is not None
    return EncoderTwin(settings, classes, run.encoder_config)


def fit(job: Job) -> tuple[Classifier, Outcome]:
    model = starting_model(job, new_model)
    history = run_epochs(model, job)
    return model, finish(model, job.dataset, job.run, history, Catalogue)


def teachers_answers(job: Job) -> Array | None:
    """The mean answer on the training examples of the twins that the recipe asks for."""
    recipe, answers = job.run.recipe, []
    for teacher in range(0 if job.start else recipe.training.teachers):
        seed = 1000 * (recipe.training.seed + 1) + teacher
        training = recipe.training.model_copy(update={"seed": seed})
        twin = recipe.model_copy(update={"twin": True, "training": training})
        own = replace(
            job,
            run=job.run.model_copy(update={"recipe": twin}),
            resume=job.resume.with_name(f"teacher-{teacher}.{job.resume.name}"),
        )
        model = starting_model(own, new_model)
        run_epochs(model, own)
        (contributions,) = gather(model, job.dataset.train.elements, "contributions")
        answers.append(summed(model, contributions).softmax(dim=1))
    return torch.stack(answers).mean(dim=0).numpy() if answers else None


FAMILY = Family("black-box", "A black-box twin, with no explanation,", 2, new_model, fit)

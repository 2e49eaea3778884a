"""Stretches of training series vote by how well they match somewhere in the input."""

from protoserve_training.families import Family
from protoserve_training.fitting import Job
from protoserve_training.models.stretches import Stretches
from protoserve_training.run import Outcome, Run
from protoserve_training.stretches.learning import learn_stretches


def new_model(run: Run) -> Stretches:
    return Stretches(len(run.labels))


def fit(job: Job) -> tuple[Stretches, Outcome]:
    model = new_model(job.run)
    return model, learn_stretches(model, job.dataset, job.run.recipe, job.accelerator.device)


FAMILY = Family("stretches", "A stretch model", 2, new_model, fit, goes_on=False)

"""SESM: each head selects a part of the input, and has prototypes of its own."""

from protoserve.bundle.manifest import Catalogue, Prototype, Slot
from protoserve_training import recipe
from protoserve_training.families import Family
from protoserve_training.families.black_box import teachers_answers
from protoserve_training.finishing import catalogue_of, finish
from protoserve_training.fitting import Job, run_epochs, starting_model
from protoserve_training.inference import answers
from protoserve_training.models.sesm import Sesm
from protoserve_training.prototypes.choice import choose_prototypes, real_sample
from protoserve_training.run import Outcome, Run

_MOST_COUNTED = 8000  # examples of a class, in counting how often each prototype is used


def new_model(run: Run) -> Sesm:
    assert isinstance(run.recipe.model, recipe.Sesm)
    return Sesm(run.recipe.model, run.input, len(run.labels), run.word_table)


def slots(settings: recipe.Sesm, prototypes: list[Prototype]) -> list[Slot]:
    return [
        Slot(head=head, prototypes=[one.id for one in prototypes if one.head == head])
        for head in range(settings.heads)
    ]


def _catalogue(model: Sesm, job: Job) -> Catalogue:
    dataset = job.dataset
    prototypes, heads = choose_prototypes(model, dataset.train, dataset.labels, dataset.cutter)
    outputs = answers(model, real_sample(dataset.train, _MOST_COUNTED).elements)
    own = FAMILY.slots(job.run.recipe.model, prototypes)
    return catalogue_of(prototypes, heads, own, outputs, dataset)


def fit(job: Job) -> tuple[Sesm, Outcome]:
    taught = teachers_answers(job)
    model = starting_model(job, new_model)
    history = run_epochs(model, job, taught)
    return model, finish(model, job.dataset, job.run, history, lambda: _catalogue(model, job))


FAMILY: Family = Family("sesm", "A SESM model", 1, new_model, fit, slots)

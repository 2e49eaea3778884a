"""GAProtoNet: heads link a whole text to prototypes that they all share."""

import numpy as np

from protoserve.bundle.manifest import Catalogue, Prototype, Slot
from protoserve.results.outputs import Outputs
from protoserve_training import recipe
from protoserve_training.families import Family
from protoserve_training.families.black_box import teachers_answers
from protoserve_training.finishing import catalogue_of, finish
from protoserve_training.fitting import Job, run_epochs, starting_model
from protoserve_training.inference import outputs_of
from protoserve_training.models.gaprotonet import GAProtoNet
from protoserve_training.prototypes.choice import head_statistics
from protoserve_training.prototypes.projection import project, seed_prototypes
from protoserve_training.run import Outcome, Run


def new_model(run: Run) -> GAProtoNet:
    assert isinstance(run.recipe.model, recipe.GAProtoNet) and run.encoder_config is not None
    return GAProtoNet(run.recipe.model, len(run.labels), run.encoder_config)


def slots(settings: recipe.GAProtoNet, prototypes: list[Prototype]) -> list[Slot]:
    heads = range(settings.heads)
    return [Slot(head=head, prototypes=[one.id]) for head in heads for one in prototypes]


def _catalogue(model: GAProtoNet, job: Job) -> Catalogue:
    examples, labels, settings = job.dataset.train, job.dataset.labels, job.run.recipe
    prototypes, evidence = project(model, examples, labels, settings.training.class_weight_power)
    named = outputs_of(model, evidence).items()
    outputs = Outputs(**{name: values.detach().cpu().numpy() for name, values in named})
    given = evidence.contributions.cpu(), evidence.weights.cpu()
    heads = head_statistics(model, *given, examples.labels, labels)
    own = FAMILY.slots(settings.model, prototypes)
    return catalogue_of(prototypes, heads, own, outputs, job.dataset)


def fit(job: Job) -> tuple[GAProtoNet, Outcome]:
    taught = teachers_answers(job)
    model = starting_model(job, new_model).to(job.accelerator.device)
    seed_prototypes(model, job.dataset.train, np.random.default_rng(job.run.recipe.training.seed))
    history = run_epochs(model, job, taught)
    return model, finish(model, job.dataset, job.run, history, lambda: _catalogue(model, job))


FAMILY: Family = Family("gaprotonet", "A GAProtoNet model", 2, new_model, fit, slots)

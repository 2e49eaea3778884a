"""What training and export need of each family of models: one module each, with a `FAMILY`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from protoserve.bundle import manifest
from protoserve.bundle.manifest import Prototype, Slot
from protoserve_training.fitting import Job
from protoserve_training.models.evidence import Classifier
from protoserve_training.recipe import Recipe
from protoserve_training.run import Outcome, Run


def _one_slot(settings: Any, prototypes: list[Prototype]) -> list[Slot]:
    """Its graph names each piece's prototypes itself, or it has none."""
    return [Slot(head=0, prototypes=[])]


@dataclass(frozen=True)
class Family:
    name: manifest.Family  # in a manifest
    noun: str  # opens its model card
    # Raise it when a change of code alters what a recipe learns. Published figures then go stale.
    revision: int
    new_model: Callable[[Run], Classifier]
    fit: Callable[[Job], tuple[Classifier, Outcome]]
    slots: Callable[[Any, list[Prototype]], list[Slot]] = _one_slot
    goes_on: bool = True  # whether training can start from a trained model
    takes_new_classes: bool = False  # when it goes on
    # Of a trained model's prototypes, those whose inputs are trained on again when it goes on.
    rehearsed: Callable[[list[Prototype]], list[Prototype]] = list
    maps_inputs: bool = True  # whether an input has one vector, to put on the prototypes' map


def family_of(recipe: Recipe) -> Family:
    module = "black_box" if recipe.twin else recipe.model.family
    family: Family = import_module(f"{__name__}.{module}").FAMILY
    return family

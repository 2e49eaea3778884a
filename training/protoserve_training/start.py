"""A trained model that tuning starts from."""

import copy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_model

from protoserve._core.arrays import Array, softmax
from protoserve.bundle import find_bundle, open_bundle
from protoserve.bundle.manifest import Catalogue
from protoserve.bundle.opening import WEIGHTS, checksum
from protoserve.errors import UsageError
from protoserve.kinds import Elements
from protoserve_training.data.examples import Examples
from protoserve_training.ecg.stage_files import StageFiles
from protoserve_training.inference import gather, summed
from protoserve_training.models.evidence import Classifier, unit
from protoserve_training.recipe import Recipe
from protoserve_training.run import RUN, Run, load_run, stages_folder


@dataclass(frozen=True)
class Start:
    run: Run
    model: Classifier
    catalogue: Catalogue
    stages: StageFiles
    digest: str  # of its weights

    def new_model(self) -> Classifier:
        return copy.deepcopy(self.model)

    def logits(self, elements: Elements) -> Array:
        return summed(self.model, gather(self.model, elements, "contributions")[0]).numpy()

    def taught(self, examples: Examples) -> Array:
        """A real example teaches its label. A made-up one holds the model to its old answer."""
        answers = softmax(self.logits(examples.elements))
        labels = np.eye(len(self.run.labels), dtype=np.float32)[examples.labels]
        return np.where((examples.references != "")[:, None], labels, answers)

    def move_prototypes(self, tuned: Classifier) -> None:
        """They stay the same examples, and their vectors go where tuning has taken their parts."""
        if not (prototypes := self.catalogue.prototypes):
            return
        shown = self.run.cutter()([prototype.input for prototype in prototypes])
        own = torch.arange(len(prototypes)), torch.tensor([one.head for one in prototypes])
        old, new = (unit(gather(one, shown, "vectors")[0][own]) for one in (self.model, tuned))
        table = tuned.prototypes
        table.copy_(unit(table + (new - old).reshape(table.shape).to(table.device)))


def open_start(source: str | Path) -> Start:
    """`source` is a run's folder, a bundle's, or "ecg"."""
    if source != "ecg" and Path(source, RUN).is_file():
        folder = Path(source)
        run, outcome, model = load_run(folder)
        _check(source, run.ecg is not None, run.format_version > 1)
        catalogue, stages = outcome.catalogue, stages_folder(folder)
    else:
        bundle = open_bundle(folder := find_bundle(source))[0]
        manifest, catalogue, stages = bundle.manifest, bundle.catalogue, folder
        _check(source, manifest.ecg is not None, WEIGHTS in manifest.checksums)
        recipe = Recipe.model_validate(manifest.provenance["recipe"])
        recipe = recipe.model_copy(
            update={"data": recipe.data.model_copy(update=_told(bundle.card))}
        )
        run = Run(
            recipe=recipe, labels=manifest.labels, input=manifest.input, ecg=manifest.ecg, data={}
        )
        load_model(model := run.new_model().eval(), folder / WEIGHTS)
    assert run.ecg is not None
    digest = checksum((folder / WEIGHTS).read_bytes())[:12]
    return Start(run, model, catalogue, StageFiles(run.ecg, stages), digest)


def _check(source: str | Path, ecg: bool, has_weights: bool) -> None:
    if not ecg:
        raise UsageError(f"{source}: only a model of ECG beats can be tuned. Leave --from out.")
    if not has_weights:
        raise UsageError(f"{source}: format 1 cannot be tuned. Start from `ecg`, or a new run.")


def _told(card: str) -> dict[str, str]:
    """A bundle keeps the recipe's credit and limits in its card alone."""
    credit = card.partition("## Data\n\n")[2].partition("\n\n")[0]
    return {"credit": credit, "limits": card.partition("## Limits\n\n")[2]}

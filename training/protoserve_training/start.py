"""A trained model that tuning starts from."""

import copy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from protoserve._core.arrays import Array, softmax
from protoserve.bundle.manifest import Catalogue
from protoserve.errors import UsageError
from protoserve.kinds import Elements
from protoserve_training.data.examples import Examples
from protoserve_training.ecg.stage_files import StageFiles
from protoserve_training.inference import gather, summed
from protoserve_training.models.evidence import Classifier, unit
from protoserve_training.run import Run


@dataclass(frozen=True)
class Start:
    run: Run
    model: Classifier
    catalogue: Catalogue
    stages_folder: Path
    digest: str  # of its weights
    unfamiliar_below: float | None

    @property
    def stages(self) -> StageFiles:
        assert self.run.ecg is not None
        return StageFiles(self.run.ecg, self.stages_folder)

    def copy_into(self, model: Classifier) -> None:
        """All but the prototypes, which are chosen again, and the layer of any new classes."""
        grown = ("classifier", "bias") * (len(model.bias) > len(self.model.bias))
        skipped = (*model.tables, "sharpness", "reach", *grown)
        weights = {k: v for k, v in self.model.state_dict().items() if k not in skipped}
        shapes = {k: v.shape for k, v in model.state_dict().items() if k not in skipped}
        if model.is_linear != self.model.is_linear:  # the two heads share only their encoder
            shapes = {k: v for k, v in shapes.items() if k in weights}
            weights = {k: v for k, v in weights.items() if k in shapes}
        if shapes != {name: values.shape for name, values in weights.items()}:
            raise UsageError("with --from, a model keeps its sizes. Leave those settings out.")
        model.load_state_dict(weights, strict=False)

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

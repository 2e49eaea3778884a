"""A trained model that tuning starts from."""

import copy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from protoserve._core.arrays import Array, softmax
from protoserve.bundle import find_bundle, open_bundle
from protoserve.bundle.manifest import Catalogue
from protoserve.bundle.opening import WEIGHTS, checksum
from protoserve.errors import UsageError
from protoserve.kinds import Elements
from protoserve_training.data.examples import Examples
from protoserve_training.data.labelled import Earlier
from protoserve_training.ecg.stage_files import StageFiles
from protoserve_training.inference import gather, summed
from protoserve_training.models.evidence import Classifier, unit
from protoserve_training.recipe import Recipe
from protoserve_training.run import RUN, Run, load_run, stages_folder
from protoserve_training.weights import bundled_weights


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

    def earlier(self) -> Earlier:
        return Earlier(
            self.run.cutter(),
            self.run.labels,
            self.catalogue.prototypes,
            self.digest,
            self.run.tagged,
            [one.input for one in self.catalogue.prototypes if self.run.format_version >= 4],
            self.run.columns,
        )

    def copy_into(self, model: Classifier) -> None:
        """All but the prototypes, which are chosen again, and the layer of any new classes."""
        grown = ("classifier", "bias") * (len(model.bias) > len(self.model.bias))
        skipped = (*model.tables, "sharpness", "reach", *grown)
        weights = {k: v for k, v in self.model.state_dict().items() if k not in skipped}
        shapes = {k: v.shape for k, v in model.state_dict().items() if k not in skipped}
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


def open_start(source: str | Path) -> Start:
    """`source` is a run's folder, a bundle's, or "ecg"."""
    if source != "ecg" and Path(source, RUN).is_file():
        folder = Path(source)
        run, outcome, model = load_run(folder)
        if run.ecg and run.format_version == 1:
            raise UsageError(f"{source}: format 1 cannot be tuned. Start from `ecg`, or a new run.")
        catalogue, stages, below = (
            outcome.catalogue,
            stages_folder(folder),
            outcome.unfamiliar_below,
        )
        digest = checksum((folder / WEIGHTS).read_bytes())
    else:
        bundle = open_bundle(stages := find_bundle(source))[0]
        manifest, catalogue = bundle.manifest, bundle.catalogue
        if WEIGHTS not in manifest.checksums:
            raise UsageError(
                f"{source}: a bundle in format 1, int8 or fp16 cannot be tuned. Start from its "
                "run, or for ECG from `ecg`."
            )
        recipe = Recipe.model_validate(manifest.provenance["recipe"])
        data = recipe.data.model_copy(update=_told(bundle.card))
        run = Run(
            format_version=manifest.format_version,
            recipe=recipe.model_copy(update={"data": data}),
            labels=manifest.labels,
            input=manifest.input,
            columns=manifest.columns.text,
            ecg=manifest.ecg,
            tokenizer=bundle.tokenizer,
            tagged=bool(manifest.thresholds),
            data={},
            **manifest.provenance.get("sizes", {}),
        )
        model = run.new_model().eval()
        model.load_state_dict(bundled_weights(stages), strict=bool(run.ecg))
        digest, below = manifest.version, manifest.unfamiliar_below
    return Start(run, model, catalogue, stages, digest[:12], below)


def _told(card: str) -> dict[str, str]:
    """A bundle keeps the recipe's credit and limits in its card alone."""
    credit = card.partition("## Data\n\n")[2].partition("\n\n")[0]
    return {"credit": credit, "limits": card.partition("## Limits\n\n")[2]}

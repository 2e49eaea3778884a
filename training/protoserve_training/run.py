"""A training run's folder: JSON and safetensors, never a pickle."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_model, save_model

from protoserve._core.atomic import whole, write_whole
from protoserve.bundle import format1, format2
from protoserve.bundle.manifest import FORMAT_VERSION, Catalogue, Slot
from protoserve.bundle.opening import CALIPERS, DETECTOR, WEIGHTS, migrated
from protoserve.bundle.pipeline import Pipeline
from protoserve.errors import BundleError, first_line
from protoserve.kinds import Cutter, InputSpec
from protoserve_training.loop import whole_tensors
from protoserve_training.models.evidence import Classifier
from protoserve_training.models.gaprotonet import GAProtoNet
from protoserve_training.models.phrases import Phrases
from protoserve_training.models.sesm import Sesm
from protoserve_training.models.stretches import Stretches
from protoserve_training.models.twin import EncoderTwin, SesmTwin
from protoserve_training.models.words import Words
from protoserve_training.recipe import Phrases as PhrasesSettings
from protoserve_training.recipe import Recipe
from protoserve_training.recipe import Sesm as SesmSettings
from protoserve_training.recipe import Stretches as StretchesSettings
from protoserve_training.recipe import Words as WordsSettings

RUN, RESUME = "run.json", "resume.safetensors"


class Outcome(BaseModel, frozen=True):
    history: list[dict[str, Any]]
    validation: dict[str, Any]
    catalogue: Catalogue
    samples: list[Any]  # training inputs, for export's parity check and map
    sample_labels: list[str]
    unfamiliar_below: float | None = None
    thresholds: dict[str, float] = {}  # of tags


class Run(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    recipe: Recipe
    labels: list[str]
    input: InputSpec
    columns: list[str] = []  # that its inputs were read from, if those go by name
    tagged: bool = False
    ecg: Pipeline | None = None
    tokenizer: str | None = None
    word_table: tuple[int, int] | None = None
    encoder_config: dict[str, Any] | None = None
    data: dict[str, Any]  # a fingerprint and the counts
    outcome: Outcome | None = None  # None until training ends

    def cutter(self) -> Cutter:
        return Cutter(self.input, self.tokenizer)

    def new_model(self) -> Classifier:
        settings, classes, twin = self.recipe.model, len(self.labels), self.recipe.twin
        if isinstance(settings, SesmSettings):
            return (SesmTwin if twin else Sesm)(settings, self.input, classes, self.word_table)
        if isinstance(settings, StretchesSettings):
            return Stretches(classes)
        assert self.encoder_config is not None
        if twin:
            return EncoderTwin(settings, classes, self.encoder_config)
        count = len(self.outcome.catalogue.prototypes) if self.outcome else 0
        if isinstance(settings, WordsSettings):
            return Words(settings, classes, self.encoder_config, count)
        if isinstance(settings, PhrasesSettings):
            return Phrases(settings, classes, self.encoder_config, count)
        return GAProtoNet(settings, classes, self.encoder_config)

    def slots(self, catalogue: Catalogue) -> list[Slot]:
        settings, prototypes = self.recipe.model, catalogue.prototypes
        if self.recipe.twin or isinstance(
            settings, PhrasesSettings | WordsSettings | StretchesSettings
        ):
            return [Slot(head=0, prototypes=[])]
        heads = range(settings.heads)
        if isinstance(settings, SesmSettings):
            return [
                Slot(head=h, prototypes=[p.id for p in prototypes if p.head == h]) for h in heads
            ]
        return [Slot(head=head, prototypes=[p.id]) for head in heads for p in prototypes]


def save_run(folder: Path, run: Run, model: Classifier | None = None) -> None:
    if model is not None:
        with whole_tensors(folder / WEIGHTS) as draft:
            save_model(model, str(draft))
    write_whole(folder / RUN, run.model_dump_json())


def stages_folder(folder: Path) -> Path:
    """Of the files that go into the bundle as they are."""
    return folder / "stages"


def save_stages(folder: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        with whole(stages_folder(folder) / name) as draft:
            draft.write_bytes(content)


def read_stages(folder: Path, run: Run) -> dict[str, bytes]:
    if run.ecg is None:
        return {}
    implied = {CALIPERS: format2.CALIPERS.read_bytes()} if run.format_version <= 2 else {}
    if run.format_version == 1:
        return implied | {DETECTOR: format1.DETECTOR.read_bytes()}
    top = stages_folder(folder)
    if not (top / DETECTOR).is_file():
        raise BundleError(f"{top / DETECTOR} is missing. Copy the whole run, or train again.")
    files = sorted(path for path in top.rglob("[!.]*") if path.is_file())
    return implied | {path.relative_to(top).as_posix(): path.read_bytes() for path in files}


def read_run(folder: Path) -> Run:
    try:
        values = json.loads((folder / RUN).read_bytes())
        if values["format_version"] > FORMAT_VERSION:
            raise BundleError(f"{folder}: a newer protoserve made this run. Upgrade protoserve.")
        return Run.model_validate(migrated(values))
    except (FileNotFoundError, NotADirectoryError):
        raise BundleError(
            f"{folder}: no {RUN} here. Give the --out of `protoserve train`."
        ) from None
    except (ValueError, KeyError, TypeError, ValidationError) as error:
        raise BundleError(
            f"{folder / RUN} is damaged ({first_line(error)}). Train again."
        ) from None


def load_run(folder: Path) -> tuple[Run, Outcome, Classifier]:
    """A finished run, and its model ready for inference."""
    run = read_run(folder)
    if run.outcome is None:
        raise BundleError(f"{folder}: training has not finished. Run the same `train` to resume.")
    model = run.new_model()
    try:
        load_model(model, folder / WEIGHTS)
    except (OSError, SafetensorError, RuntimeError) as error:
        raise BundleError(
            f"{folder / WEIGHTS} is missing or damaged ({first_line(error)}). Train again."
        ) from None
    return run, run.outcome, model.eval()

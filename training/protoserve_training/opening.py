"""Opening a trained model: a finished run, or a run or bundle to go on from."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_model
from torch.nn import functional

from protoserve.bundle import find_bundle, open_bundle
from protoserve.bundle.opening import WEIGHTS, checksum
from protoserve.errors import BundleError, UsageError, first_line
from protoserve_training.families import family_of
from protoserve_training.models.evidence import Classifier
from protoserve_training.recipe import Recipe
from protoserve_training.run import RUN, Outcome, Run, read_run, stages_folder
from protoserve_training.start import Start
from protoserve_training.weights import bundled_weights


def load_run(folder: Path) -> tuple[Run, Outcome, Classifier]:
    """A finished run, and its model ready for inference."""
    run = read_run(folder)
    if run.outcome is None:
        raise BundleError(f"{folder}: training has not finished. Run the same `train` to resume.")
    model = family_of(run.recipe).new_model(run)
    try:
        load_model(model, folder / WEIGHTS)
    except (OSError, SafetensorError, RuntimeError) as error:
        raise BundleError(
            f"{folder / WEIGHTS} is missing or damaged ({first_line(error)}). Train again."
        ) from None
    return run, run.outcome, model.eval()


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
        model = family_of(run.recipe).new_model(run).eval()
        weights = bundled_weights(stages)
        if (classifier := weights.get("classifier")) is not None:  # `edit` may have added classes
            weights["classifier"] = functional.pad(
                classifier, (0, len(run.labels) - classifier.shape[2])
            )
        model.load_state_dict(weights, strict=bool(run.ecg))
        digest, below = manifest.version, manifest.unfamiliar_below
    return Start(run, model, catalogue, stages, digest[:12], below)


def _told(card: str) -> dict[str, str]:
    """A bundle keeps the recipe's credit and limits in its card alone."""
    credit = card.partition("## Data\n\n")[2].partition("\n\n")[0]
    return {"credit": credit, "limits": card.partition("## Limits\n\n")[2]}

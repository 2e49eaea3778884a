"""A training run to a bundle, which appears whole or not at all."""

import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from protoserve import __version__
from protoserve._core.atomic import whole
from protoserve.bundle.manifest import Catalogue, Manifest
from protoserve.bundle.opening import GRAPH, TOKENIZER, WEIGHTS
from protoserve.errors import InputWarning, UsageError
from protoserve.model import load
from protoserve.tables.files import Columns
from protoserve_export.card import model_card
from protoserve_export.graph import build_graph
from protoserve_export.map import prototype_map
from protoserve_export.parity import check_parity
from protoserve_export.quantize import quantize as quantize_graph
from protoserve_export.writing import check_target, protect_edits, write_bundle
from protoserve_training.data.disclosure import disclosure_of
from protoserve_training.evaluation.evaluating import evaluate
from protoserve_training.families import family_of
from protoserve_training.opening import load_run
from protoserve_training.recipe import Encoder
from protoserve_training.run import Outcome, Run, read_stages
from protoserve_training.weights import weights_beside


def _provenance(run: Run) -> dict[str, Any]:
    recipe = run.recipe.model_dump(exclude={"data": {"credit", "limits"}})
    # A local path says nothing to others but who made it.
    for section, key in (("model", "encoder"), ("model", "embeddings"), ("data", "teacher")):
        if (source := recipe[section].get(key)) and Path(source).is_absolute():
            recipe[section][key] = Path(source).name
    config = run.encoder_config and {
        key: value for key, value in run.encoder_config.items() if key != "_name_or_path"
    }
    return {
        "protoserve": __version__,
        "torch": version("torch"),
        "recipe": recipe,
        "data": run.data,
        "sizes": {"word_table": run.word_table, "encoder_config": config, "linear": run.linear},
    }


def _columns(run: Run) -> Columns:
    """Channels, steps and texts that have names are found by those, in any order."""
    columns = run.recipe.data.columns
    names = getattr(run.input, "channels", []) or run.columns or columns.text
    return columns.model_copy(update={"text": names})


def _disclosed_late(catalogue: Catalogue, run: Run, outcome: Outcome) -> Catalogue:
    """A run from before format 4 holds its texts whole. Only its samples tell what is common."""
    disclosure = disclosure_of(run.recipe, outcome.samples)
    if run.format_version >= 4 or disclosure is None:
        return catalogue
    prototypes = [disclosure.shown_prototype(one, run.input) for one in catalogue.prototypes]
    return catalogue.model_copy(update={"prototypes": prototypes})


def export(
    run: str | Path,
    out: str | Path,
    *,
    precision: Literal["fp32", "fp16"] = "fp32",
    quantize: Literal["int8"] | None = None,
    test_data: str | Path | None = None,
    overwrite: bool = False,
) -> dict[str, float]:
    """Write the run as a bundle at `out`, and return the figures of the parity check.

    With `test_data`, the model card reports figures on it as well. An edited bundle at `out`
    is replaced only with `overwrite`.
    """
    check_target(Path(out))
    if not overwrite:
        protect_edits(Path(out))
    trained, outcome, model = load_run(Path(run))
    recipe, cut, family = trained.recipe, trained.cutter(), family_of(trained.recipe)
    if quantize and (precision != "fp32" or not isinstance(recipe.model, Encoder)):
        raise UsageError("--quantize is for pretrained text encoders, and does not go with fp16.")
    graph = build_graph(model, cut(outcome.samples), half=precision == "fp16")
    if quantize and not quantize_graph(graph, model.get_submodule("encoder").width):  # type: ignore[arg-type]
        raise UsageError("this encoder has no matrix product to quantise. Leave --quantize out.")
    if graph.ByteSize() >= 2**31:
        raise UsageError(
            "the graph passes ONNX's limit of 2 GB. Use --precision fp16 or a smaller encoder."
        )
    points = prototype_map(model, cut, outcome, family.maps_inputs)
    catalogue = outcome.catalogue.model_copy(update={"map": points})
    catalogue = _disclosed_late(catalogue, trained, outcome)
    manifest = Manifest(
        name=recipe.name + "-twin" * recipe.twin,
        family=family.name,
        labels=trained.labels,
        input=trained.input,
        example=trained.input.example(),
        ecg=trained.ecg,
        columns=_columns(trained),
        slots=family.slots(recipe.model, catalogue.prototypes),
        precision=quantize or precision,
        unfamiliar_below=outcome.unfamiliar_below,
        thresholds=outcome.thresholds,
        checksums={},
        metrics={"validation": outcome.validation},
        provenance=_provenance(trained),
    )
    content = {GRAPH: graph.SerializeToString(), **read_stages(Path(run), trained)}
    if trained.tokenizer:
        content[TOKENIZER] = trained.tokenizer.encode()
    if trained.ecg or model.matches:
        content[WEIGHTS] = Path(run, WEIGHTS).read_bytes()
    elif manifest.precision == "fp32" and trained.input.cells:
        content[WEIGHTS] = weights_beside(model, graph)
    with whole(Path(out)) as draft:
        write_bundle(draft, manifest, catalogue, "", content)
        with warnings.catch_warnings(action="ignore", category=InputWarning):  # training gave them
            parity = check_parity(model, load(draft, device="cpu"), outcome.samples)
        manifest.metrics["parity"] = parity
        if test_data is not None:
            test = evaluate(draft, test_data, faithfulness=False)
            manifest.metrics["test"] = {
                key: value for key, value in test.items() if key not in ("by_record", "baselines")
            }
        write_bundle(draft, manifest, catalogue, model_card(manifest, trained, catalogue), content)
    return parity

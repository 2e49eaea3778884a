"""A training run to a bundle, which appears whole or not at all."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from protoserve import __version__
from protoserve._core.atomic import whole
from protoserve.bundle.manifest import Catalogue, Manifest, Slot
from protoserve.bundle.opening import (
    CARD,
    CATALOGUE,
    DETECTOR,
    GRAPH,
    MANIFEST,
    PASSAGE,
    TOKENIZER,
    WEIGHTS,
    WINDOW,
    checksum,
    seal_of,
)
from protoserve.errors import UsageError
from protoserve.model import load
from protoserve_export.card import model_card
from protoserve_export.graph import build_graph
from protoserve_export.map import prototype_map
from protoserve_export.parity import check_parity
from protoserve_export.quantize import quantize as quantize_graph
from protoserve_training import evaluate
from protoserve_training.recipe import GAProtoNet, Recipe
from protoserve_training.run import Run, load_run, read_stages


def _slots(recipe: Recipe, catalogue: Catalogue) -> list[Slot]:
    heads, prototypes = range(recipe.model.heads), catalogue.prototypes
    if recipe.twin:
        return [Slot(head=0, prototypes=[])]
    if isinstance(recipe.model, GAProtoNet):
        return [Slot(head=head, prototypes=[p.id]) for head in heads for p in prototypes]
    return [
        Slot(head=head, prototypes=[p.id for p in prototypes if p.head == head]) for head in heads
    ]


def _provenance(run: Run) -> dict[str, Any]:
    recipe = run.recipe.model_dump(exclude={"data": {"credit", "limits"}})
    for key in ("encoder", "embeddings"):  # a local path says nothing to others but who made it
        if (source := recipe["model"].get(key)) and Path(source).is_absolute():
            recipe["model"][key] = Path(source).name
    return {
        "protoserve": __version__,
        "torch": version("torch"),
        "recipe": recipe,
        "data": run.data,
    }


def _write(
    folder: Path, manifest: Manifest, run: Run, catalogue: Catalogue, graphs: dict[str, bytes]
) -> None:
    files = {
        **graphs,
        CATALOGUE: catalogue.model_dump_json().encode(),
        CARD: model_card(manifest, run, catalogue).encode(),
        **({TOKENIZER: run.tokenizer.encode()} if run.tokenizer else {}),
    }
    values = manifest.model_dump(mode="json")
    values["checksums"] = {name: checksum(content) for name, content in files.items()}
    files[MANIFEST] = json.dumps({**values, "seal": seal_of(values)}, indent=1).encode()
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _check_target(out: Path) -> None:
    ours = {MANIFEST, GRAPH, CATALOGUE, CARD, TOKENIZER, DETECTOR}
    ours |= {WEIGHTS, WINDOW, PASSAGE}
    found = {path.name for path in out.rglob("*")}
    if out.is_file() or (found and not (MANIFEST in found and found <= ours)):
        raise UsageError(f"{out} holds something other than a bundle. Choose another --out.")


def export(
    run: str | Path,
    out: str | Path,
    *,
    precision: Literal["fp32", "fp16"] = "fp32",
    quantize: Literal["int8"] | None = None,
    test_data: str | Path | None = None,
) -> dict[str, float]:
    """Write the run as a bundle at `out`, and return the figures of the parity check.

    With `test_data`, the model card reports figures on it as well.
    """
    _check_target(Path(out))
    trained, outcome, model = load_run(Path(run))
    recipe, cut = trained.recipe, trained.cutter()
    if quantize and (precision != "fp32" or not isinstance(recipe.model, GAProtoNet)):
        raise UsageError("--quantize is for pretrained text encoders, and does not go with fp16.")
    graph = build_graph(model, cut(outcome.samples), half=precision == "fp16")
    if quantize and not quantize_graph(graph, model.get_submodule("encoder").width):  # type: ignore[arg-type]
        raise UsageError("this encoder has no matrix product to quantise. Leave --quantize out.")
    if graph.ByteSize() >= 2**31:
        raise UsageError(
            "the graph passes ONNX's limit of 2 GB. Use --precision fp16 or a smaller encoder."
        )
    catalogue = outcome.catalogue.model_copy(update={"map": prototype_map(model, cut, outcome)})
    manifest = Manifest(
        name=recipe.name + "-twin" * recipe.twin,
        family="black-box" if recipe.twin else recipe.model.family,
        labels=trained.labels,
        input=trained.input,
        example=trained.input.example(),
        ecg=trained.ecg,
        columns=recipe.data.columns,
        slots=_slots(recipe, catalogue),
        precision=quantize or precision,
        checksums={},
        metrics={"validation": outcome.validation},
        provenance=_provenance(trained),
    )
    content = {GRAPH: graph.SerializeToString(), **read_stages(Path(run), trained)}
    content |= {WEIGHTS: Path(run, WEIGHTS).read_bytes()} if trained.ecg else {}
    with whole(Path(out)) as draft:
        _write(draft, manifest, trained, catalogue, content)
        parity = manifest.metrics["parity"] = check_parity(
            model, load(draft, device="cpu"), outcome.samples
        )
        if test_data is not None:
            test = evaluate(draft, test_data, faithfulness=False)
            manifest.metrics["test"] = {
                key: value for key, value in test.items() if key != "by_record"
            }
        _write(draft, manifest, trained, catalogue, content)
    return parity

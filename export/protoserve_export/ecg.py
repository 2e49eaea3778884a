"""Build the whole ECG bundle: `python -m protoserve_export.ecg DATA --work WORK --out BUNDLE`.

The same command resumes.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from protoserve._core.atomic import write_whole
from protoserve.bundle.opening import RHYTHM, VF, write_files
from protoserve.errors import ProtoserveError, UsageError
from protoserve.kinds import Cutter, rhythm, vf
from protoserve_export.ecg_graphs import stage_graphs
from protoserve_export.exporting import export
from protoserve_export.writing import check_target
from protoserve_training.data.examples import Dataset
from protoserve_training.ecg.beat_examples import beats_of
from protoserve_training.ecg.corpus import Corpus
from protoserve_training.ecg.joint import Trained, network_recipe, train_network
from protoserve_training.ecg.stage_files import StageFiles, pipeline
from protoserve_training.ecg.strip_examples import strips_of
from protoserve_training.families.parts import finished
from protoserve_training.loop import new_accelerator
from protoserve_training.models.named_parts import NamedParts
from protoserve_training.recipe import Recipe, parse_override
from protoserve_training.run import save_run, save_stages
from protoserve_training.training import run_of

_STRIPS = {"train": 1 / 4, "validation": 1 / 16}  # of an epoch's, for the prototypes of rhythms
_OF_A_HEAD = (
    "It is one head of [the ECG network](../README.md), whose card has its data and limits."
)


def _save_head(
    head: NamedParts, recipe: Recipe, dataset: Dataset, history: list[dict[str, Any]], folder: Path
) -> Path:
    run = run_of(recipe, dataset)
    outcome = finished(head, dataset, run, history)
    save_stages(folder, dataset.stages.files if dataset.stages else {})
    save_run(folder, run.model_copy(update={"outcome": outcome}), head)
    return folder


def _inner_recipe(recipe: Recipe, kind: str, head: NamedParts) -> Recipe:
    data = recipe.data.model_copy(update={"kind": kind, "credit": _OF_A_HEAD, "limits": _OF_A_HEAD})
    model = head.settings.model_copy(update={"average_over": 1})
    head.settings = model
    training = recipe.training.model_copy(update={"watch_labels": []})
    return Recipe(name=f"{recipe.name}-{kind}", data=data, model=model, training=training)


def write_bundle(trained: Trained, recipe: Recipe, corpus: Corpus, work: Path, out: Path) -> None:
    """Each head is saved as a run of its own, and the beats' run holds the rest as its stages."""
    network = trained.network.cpu().eval()
    stages = StageFiles(pipeline(), write_files(work / "stages", stage_graphs(network)))
    strips = [
        strips_of(network, own, round(_STRIPS[part] * recipe.data.scenes))
        for part, own in trained.sources.items()
    ]
    heads = {
        RHYTHM: (network.context.rhythm.head, rhythm.RhythmSpec(), rhythm.LABELS),
        VF: (network.trunk.vf_head, vf.VfSpec(), vf.LABELS),
    }
    for name, (head, spec, labels) in heads.items():
        train, held = (one[spec.strips] for one in strips)
        dataset = Dataset(train, held, list(labels), Cutter(spec), corpus.fingerprint())
        own = _inner_recipe(recipe, spec.kind, head)
        export(_save_head(head, own, dataset, [], work / name), stages.folder / name)
    dataset = beats_of(corpus, stages)
    export(_save_head(network.beat_head, recipe, dataset, trained.history, work / "beats"), out)


def rebuild(data: Path, work: Path, out: Path, overrides: Mapping[str, Any] | None = None) -> None:
    """`data` has a folder for each public set. `overrides` are settings of the recipe."""
    recipe = network_recipe(overrides)
    corpus, stated = Corpus(data, recipe.data), work / "recipe.json"
    corpus.require(*recipe.data.sets)
    check_target(out)
    if stated.exists() and Recipe.model_validate_json(stated.read_bytes()) != recipe:
        raise UsageError(f"{work} holds a run of another recipe. Choose another --work.")
    write_whole(stated, recipe.model_dump_json())
    accelerator = new_accelerator()
    trained = train_network(recipe, corpus, work, accelerator)
    if accelerator.is_main_process:
        write_bundle(trained, recipe, corpus, work, out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder for each set that `protoserve data` has")
    parser.add_argument("--work", type=Path, required=True, help="for the checkpoints and runs")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    torch.set_flush_denormal(True)  # a CPU is many times slower on such numbers
    try:
        rebuild(options.data, options.work, options.out, dict(map(parse_override, options.set)))
    except ProtoserveError as error:
        parser.exit(1, f"{error}\n")

"""Train the beat and passage models and their twins with three seeds, and report them.

    python benchmarks/ecg_seeds.py --data DATA [--work runs/ecg] [--seeds 3]
    python benchmarks/ecg_seeds.py --data DATA --bundle ecg    # measures one, and trains nothing
    python benchmarks/ecg_seeds.py --data DATA --bundle ecg --passages    # only that model's seeds

The detector and the window model are the shipped ones. So are seed 0 of the passage model, and
seed 1 of the beat model.
"""

import argparse
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from caching import kept_at
from ecg_stress import handheld

import protoserve
from protoserve.bundle.opening import PASSAGE
from protoserve.ecg.annotations import within
from protoserve_export import export
from protoserve_training.data.examples import Dataset
from protoserve_training.ecg.corpus import Corpus
from protoserve_training.ecg.patients import Q, annotations_of
from protoserve_training.ecg.records import annotated_records
from protoserve_training.evaluation import ec57
from protoserve_training.kinds import kind_of
from protoserve_training.recipe import load_recipe
from protoserve_training.training import train_on


@cache
def dataset_of(name: str, data: Path) -> Dataset:
    recipe = load_recipe(name)
    return kind_of(recipe.data.kind).load(recipe, data, None)


def trained(name: str, data: Path, work: Path, seed: int = 0, twin: bool = False) -> Path:
    """The run's folder. Its bundle lies beside it."""
    recipe = load_recipe(name, {"training.seed": seed + 1000 * twin, "twin": twin})
    run = kept_at(work, f"{name}{'-twin' * twin}-{seed}-{protoserve.load().version}", recipe)
    if not run.with_suffix(".bundle").exists():
        train_on(recipe, dataset_of(name, data), run)
        export(run, run.with_suffix(".bundle"))
    return run


def _report(model: protoserve.Model, folder: Path, records: str, lead: int | None) -> dict:
    headers = annotated_records(folder, [records])
    compared = [ec57.compare(model, header, lead, False) for header in headers]
    false_af = [one.beats.summary["verdict"] == "AF" and not one.fibrillation_s for one in compared]
    names = [header.stem for header in headers]
    return ec57.report(names, compared) | {"false AF verdicts": sum(false_af)}


def _rhythms(model: protoserve.Model, data: Path, ds2: dict) -> dict[str, float]:
    return {
        "DS2: false S an hour in AF": ds2["fibrillation"]["false_s_per_hour"],
        "DS2: AF time, Se": ds2["episodes"]["AF"]["duration_recall"],
        "DS2: AF time, +P": ds2["episodes"]["AF"]["duration_precision"],
        "DS2: false AF verdicts": ds2["false AF verdicts"],
        **handheld(Corpus(data, load_recipe("ecg").data), "reporting", model),
    }


def _paced_share(model: protoserve.Model, header: Path) -> float:
    """Of the paced beats, the share that lies in a paced episode."""
    reference, beats = annotations_of(header), protoserve.ecg.score(header, model=model)
    times = reference.samples[reference.labels == Q] / beats.summary["fs"]
    paced = [
        (one.time, one.time + one.duration_s) for one in beats.episodes if one.label == "paced"
    ]
    return float(within(times, np.array(paced)).mean())


def _measured(model: protoserve.Model, data: Path) -> dict[str, float]:
    def report(folder: str, records: str, lead: int | None) -> dict:
        return _report(model, data / folder, records, lead)

    reports = {
        "`svdb`, two leads": report("svdb", "svdb-test", None),
        "`svdb`, one lead": report("svdb", "svdb-test", 1),
        "DS2, two leads": report("mitdb", "DS2", None),
        "DS2, one lead": (ds2 := report("mitdb", "DS2", 1)),
        "DS2, second channel alone": report("mitdb", "DS2", 2),
    }
    figures = {}
    for name, one in reports.items():
        figures |= {f"{name}: {label} F1": one["classes"][label]["f1"] for label in "SV"}
        figures[f"{name}: read"] = one["read"]
    figures["DS2: S F1 without record 232"] = ds2["s_without_its_richest_record"]["f1"]
    for header in annotated_records(data / "mitdb", ["paced-test"]):
        figures[f"Paced time in {header.stem}"] = _paced_share(model, header)
    return figures | _rhythms(model, data, ds2)


def passage_figures(data: Path, work: Path, bundle: str, seed: int) -> dict[str, float]:
    """Seed 0 is the bundle's own."""
    model = protoserve.load(bundle)
    if seed:
        passage = trained("ecg-passage", data, work, seed).with_suffix(".bundle")
        model.networks[PASSAGE] = protoserve.load(passage).network
    return _rhythms(model, data, _report(model, data / "mitdb", "DS2", 1))


def _kept(path: Path, measure: Callable[[], dict[str, float]]) -> dict[str, float]:
    if not path.exists():
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())


def figures_of(data: Path, work: Path, seed: int, twin: bool) -> dict[str, float]:
    beat, passage = (trained(name, data, work, seed, twin) for name in ("ecg", "ecg-passage"))
    model = protoserve.load(beat.with_suffix(".bundle"))
    model.networks[PASSAGE] = protoserve.load(passage.with_suffix(".bundle")).network
    return _kept(work / f"{beat.name}-{passage.name}.json", lambda: _measured(model, data))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("runs/ecg"))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--bundle")
    parser.add_argument("--passages", action="store_true")
    options = parser.parse_args()
    if options.passages:
        own = options.data, options.work, options.bundle or "ecg"
        seeds = [passage_figures(*own, seed) for seed in range(options.seeds)]
        for name in seeds[0]:
            print(f"| {name} | {' | '.join(f'{figures[name]:.3f}' for figures in seeds)} |")
        return
    if options.bundle:
        for name, figure in _measured(protoserve.load(options.bundle), options.data).items():
            print(f"| {name} | {figure:.3f} |")
        return
    columns = [
        [figures_of(options.data, options.work, seed, twin) for seed in range(options.seeds)]
        for twin in (False, True)
    ]
    print("| | Seed 0 | SESM | Twin |\n|---|---|---|---|")
    for name, first in columns[0][0].items():
        values = [[figures[name] for figures in column] for column in columns]
        cells = [f"{np.median(one):.3f} ({min(one):.3f}–{max(one):.3f})" for one in values]
        print(f"| {name} | {first:.3f} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()

"""Train the `ecg` recipe and its twin with five seeds, and report them on DS2.

    python benchmarks/ecg_seeds.py --data MITDB [--work runs/ecg] [--ship protoserve/models/ecg]

The seed to ship is the one with the best validation score. DS2 has no say in it.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

import protoserve
from protoserve_export import export
from protoserve_training import evaluate, train
from protoserve_training.run import read_run

SEEDS = range(5)
_SETTINGS: dict[str, dict[str, Any]] = {
    "raw signal": {},
    "reference positions": {"reference_beats": True},
    "second channel": {"lead": "2"},
}


def _trained(mitdb: Path, work: Path, seed: int, twin: bool) -> tuple[Path, float]:
    run = work / f"{'twin' if twin else 'sesm'}-{seed}"
    if not (run / "model.safetensors").exists():
        train("ecg", mitdb, run, overrides={"training.seed": seed, "twin": twin})
    outcome = read_run(run).outcome
    assert outcome is not None
    return run, outcome.validation["score"]


def shipped_run(mitdb: Path, work: Path) -> Path:
    seed = protoserve.load(device="cpu").manifest.provenance["recipe"]["training"]["seed"]
    return _trained(mitdb, work, seed, twin=False)[0]


def _figures(run: Path, mitdb: Path) -> dict[str, float]:
    if not (kept := run.with_suffix(".json")).exists():
        export(run, bundle := run.with_suffix(".bundle"))
        found = {
            name: evaluate(bundle, mitdb, faithfulness=False, **options)
            for name, options in _SETTINGS.items()
        }
        figures = {
            f"{label} F1, {name}": found[name]["classes"][label]["f1"]
            for name in found
            for label in "VS"
        }
        raw = found["raw signal"]
        figures["S F1 without record 232"] = raw["s_without_its_richest_record"]["f1"]
        figures["False S an hour in fibrillation"] = raw["fibrillation"]["false_s_per_hour"]
        kept.write_text(json.dumps(figures))
    return dict(json.loads(kept.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("runs/ecg"))
    parser.add_argument("--ship", type=Path)
    options = parser.parse_args()
    sesm = dict(_trained(options.data, options.work, seed, False) for seed in SEEDS)
    best = max(sesm, key=sesm.__getitem__)
    print(
        f"Validation scores: {np.round(list(sesm.values()), 4)}. It picks {best.name}.", flush=True
    )
    if options.ship:
        export(best, options.ship, test_data=options.data)
    twins = dict(_trained(options.data, options.work, seed, True) for seed in SEEDS)
    columns = [[_figures(run, options.data) for run in runs] for runs in (sesm, twins)]
    print("| DS2 | Shipped | SESM | Twin |\n|---|---|---|---|")
    for name, shipped in _figures(best, options.data).items():
        values = [[figures[name] for figures in column] for column in columns]
        cells = [f"{np.median(one):.3f} ({min(one):.3f}–{max(one):.3f})" for one in values]
        print(f"| {name} | {shipped:.3f} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()

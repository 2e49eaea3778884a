"""VT and VF in `vfdb` from one lead, cross-validated by record.

    python benchmarks/ecg_vfdb.py --data DATA [--work runs/vfdb] [--bundle ecg]

Each record is scored by the bundle with a window model that never saw it, neither in training nor
in choosing the epoch. The bundle's other networks are not trained on `vfdb`.
"""

import argparse
from pathlib import Path

import numpy as np

import protoserve
from protoserve.bundle.opening import WINDOW
from protoserve_export import export
from protoserve_training.ecg.records import SETS
from protoserve_training.ecg.window_examples import load_windows
from protoserve_training.evaluation import ec57
from protoserve_training.recipe import load_recipe
from protoserve_training.training import train_on

FOLDS = [SETS["vfdb"][fold::3] for fold in range(3)]


def fold_models(data: Path, work: Path) -> list[Path]:
    recipe, dataset = load_recipe("ecg-window"), None
    bundles = [work / f"fold-{fold}" for fold in range(len(FOLDS))]
    for held, bundle in zip(FOLDS, bundles, strict=True):
        if not bundle.exists():
            dataset = dataset or load_windows(recipe, data, None)
            rest = dataset.train.take(np.flatnonzero(~np.isin(dataset.train.groups, held)))
            train_on(recipe, dataset._replace(train=rest), bundle.with_suffix(".run"))
            export(bundle.with_suffix(".run"), bundle)
    return bundles


def row(name: str, records: list[ec57.Compared], label: str = "VT or VF") -> str:
    report = ec57.report([name] * len(records), records)
    figures = report["episodes"][label]
    keys = ["duration_recall", "duration_precision", "only_unreadable"]
    shares = [report["read"], *map(figures.get, [*keys, "episode_recall", "episode_precision"])]
    cells = ["–" if share is None else f"{share:.3f}" for share in shares]
    return f"| {name} | {figures['seconds']:.0f} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("runs/vfdb"))
    parser.add_argument("--bundle", default="ecg")
    options = parser.parse_args()
    bundles, records = fold_models(options.data, options.work), {}
    model = protoserve.load(options.bundle)
    for held, bundle in zip(FOLDS, bundles, strict=True):
        model.networks[WINDOW] = protoserve.load(bundle).network
        for name in held:
            records[name] = ec57.compare(model, options.data / "vfdb" / f"{name}.hea", 1, False)
    print("| | Seconds | Read | Time Se | Time +P | Only unreadable | Episode Se | Episode +P |")
    print("|---" * 8 + "|")
    for name in sorted(records):
        print(row(name, [records[name]]))
    for label in ("VT or VF", "VT", "VF"):
        print(row(label, list(records.values()), label))


if __name__ == "__main__":
    main()

"""VT and VF in `vfdb` and `cudb` from one lead, cross-validated by record.

    python benchmarks/ecg_vfdb.py --data DATA [--work runs/vfdb] [--bundle ecg] [--seeds 3]

Each record is scored by the bundle with a window model that never saw it, neither in training nor
in choosing the epoch. The bundle's other networks are trained on neither set.
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np

import protoserve
from protoserve.bundle.opening import WINDOW
from protoserve_export import export
from protoserve_training.data.examples import Dataset
from protoserve_training.ecg.corpus import Corpus
from protoserve_training.ecg.window_examples import load_windows
from protoserve_training.evaluation import ec57
from protoserve_training.recipe import load_recipe
from protoserve_training.training import train_on

FOLDS = 3


@cache
def windows_of(data: Path) -> Dataset:
    return load_windows(load_recipe("ecg-window"), data, None)


def fold_model(data: Path, bundle: Path, held: list[Path], seed: int) -> protoserve.Model:
    if not bundle.exists():
        dataset = windows_of(data)
        unseen = np.isin(dataset.train.groups, [header.stem for header in held])
        dataset = dataset._replace(train=dataset.train.take(np.flatnonzero(~unseen)))
        run = bundle.with_suffix(".run")
        train_on(load_recipe("ecg-window", {"training.seed": seed}), dataset, run)
        export(run, bundle)
    return protoserve.load(bundle)


def cross_validated(
    data: Path, work: Path, model: protoserve.Model, seed: int
) -> dict[Path, ec57.Compared]:
    headers = Corpus(data, load_recipe("ecg-window").data).malignant("train")
    records = {}
    for fold in range(FOLDS):
        held = headers[fold::FOLDS]
        model.networks[WINDOW] = fold_model(data, work / f"{seed}-{fold}", held, seed).network
        records |= {header: ec57.compare(model, header, 1, False) for header in held}
    return records


def rows(records: dict[Path, ec57.Compared]) -> dict[str, list[float]]:
    keys = ["duration_recall", "duration_precision", "only_unreadable"]
    keys += ["episode_recall", "episode_precision"]
    found = {}
    for name, sets, label in (
        ("VT or VF in `vfdb`", ["vfdb"], "VT or VF"),
        ("VT or VF in `cudb`", ["cudb"], "VT or VF"),
        ("VT or VF in both", ["vfdb", "cudb"], "VT or VF"),
        ("VT called VT, in `vfdb`", ["vfdb"], "VT"),
        ("VF called VF, in `vfdb`", ["vfdb"], "VF"),
        ("VF called VF, in `cudb`", ["cudb"], "VF"),
        ("VF called VF, in both", ["vfdb", "cudb"], "VF"),
    ):
        own = [one for header, one in records.items() if header.parent.name in sets]
        figures = ec57.report([name] * len(own), own)["episodes"][label]
        found[name] = [figures[key] for key in keys]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("runs/vfdb"))
    parser.add_argument("--bundle", default="ecg")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    model = protoserve.load(options.bundle)
    seeds = [
        rows(cross_validated(options.data, options.work, model, seed))
        for seed in range(options.seeds)
    ]
    print("| | Time Se | Time +P | Only unreadable | Episode Se | Episode +P |")
    print("|---" * 6 + "|")
    for name in seeds[0]:
        columns = np.array([figures[name] for figures in seeds], float).T
        cells = [f"{np.median(one):.3f} ({one.min():.3f}–{one.max():.3f})" for one in columns]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()

"""Three-fold cross-validation of the beat model over its training patients, of DS1 and `svdb`.

    python benchmarks/ecg_cross_validation.py --data DATA [--set twin=true ...]

Settings are chosen with it. The S offset is scanned, beside the recipe's others.
 Beats are at their annotated positions, in the first lead. A held-out
patient's made-up recordings are left out too, though not the V beats that it lent to others.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from protoserve_training.data.examples import Dataset, Examples
from protoserve_training.ecg.beat_examples import load_ecg
from protoserve_training.ecg.patients import S
from protoserve_training.ecg.records import SETS
from protoserve_training.evaluation.scores import classification
from protoserve_training.inference import gather, summed
from protoserve_training.opening import load_run
from protoserve_training.recipe import Recipe, load_recipe, parse_override
from protoserve_training.training import train_on

FOLDS, OFFSETS = 3, (-1.5, -1, -0.5, 0, 0.5)


def first_leads(examples: Examples, patients: list[str]) -> Examples:
    sources = np.char.partition(examples.references, "@")[:, 0]
    own = (sources[(examples.groups == name) & (sources != "")] for name in patients)
    return examples.take(np.flatnonzero(np.isin(sources, [one[0] for one in own if len(one)])))


def held_out(recipe: Recipe, dataset: Dataset, fold: int) -> tuple[Examples, np.ndarray]:
    patients = [*SETS["DS1"], *SETS["svdb-train"]][fold::FOLDS]
    rest = dataset.train.take(np.flatnonzero(~np.isin(dataset.train.groups, patients)))
    held = first_leads(dataset.train, patients)
    with tempfile.TemporaryDirectory() as folder:
        train_on(recipe, dataset._replace(train=rest), Path(folder))
        _, outcome, model = load_run(Path(folder))
    logits = summed(model, gather(model, held.elements, "contributions")[0]).numpy()
    return held, logits * outcome.validation["temperature"]


def report(folds: list[tuple[Examples, np.ndarray]], labels: list[str]) -> None:
    held, logits = Examples.join([one for one, _ in folds]), np.vstack([one for _, one in folds])
    print("| S offset | DS1: S F1, V F1 | `svdb`: S F1, V F1 |\n|---|---|---|")
    for offset in OFFSETS:
        called, cells = (logits + offset * np.eye(len(labels))[S]).argmax(axis=1), []
        for name in ("DS1", "svdb-train"):
            rows = np.isin(held.groups, SETS[name])
            classes = classification(held.labels[rows], called[rows], labels)["classes"]
            cells.append(f"{classes['S']['f1']:.3f}, {classes['V']['f1']:.3f}")
        print(f"| {offset} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[], type=parse_override)
    options = parser.parse_args()
    recipe = load_recipe("ecg", dict(options.set) | {"training.logit_offsets.S": 0})
    dataset = load_ecg(recipe, options.data, None)
    report([held_out(recipe, dataset, fold) for fold in range(FOLDS)], dataset.labels)


if __name__ == "__main__":
    main()

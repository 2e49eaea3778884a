"""What `audit`, `edit --ignore` and flips find in a model that was trained on a spoiled table.

    python benchmarks/audit.py --data DATA [TASK...]

A twentieth of the labels are flipped, and a phrase is planted in a third of one class's texts.
The peer is cleanlab, on the cross-validated probabilities of a logistic head on the same encoder.
Install it first.
"""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from paper_data import task_files
from published import kept_at, of_recipe, publish, this_command
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from text import MINILM

import protoserve
import protoserve_training
from protoserve_export import edit, export
from protoserve_training.evaluation.sentence_vectors import SentenceEncoder
from protoserve_training.recipe import load_recipe

_FLIPPED, _PLANTED = 0.05, 1 / 3
_SHORTCUTS = {"clinc": ("via chatbot", "transfer"), "tweets": ("ref portal 2", "joy")}
_MOST_TRIED, _MOST_FLIPS, _SHORT_WORDS = 1000, 200, 15


class Spoiled(NamedTuple):
    table: Path
    flipped: np.ndarray  # for each row
    bundle: Path
    test: pd.DataFrame


def spoiled(task: str, data: Path, work: Path) -> Spoiled:
    files, rng = task_files(task, data, work), np.random.default_rng(0)
    rows, (phrase, target) = pd.read_csv(files["train"], dtype=str), _SHORTCUTS[task]
    classes, numbers = np.unique(list(rows.label), return_inverse=True)
    flipped = rng.permutation(len(rows)) < _FLIPPED * len(rows)
    others = (numbers + rng.integers(1, len(classes), len(rows))) % len(classes)
    planted = (rows.label == target) & (rng.random(len(rows)) < _PLANTED)
    rows.loc[planted, "text"] += f" {phrase}"
    rows["label"] = classes[np.where(flipped, others, numbers)]
    run = kept_at(work, f"spoiled-{task}", load_recipe("text"))
    table, bundle = run.with_suffix(".csv"), run.with_suffix(".bundle")
    if not bundle.exists():
        work.mkdir(parents=True, exist_ok=True)
        rows.to_csv(table, index=False)
        protoserve_training.train("text", table, run, validation=files["validation"])
        export(run, bundle)
    return Spoiled(table, flipped, bundle, pd.read_csv(files["test"], dtype=str))


def _cleanlabs_order(table: Path) -> list[np.ndarray]:
    """By each of two of its scores, with each of two penalties."""
    from cleanlab.rank import get_label_quality_scores

    rows = pd.read_csv(table, dtype=str)
    vectors = SentenceEncoder(MINILM)(list(rows.text))
    labels, orders = np.unique(list(rows.label), return_inverse=True)[1], []
    for freedom in (1, 10):
        head = LogisticRegression(C=freedom, max_iter=300)
        chances = cross_val_predict(head, vectors, labels, cv=5, method="predict_proba")
        for method in ("self_confidence", "normalized_margin"):
            orders.append(get_label_quality_scores(labels, chances, method=method).argsort())
    return orders


def _audited(task: str, own: Spoiled) -> dict[str, float]:
    began = time.perf_counter()
    table = protoserve_training.audit(own.bundle, own.table).to_pandas()
    seconds, count = time.perf_counter() - began, own.flipped.sum()
    leading = table.row[table.finding == "label"][:count].astype(int)
    phrases = list(table.text[table.finding == "phrase"])
    ranks = (rank for rank, one in enumerate(phrases, start=1) if _SHORTCUTS[task][0] in one)
    theirs = (own.flipped[order[:count]].mean() for order in _cleanlabs_order(own.table))
    return {
        "rows": len(own.flipped),
        "seconds": seconds,
        "flipped labels found": own.flipped[leading].sum() / count,
        "cleanlab's best": max(theirs),
        "rank of the planted phrase": next(ranks, len(phrases) + 1),
    }


def _ignored(task: str, own: Spoiled) -> dict[str, float]:
    phrase, target = _SHORTCUTS[task]
    others = own.test[own.test.label != target]
    others = others.sample(min(_MOST_TRIED, len(others)), random_state=0)
    edit(own.bundle, blind := own.bundle.with_suffix(".blind"), ignore=[phrase], overwrite=True)

    def accuracy(bundle: Path, added: str) -> float:
        return np.mean(protoserve.load(bundle).explain(others.text + added).labels == others.label)

    return {
        "other classes' accuracy": accuracy(own.bundle, ""),
        "with the phrase": accuracy(own.bundle, f" {phrase}"),
        "with it, after --ignore": accuracy(blind, f" {phrase}"),
    }


def _flips(own: Spoiled) -> dict[str, float]:
    short = own.test.text[own.test.text.str.split().str.len() <= _SHORT_WORDS]
    texts, model = list(short.sample(_MOST_FLIPS, random_state=0)), protoserve.load(own.bundle)
    found, true = [], []
    for text, answer in zip(texts, model.explain(texts, flip=True), strict=True):
        found.append(answer.flip is not None and len(answer.flip.spans) <= 3)
        if answer.flip:
            for span in reversed(answer.flip.spans):
                text = text[: span.start] + text[span.end :]
            true.append(model.explain([text])[0].label == answer.flip.label != answer.label)
    return {"flips of three words or fewer": np.mean(found), "flips that are true": np.mean(true)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(_SHORTCUTS))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("runs/text"))
    options = parser.parse_args()
    for task in options.tasks:
        own = spoiled(task, options.data, options.work)
        figures = _audited(task, own) | _ignored(task, own) | _flips(own)
        print(f"{task}: {', '.join(f'{name} {value:.3f}' for name, value in figures.items())}")
        command = this_command(without=[other for other in options.tasks if other != task])
        publish(f"audit/{task}", [of_recipe("text")], figures, command)


if __name__ == "__main__":
    main()

"""The check that ends every training: the model beside a plain baseline, and what it misses."""

from typing import Any

import numpy as np

from protoserve_training.data.examples import Dataset, Examples
from protoserve_training.evaluation.baselines import linear_baseline
from protoserve_training.evaluation.scores import classification, tagging

_MOST_ROWS = 20_000
_MOST_NAMED = 10


def _sources(examples: Examples) -> list[Any]:
    return [examples.elements.source(row) for row in range(len(examples))]


def plain_baseline(dataset: Dataset) -> dict[str, Any]:
    """Its name and its figures on the validation data. For ECG it is the commonest class."""
    spec, held_out = dataset.cutter.spec, dataset.validation
    name = "the commonest class"
    called = np.full(len(held_out), np.bincount(dataset.train.labels).argmax())
    if spec.cells is not None:
        real = np.flatnonzero(dataset.train.references != "")
        train = dataset.train.take(np.random.default_rng(0).permutation(real)[:_MOST_ROWS])
        answers = (
            train.targets > 0.5 if dataset.tagged and train.targets is not None else train.labels
        )
        name, called = linear_baseline(spec, _sources(train), answers, _sources(held_out))
    if dataset.tagged and held_out.targets is not None:
        figures = tagging(held_out.targets > 0.5, called > 0, dataset.labels)
    else:
        figures = classification(held_out.labels, called, dataset.labels)
    return {"name": name, "accuracy": figures["accuracy"], "macro_f1": figures["macro_f1"]}


def shortcomings(figures: dict[str, Any]) -> list[str]:
    """Warnings, from the validation figures with their `baseline`."""
    baseline, classes, found = figures["baseline"], figures["classes"], []
    if figures["macro_f1"] < baseline["macro_f1"]:
        found.append(
            f"on the validation data this model loses to {baseline['name']}: macro F1 "
            f"{figures['macro_f1']:.3f} against {baseline['macro_f1']:.3f}. Add rows, raise "
            "training.epochs, or try another recipe."
        )
    if missed := [label for label, one in classes.items() if one["count"] and not one["recall"]]:
        more = f" and {len(missed) - _MOST_NAMED} more" * (len(missed) > _MOST_NAMED)
        found.append(
            f"in the validation data the model never finds {', '.join(missed[:_MOST_NAMED])}"
            f"{more}. Add rows of those, or raise training.class_weight_power."
        )
    return found

"""The check that ends every training: the model beside a plain baseline, and what it misses."""

from typing import Any

import numpy as np

from protoserve._core.arrays import Array
from protoserve_training.data.examples import Dataset, Examples
from protoserve_training.evaluation.baselines import linear_baseline
from protoserve_training.evaluation.scores import classification, tagging

_MOST_ROWS, _MOST_ELEMENTS = 20_000, 10_000_000
_MOST_NAMED = 10


def _sources(examples: Examples) -> list[Any]:
    return [examples.elements.source(row) for row in range(len(examples))]


def _baseline_answers(dataset: Dataset) -> tuple[str, Array]:
    spec, held_out = dataset.cutter.spec, dataset.validation
    if spec.cells is None:
        commonest = np.bincount(dataset.train.labels).argmax()
        return "the commonest class", np.full(len(held_out), commonest)
    order = np.random.default_rng(0).permutation(np.flatnonzero(dataset.train.references != ""))
    fitting = dataset.train.elements.lengths[order].cumsum() <= _MOST_ELEMENTS
    train = dataset.train.take(order[fitting][:_MOST_ROWS])
    answers = train.targets > 0.5 if dataset.tagged and train.targets is not None else train.labels
    return linear_baseline(spec, _sources(train), answers, _sources(held_out))


def plain_baseline(*folds: Dataset) -> dict[str, Any]:
    """Its name and its figures on the validation data. For ECG it is the commonest class."""
    names, answers = zip(*map(_baseline_answers, folds), strict=True)
    held_out, called = Examples.join([fold.validation for fold in folds]), np.concatenate(answers)
    if folds[0].tagged and held_out.targets is not None:
        figures = tagging(held_out.targets > 0.5, called > 0, folds[0].labels)
    else:
        figures = classification(held_out.labels, called, folds[0].labels)
    return {"name": names[0], "accuracy": figures["accuracy"], "macro_f1": figures["macro_f1"]}


def shortcomings(figures: dict[str, Any]) -> list[str]:
    """Warnings, from the validation figures with their `baseline`."""
    baseline, classes, found = figures["baseline"], figures["classes"], []
    if figures["macro_f1"] < baseline["macro_f1"]:
        found.append(
            f"on the validation data this model loses to {baseline['name']}: macro F1 "
            f"{figures['macro_f1']:.3f} against {baseline['macro_f1']:.3f}. Add rows, or try "
            "other settings or another recipe."
        )
    if missed := [label for label, one in classes.items() if one["count"] and not one["recall"]]:
        more = f" and {len(missed) - _MOST_NAMED} more" * (len(missed) > _MOST_NAMED)
        found.append(
            f"in the validation data the model never finds {', '.join(missed[:_MOST_NAMED])}"
            f"{more}. Add rows of those, or raise training.class_weight_power."
        )
    return found

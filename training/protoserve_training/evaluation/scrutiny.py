"""The check that ends every training: the model beside a plain baseline, and what it misses."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from protoserve._core.arrays import Array
from protoserve_training.data.examples import Dataset, Examples
from protoserve_training.evaluation.baselines import TEXT_FREEDOM, linear_baseline, logistic_answers
from protoserve_training.evaluation.scores import classification, tagging
from protoserve_training.evaluation.sentence_vectors import MOST_TOKENS, SentenceEncoder

_MOST_ROWS, _MOST_ELEMENTS = 20_000, 10_000_000
_MOST_ENCODED = 200_000  # words
_HEAD = "logistic regression on the untuned encoder"
_MOST_NAMED = 10


def _sources(examples: Examples) -> list[Any]:
    return [examples.elements.source(row) for row in range(len(examples))]


def _learned(dataset: Dataset, most_elements: int, longest: float = np.inf) -> Examples:
    """As many real training rows as a baseline can afford. It reads `longest` elements of each."""
    order = np.random.default_rng(0).permutation(np.flatnonzero(dataset.train.references != ""))
    fitting = np.minimum(dataset.train.elements.lengths[order], longest).cumsum() <= most_elements
    return dataset.train.take(order[fitting][:_MOST_ROWS])


def _answers(examples: Examples, dataset: Dataset) -> Array:
    return examples.targets_among(len(dataset.labels)) > 0.5 if dataset.tagged else examples.labels


def _baseline_answers(dataset: Dataset) -> tuple[str, Array]:
    spec, held_out = dataset.cutter.spec, dataset.validation
    if spec.cells is None:
        return "the commonest class", np.full(len(held_out), dataset.class_sizes.argmax())
    train = _learned(dataset, _MOST_ELEMENTS)
    return linear_baseline(spec, _sources(train), _answers(train, dataset), _sources(held_out))


def _head_answers(folds: Sequence[Dataset], encoder: str) -> list[Array]:
    """Those of a logistic head on the untuned encoder. Each text is encoded once."""
    trains = [_learned(fold, _MOST_ENCODED, MOST_TOKENS) for fold in folds]
    every = [*trains, *(fold.validation for fold in folds)]
    texts = list(dict.fromkeys(text for examples in every for text in _sources(examples)))
    vectors = dict(zip(texts, SentenceEncoder(encoder)(texts), strict=True))

    def vectors_of(examples: Examples) -> Array:
        return np.array([vectors[text] for text in _sources(examples)])

    return [
        logistic_answers(
            vectors_of(train), _answers(train, fold), vectors_of(fold.validation), TEXT_FREEDOM
        )
        for train, fold in zip(trains, folds, strict=True)
    ]


def plain_baseline(*folds: Dataset, encoder: str | None = None) -> dict[str, Any]:
    """Its name and its figures on the validation data. For ECG it is the commonest class.

    With an `encoder`, it is a logistic head on that, where this is the stronger.
    """
    names, answers = zip(*map(_baseline_answers, folds), strict=True)
    rivals = {names[0]: np.concatenate(answers)}
    if encoder:
        rivals[_HEAD] = np.concatenate(_head_answers(folds, encoder))
    truth = np.concatenate([_answers(fold.validation, fold) for fold in folds])

    def measured(name: str) -> dict[str, Any]:
        labels, called = folds[0].labels, rivals[name]
        if folds[0].tagged:
            figures = tagging(truth, called > 0, labels)
        else:
            figures = classification(truth, called, labels)
        return {"name": name, "accuracy": figures["accuracy"], "macro_f1": figures["macro_f1"]}

    return max(map(measured, rivals), key=lambda figures: figures["macro_f1"])


def shortcomings(figures: dict[str, Any]) -> list[str]:
    """Warnings, from the validation figures with their `baseline`."""
    baseline, classes, found = figures["baseline"], figures["classes"], []
    if round(figures["macro_f1"], 3) < round(baseline["macro_f1"], 3):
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

"""Figures from predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from protoserve._core.arrays import Array
from protoserve.results import Results

_SHARES = (0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)


def confusion(truth: Array, predicted: Array, classes: int) -> Array:
    """Rows are the truth, columns the prediction."""
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def per_class(matrix: Array, labels: Sequence[str]) -> dict[str, dict[str, Any]]:
    """`matrix` may have a further row and column, for false and missed detections."""
    hits, true, called = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
    return _class_figures(hits, true, called, labels)


def _macro(classes: dict[str, dict[str, Any]]) -> dict[str, float]:
    occurring = [figures for figures in classes.values() if figures["count"]]
    return {
        f"macro_{name}": float(np.mean([figures[name] or 0 for figures in occurring] or [0]))
        for name in ("precision", "recall", "f1")
    }


def _class_figures(
    hits: Array, true: Array, called: Array, labels: Sequence[str]
) -> dict[str, dict[str, Any]]:
    return {
        label: {
            "count": int(true[i]),
            "recall": ratio(hits[i], true[i]),
            "precision": ratio(hits[i], called[i]),
            "f1": ratio(2 * hits[i], true[i] + called[i]),
        }
        for i, label in enumerate(labels)
    }


def classification(truth: Array, predicted: Array, labels: Sequence[str]) -> dict[str, Any]:
    """Macro figures are means over the classes that occur in `truth`."""
    matrix = confusion(truth, predicted, len(labels))
    classes = per_class(matrix, labels)
    accuracy = float(np.mean(truth == predicted))
    return {
        "accuracy": accuracy,
        **_macro(classes),
        "classes": classes,
        "confusion": matrix.tolist(),
    }


def tagging(truth: Array, called: Array, labels: Sequence[str]) -> dict[str, Any]:
    """Both are (row, tag) flags. `accuracy` is the share of rows with all their tags right."""
    hits, true, given = (truth & called).sum(axis=0), truth.sum(axis=0), called.sum(axis=0)
    classes = _class_figures(hits, true, given, labels)
    return {
        "accuracy": float((truth == called).all(axis=1).mean()),
        "micro_f1": ratio(2 * hits.sum(), true.sum() + given.sum()) or 0.0,
        **_macro(classes),
        "classes": classes,
    }


def calibration(probabilities: Array, truth: Array) -> dict[str, float]:
    """Expected calibration error in 15 bins, and accuracy without the least sure 5 %."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
    gaps = np.bincount((confidence * 15).astype(int).clip(max=14), confidence - right)
    surest = np.argsort(confidence, kind="stable")[len(truth) // 20 :]
    return {
        "error": float(np.abs(gaps).sum() / len(truth)),
        "accuracy": float(right.mean()),
        "accuracy_of_surest_95": float(right[surest].mean()),
    }


def handing_over(results: Results, truth: Array) -> dict[str, Any]:
    """The accuracy of what is left, as a person takes the least sure or the least familiar."""
    right = results.logits.argmax(axis=1) == truth

    def left(trust: Array) -> dict[str, float]:
        ordered = right[np.argsort(trust, kind="stable")]
        return {
            f"{share:.0%}": float(ordered[int(share * len(right)) :].mean()) for share in _SHARES
        }

    figures: dict[str, Any] = {"least_sure": left(results.probabilities.max(axis=1))}
    if (familiarity := results.familiarity) is not None and (
        flags := results.unfamiliar
    ) is not None:
        figures["least_familiar"] = left(familiarity)
        figures["unfamiliar"] = {
            "share": float(flags.mean()),
            "accuracy": ratio(right[flags].sum(), flags.sum()),
            "accuracy_of_the_rest": ratio(right[~flags].sum(), (~flags).sum()),
        }
    return figures

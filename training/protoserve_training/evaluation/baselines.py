"""What a model has to beat."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from protoserve._core.arrays import Array
from protoserve.bundle.manifest import Manifest
from protoserve.kinds import Spec
from protoserve.tables.files import Rows
from protoserve_training.evaluation.scores import classification, tagging

TEXT_FREEDOM = 100
_MOST_TERMS, _MOST_WEIGHTS = 200_000, 2_000_000


def _features(
    spec: Spec, seen: Sequence[Any], unseen: Sequence[Any], classes: int
) -> tuple[str, Any, Any]:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import StandardScaler

    assert spec.cells is not None
    known: Any
    new: Any
    if spec.text_names:
        grams = {"analyzer": "char", "ngram_range": (1, 3)}
        if not spec.cells.fasta:
            grams = {"token_pattern": r"\w+|[^\w\s]", "ngram_range": (1, 2)}
        most = min(_MOST_TERMS, _MOST_WEIGHTS // classes)
        name, step = "TF-IDF", TfidfVectorizer(**grams, sublinear_tf=True, max_features=most)
        known, new = (
            [" ".join(spec.texts(one).values()) for one in side] for side in (seen, unseen)
        )
    else:
        name, step = "samples", StandardScaler()
        known, new = (np.array([spec.flat(one) for one in side]) for side in (seen, unseen))
    return name, step.fit_transform(known), step.transform(new)


def logistic_answers(known: Any, answers: Array, new: Any, freedom: float) -> Array:
    """`answers` are class numbers, or (row, tag) flags. `freedom` is scikit-learn's C."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier

    if answers.ndim == 1 and len(np.unique(answers)) == 1:
        return np.full(new.shape[0], answers[0])
    peer = LogisticRegression(C=freedom, max_iter=200)
    peer = OneVsRestClassifier(peer) if answers.ndim > 1 else peer
    with warnings.catch_warnings(action="ignore"):  # of slow convergence, and of unused tags
        return np.asarray(peer.fit(known, answers).predict(new))


def linear_baseline(
    spec: Spec, seen: Sequence[Any], answers: Array, unseen: Sequence[Any]
) -> tuple[str, Array]:
    """Its name and its answers. `answers` are class numbers, or (row, tag) flags."""
    classes = answers.shape[1] if answers.ndim > 1 else len(np.unique(answers))
    if classes == 1:
        return "the commonest class", np.full(len(unseen), answers[0])
    name, known, new = _features(spec, seen, unseen, classes)
    called = logistic_answers(known, answers, new, TEXT_FREEDOM if spec.text_names else 1)
    return f"logistic regression on {name}", called


def baselines(manifest: Manifest, seen: Rows | None, unseen: Rows) -> dict[str, dict[str, Any]]:
    """Without the training rows, only the commonest class of those that are measured."""
    spec, labels = manifest.input, manifest.labels
    if manifest.thresholds:
        if seen is None:
            return {}
        name, flags = linear_baseline(spec, seen.inputs, seen.tag_flags(labels), unseen.inputs)
        return {name: tagging(unseen.tag_flags(labels) > 0, flags > 0, labels)}
    commonest = Counter((seen or unseen).labels).most_common(1)[0][0]
    called = {"the commonest class": np.full(len(unseen.labels), labels.index(commonest))}
    if seen:
        called.update(
            [linear_baseline(spec, seen.inputs, seen.class_numbers(labels), unseen.inputs)]
        )
    truth = unseen.class_numbers(labels)
    return {name: classification(truth, own, labels) for name, own in called.items()}

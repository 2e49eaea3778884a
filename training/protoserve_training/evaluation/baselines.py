"""What a model has to beat."""

from collections import Counter
from typing import Any

import numpy as np

from protoserve._core.arrays import Array
from protoserve.bundle.manifest import Manifest
from protoserve.tables.files import Rows
from protoserve_training.evaluation.scores import classification


def _linear(manifest: Manifest, seen: Rows, unseen: Rows) -> tuple[str, Array]:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    spec = manifest.input
    assert spec.cells is not None
    sides = seen.inputs, unseen.inputs
    if spec.text_names:
        grams = {"analyzer": "char", "ngram_range": (1, 3)} if spec.cells.fasta else {}
        name, step = (
            "TF-IDF",
            TfidfVectorizer(**{"ngram_range": (1, 2), **grams}, sublinear_tf=True),
        )
        known, new = ([" ".join(spec.texts(one).values()) for one in side] for side in sides)
        strength = 100
    else:
        name, step, strength = "samples", StandardScaler(), 1

        def padded(series: Any) -> Any:
            values = np.atleast_2d(series)[:, : spec.row_length]
            return np.pad(values, ((0, 0), (0, spec.row_length - values.shape[1]))).reshape(-1)

        known, new = (list(map(padded, side)) for side in sides)
    peer = make_pipeline(step, LogisticRegression(C=strength, max_iter=1000))
    called = peer.fit(known, seen.class_numbers(manifest.labels)).predict(new)
    return f"logistic regression on {name}", called


def baselines(manifest: Manifest, seen: Rows | None, unseen: Rows) -> dict[str, dict[str, Any]]:
    """Without the training rows, only the commonest class of those that are measured."""
    commonest = Counter((seen or unseen).labels).most_common(1)[0][0]
    called = {"the commonest class": np.full(len(unseen.labels), manifest.labels.index(commonest))}
    called |= dict([_linear(manifest, seen, unseen)] if seen else [])
    truth = unseen.class_numbers(manifest.labels)
    return {name: classification(truth, own, manifest.labels) for name, own in called.items()}

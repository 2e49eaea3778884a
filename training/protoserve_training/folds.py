"""Cross-validation, for data with too few rows to hold some out."""

import warnings

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from protoserve._core.arrays import Array
from protoserve_training.data.examples import Examples

Fold = tuple[Array, Array]  # the rows that are seen, and those that are left out


def folds_of(examples: Examples, most: int) -> list[Fold]:
    """Each row is left out once. A group's rows, or else equal ones, are left out together."""
    labels = examples.labels
    groups = examples.groups if examples.authors is None else examples.authors
    count = min(most, len(set(groups)), int(np.bincount(labels).max()))
    with warnings.catch_warnings(action="ignore"):  # of classes with fewer rows than folds
        folds = StratifiedGroupKFold(max(count, 2)).split(labels, labels, groups)
        return [(seen, left_out) for seen, left_out in folds if len(seen) and len(left_out)]

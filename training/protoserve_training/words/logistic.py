"""Logistic regression on texts' vectors, with the answer given as a weight for each text.

scikit-learn's gives neither those weights, nor does it learn a teacher's probabilities.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax
from threadpoolctl import threadpool_limits

from protoserve._core.arrays import Array
from protoserve_training.calibration import row_losses

ROUGH, EXACT = 1e-6, 1e-13  # the fall in the loss, as a share of it, at which a fit ends
_BIAS_FEATURE = 0.3  # beside a vector of length 1. A small one leaves the deciding to the words


class Head(NamedTuple):
    weights: Array  # (width, class)
    bias: Array
    by_row: Array  # (row, class): `weights` are the rows' vectors, added up by these

    def logits(self, vectors: Array) -> Array:
        return np.asarray(self.bias + vectors @ self.weights)


class Problem(NamedTuple):
    vectors: Array  # (row, width)
    targets: Array  # (row, class)
    tagged: bool
    class_weight_power: float

    def take(self, rows: Array) -> "Problem":
        return self._replace(vectors=self.vectors[rows], targets=self.targets[rows])

    @property
    def row_weights(self) -> Array:
        sizes = self.targets.sum(axis=0)[self.targets.argmax(axis=1)].clip(min=1)
        weights = sizes ** -(0 if self.tagged else self.class_weight_power)
        return np.asarray(weights / weights.mean())

    def fit(self, freedom: float, start: Head | None = None, tolerance: float = EXACT) -> Head:
        """`freedom` is the inverse of the penalty on the weights, scikit-learn's C."""
        features = np.pad(self.vectors, ((0, 0), (0, 1)), constant_values=_BIAS_FEATURE)
        row_weights, shape = self.row_weights, (features.shape[1], self.targets.shape[1])

        def errors(logits: Array) -> Array:
            chances = expit(logits) if self.tagged else softmax(logits, axis=1)
            return np.asarray((self.targets - chances) * row_weights[:, None])

        def loss(flat: Array) -> tuple[float, Array]:
            logits = features @ flat.reshape(shape)
            misfit = row_weights @ row_losses(logits, self.targets, self.tagged)
            slopes = flat / freedom - (features.T @ errors(logits)).ravel()
            return misfit + flat @ flat / (2 * freedom), slopes

        first = np.vstack([start.weights, start.bias / _BIAS_FEATURE]) if start else np.zeros(shape)
        with threadpool_limits(1):  # the products are too small to share out
            found = minimize(loss, first.ravel(), jac=True, method="L-BFGS-B", tol=tolerance)
        values = found.x.reshape(shape)
        return Head(values[:-1], _BIAS_FEATURE * values[-1], freedom * errors(features @ values))

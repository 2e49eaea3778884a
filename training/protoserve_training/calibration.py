"""Figures that are set on the validation data: the temperature, thresholds and the reach."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit, log_softmax

from protoserve._core.arrays import Array
from protoserve.results.outputs import Outputs
from protoserve_training.data.examples import Dataset
from protoserve_training.recipe import Training

_ABSTAINING = 0.01  # the share of the validation evidence that lies beyond the reach
_FEWEST_FOR_A_THRESHOLD = 10  # validation rows that have the tag
_RARE = (2.5, 4.5)  # times smaller than the mean class: where its lift begins, and is whole
_LEAST_FAMILIAR = 0.01  # so that an input with no evidence at all is always unfamiliar
_THRESHOLDS = np.arange(0.2, 0.71, 0.05).round(2)


def row_losses(logits: Array, targets: Array, tagged: bool) -> Array:
    """The cross-entropy of each row."""
    if tagged:
        fit = targets * log_expit(logits) + (1 - targets) * log_expit(-logits)
    else:
        fit = targets * log_softmax(logits, axis=1)
    return np.asarray(-fit.sum(axis=1))


def temperature(logits: Array, dataset: Dataset) -> float:
    targets = dataset.validation.targets_among(len(dataset.labels))

    def loss(log_temperature: float) -> float:
        cooled = logits / np.exp(log_temperature)
        prior = 4 * log_temperature**2 / len(targets)  # a handful of rows must not move it far
        return float(prior + row_losses(cooled, targets, dataset.tagged).mean())

    # The lower bound keeps a small, perfectly classified validation set from faking certainty.
    return float(np.exp(minimize_scalar(loss, bounds=(-0.5, 2.0), method="bounded").x))


def rare_class_lifts(counts: Array) -> Array:
    """What would give a rare class the odds of an average one.

    That costs accuracy, so a class that is only a little smaller than the rest gets none.
    """
    rarities = counts.mean().clip(min=1) / counts.clip(min=1)
    return np.asarray(np.log(rarities) * np.interp(rarities, _RARE, (0, 1)) * (counts > 0))


def logit_offsets(counts: Array, labels: list[str], settings: Training) -> Array:
    """What is added to the calibrated bias: the user's offsets, and the lift of rare classes."""
    given = np.array([settings.logit_offsets.get(label, 0.0) for label in labels])
    return np.asarray(given + settings.rare_class_lift * rare_class_lifts(counts))


def tag_thresholds(logits: Array, dataset: Dataset) -> dict[str, float]:
    """For each tag, the probability with the best F1, and of equals the nearest to a half."""
    assert dataset.validation.targets is not None
    candidates = _THRESHOLDS[np.argsort(np.abs(_THRESHOLDS - 0.5), kind="stable")]
    thresholds = {}
    columns = zip(dataset.labels, expit(logits).T, dataset.validation.targets.T > 0.5, strict=True)
    for label, chances, truth in columns:
        called = chances >= candidates[:, None]
        f1 = 2 * (called & truth).sum(axis=1) / (called.sum(axis=1) + truth.sum()).clip(min=1)
        best = f1.argmax() if truth.sum() >= _FEWEST_FOR_A_THRESHOLD else 0
        thresholds[label] = float(candidates[best])
    return thresholds


def reach(outputs: Outputs) -> float:
    """The similarity that nearly all of the evidence has to its nearest prototype."""
    assert outputs.similarities is not None
    used = outputs.weights > 0
    if not used.any():
        return 0.0
    closest, weights = outputs.similarities[..., 0][used], outputs.weights[used]
    found = np.quantile(closest, _ABSTAINING, weights=weights, method="inverted_cdf")
    return float(found if used.sum() * _ABSTAINING >= 1 else 0.8 * closest.min())


def unfamiliar_below(familiarity: Array, share: float) -> float:
    """With too few examples to tell where `share` of them ends, well below the least of them."""
    if len(familiarity) * share < 1:
        threshold = 0.8 * familiarity.min()
    else:
        threshold = np.quantile(familiarity, share, method="lower")
    return round(max(float(threshold), _LEAST_FAMILIAR * (share > 0)), 4)

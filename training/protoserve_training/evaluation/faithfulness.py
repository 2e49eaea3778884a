"""Whether explanations are true to the model, stable, short, and backed by their prototypes."""

from itertools import combinations
from typing import Any

import numpy as np

from protoserve._core.arrays import Array, softmax
from protoserve.model import Model
from protoserve.results import Results

TOP = 3  # pieces of evidence that a reader looks at


def _probability(logits: Array, classes: Array) -> Array:
    return np.asarray(softmax(logits)[np.arange(len(classes)), classes])


def _by_class(values: Array, results: Results) -> dict[str, float]:
    """Means over all rows, and by predicted class."""
    labels = results.labels
    means = {
        label: float(values[labels == label].mean()) for label in results.classes if label in labels
    }
    return {"all": float(values.mean()), **means}


def aopc(results: Results, order: Array) -> Array:
    """The SESM paper's equation 8: the mean fall in probability as slots are dropped in `order`."""
    dropped = np.take_along_axis(results.contributions, order[:, :-1, None], axis=1).cumsum(axis=1)
    winners, rows = results.logits.argmax(axis=1), np.arange(len(results))
    after = softmax(results.logits[:, None] - dropped)[rows, :, winners]
    return np.asarray(_probability(results.logits, winners) - after.mean(axis=1))


def selected(results: Results) -> Array:
    """(row, element): the elements in the top pieces of evidence that support the label."""
    outputs = results.outputs
    _, _, supports, order = outputs.ranked()
    rows, top = np.arange(len(order))[:, None], order[:, :TOP]
    if outputs.places is not None:
        starts, ends, regions = (column[:, None] for column in results.elements.layout()[:3])
        first, last, region = np.moveaxis(outputs.places[rows, top, :3, None], 2, 0)
        within = (first <= starts) & (starts < ends) & (ends <= last) & (regions == region)
        return np.asarray((within & (supports[rows, top] > 0)[..., None]).any(axis=1))
    if outputs.masks is None:  # a slot is a phrase
        chosen = np.zeros(order.shape, dtype=bool)
        chosen[rows, top] = supports[rows, top] > 0
        return chosen
    return np.asarray((outputs.masks[rows, top] & (supports[rows, top] > 0)[..., None]).any(axis=1))


def random_spans(chosen: Array, lengths: Array, rng: np.random.Generator) -> Array:
    """The same spans, moved round each row by a random step."""
    steps = rng.integers(lengths)[:, None]
    places = np.arange(chosen.shape[1])
    return np.asarray(
        np.take_along_axis(chosen, (places + steps) % lengths[:, None], axis=1)
        & (places < lengths[:, None])
    )


def fall(model: Model, results: Results, replaced: Array) -> Array:
    """How far the label's probability falls when the whole model runs again on a changed input."""
    logits = model.network.explain(results.elements.blanked(replaced)).logits
    winners = results.logits.argmax(axis=1)
    return np.asarray(_probability(results.logits, winners) - _probability(logits, winners))


def _overlap(first: Array, second: Array) -> Array:
    union = (first | second).sum(axis=1)
    return np.asarray(np.where(union, (first & second).sum(axis=1) / union.clip(min=1), 1))


def _stability(model: Model, results: Results, rng: np.random.Generator) -> dict[str, Any]:
    def shown(one: Results) -> Array:
        placed = one.masks is not None or one.outputs.places is not None
        return selected(one) if placed else one.weights > 0

    figures = {}
    disturbed = model.manifest.input.disturbed(results.elements, model.network.cut, rng)
    for name, elements in disturbed.items():
        again = model.network.explain(elements)
        moved = np.abs(again.contributions - results.contributions).sum(axis=(1, 2))
        size = np.abs(results.contributions).sum(axis=(1, 2)).clip(min=1e-6)
        figures[name] = {
            "same_label": float(np.mean(again.labels == results.labels)),
            "overlap": float(_overlap(shown(results), shown(again)).mean()),
            "contributions_moved": float(np.median(moved / size)),
        }
    return figures


def _prototypes(model: Model, results: Results) -> dict[str, Any]:
    outputs, prototypes = results.outputs, model.bundle.catalogue.prototypes
    closest = outputs.closest(model.bundle.slot_prototypes)
    leading = closest[np.arange(len(results)), outputs.strongest()[0]]
    labels = np.array([one.label for one in prototypes])[leading]
    counts = np.zeros((len(results.classes), len(prototypes)))
    np.add.at(counts, (winners := results.logits.argmax(axis=1), leading), 1)
    largest = counts.max(axis=1) / counts.sum(axis=1).clip(min=1)
    return {
        "nearest_has_the_label": _by_class(labels == results.labels, results),
        "led_by_one": _by_class(largest[winners], results),
        "count": len(prototypes),
        "distinct": len(
            {
                (p.head, repr(p.input or p.references), repr(p.spans) * (p.head is None))
                for p in prototypes
            }
        ),
    }


def _conciseness(results: Results, masks: Array) -> dict[str, Any]:
    order, lengths = results.outputs.ranked()[3], results.elements.lengths
    top = np.asarray(masks[np.arange(len(order))[:, None], order[:, :TOP]].any(axis=1))
    coverage = top.sum(axis=1) / lengths
    used = results.weights > 0
    alike = [
        float(_overlap(masks[either, a], masks[either, b]).mean())
        for a, b in combinations(range(len(results.bundle.manifest.slots)), 2)
        if (either := used[:, a] | used[:, b]).any()
    ]
    figures = {
        "coverage": _by_class(coverage, results),
        "head_use": used.mean(axis=0).tolist(),
        "largest_overlap_of_two_heads": max(alike, default=0.0),
    }
    for name, elements in results.bundle.manifest.input.portions.items():
        figures[f"coverage_of_{name}"] = _by_class(top[:, elements].mean(axis=1), results)
    return figures


def measure(model: Model, results: Results) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    order = results.outputs.ranked()[3]
    figures: dict[str, Any] = {"inputs": len(results)}
    if order.shape[1] > 1:
        unused = results.weights == 0
        shuffled = np.argsort(rng.random(order.shape) + unused, axis=1)
        figures["aopc"] = _by_class(aopc(results, order), results)
        figures["aopc_in_random_order"] = _by_class(aopc(results, shuffled), results)
    # An edge points at no part of the input, so none can be deleted.
    if results.masks is not None or results.outputs.nearest is not None:
        chosen = selected(results)
        elsewhere = random_spans(chosen, results.elements.lengths, rng)
        for name, replaced in {
            "comprehensiveness": chosen,
            "comprehensiveness_of_random_spans": elsewhere,
            "sufficiency": ~chosen,
            "sufficiency_of_random_spans": ~elsewhere,
        }.items():
            figures[name] = _by_class(fall(model, results, replaced), results)
    if results.masks is not None:
        figures.update(_conciseness(results, results.masks))
    return {
        **figures,
        "stability": _stability(model, results, rng),
        "prototypes": _prototypes(model, results),
    }

"""A 2-D map of the prototypes among training examples."""

import numpy as np
from sklearn.manifold import TSNE
from torch import Tensor

from protoserve.bundle.manifest import MOST_SHOWN, MapPoint
from protoserve.kinds import Cutter, Elements
from protoserve_training.inference import gather
from protoserve_training.models.evidence import Classifier, unit
from protoserve_training.run import Outcome


def _seen_by_the_output(model: Classifier, elements: Elements) -> Tensor:
    if apart := elements.apart():  # the first phrase stands for each
        elements = apart.each.take(apart.counts.cumsum() - apart.counts)
    vectors, weights = gather(model, elements, "vectors", "weights")
    return vectors * weights[..., None] if vectors.shape[1] == weights.shape[1] else vectors


def prototype_map(
    model: Classifier, cut: Cutter, outcome: Outcome, with_inputs: bool
) -> list[MapPoint]:
    """t-SNE of what the output layer sees: the text's vector, or all heads' weighted parts."""
    shown = [prototype for prototype in outcome.catalogue.prototypes if prototype.input is not None]
    shown = sorted(shown, key=lambda prototype: -(prototype.uses or 0))[:MOST_SHOWN]
    if not shown or model.matches:
        return []
    samples, labels = outcome.samples, outcome.sample_labels
    if not with_inputs:
        places = {one.id: place for place, one in enumerate(outcome.catalogue.prototypes)}
        vectors, labels = model.prototypes[[places[one.id] for one in shown]], []
    else:
        vectors = _seen_by_the_output(model, cut([*samples, *(one.input for one in shown)]))
    seen = unit(vectors.flatten(1)).numpy()
    seen += np.random.default_rng(0).normal(0, 1e-4, seen.shape)  # t-SNE fails if all are equal
    points = TSNE(
        perplexity=min(30, (len(seen) - 1) / 3), max_iter=500, random_state=0
    ).fit_transform(seen)
    points = (
        ((points - points.min(axis=0)) / np.ptp(points, axis=0).clip(min=1e-9))
        .astype(float)
        .round(3)
    )
    names = [(label, None) for label in labels] + [(p.label, p.id) for p in shown]
    return [
        MapPoint(x=x, y=y, label=label, prototype=prototype)
        for (x, y), (label, prototype) in zip(points.tolist(), names, strict=True)
    ]

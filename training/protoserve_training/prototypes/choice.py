"""SESM's prototypes: for each head, the training parts that activate it most.

Activation is a part's support for its example's true class. The paper takes a head's top parts
outright, which yields near copies from one class and one patient. Here the top parts of every class
and patient are candidates, and those that best stand for what the head sees are kept.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from protoserve._core.arrays import Array
from protoserve.bundle.manifest import HeadStatistics, Prototype
from protoserve.kinds import Cutter, Elements, find_spans, span_dicts
from protoserve_training.data.examples import Examples
from protoserve_training.inference import evidence_batches, gather, summed
from protoserve_training.kinds import kind_of
from protoserve_training.models.evidence import Classifier, unit
from protoserve_training.models.sesm import Sesm
from protoserve_training.objective import supports
from protoserve_training.prototypes.picking import neighbours, pick

_MOST_PER_CLASS = 8000


def _true_supports(model: Classifier, contributions: Tensor, labels: Array) -> Array:
    return supports(contributions, torch.from_numpy(labels), summed(model, contributions)).numpy()


def head_statistics(
    model: Classifier, contributions: Tensor, weights: Tensor, labels: Array, names: list[str]
) -> list[HeadStatistics]:
    shape = (len(labels), len(model.classifier), -1)
    support = _true_supports(model, contributions, labels).reshape(shape).sum(axis=2)
    used = np.asarray((weights.numpy() > 0).reshape(shape).any(axis=2))

    def by_class(values: Array) -> dict[str, float]:
        return {names[i]: round(float(values[labels == i].mean()), 4) for i in np.unique(labels)}

    return [
        HeadStatistics(head=head, use=by_class(used[:, head]), support=by_class(support[:, head]))
        for head in range(shape[1])
    ]


def real_sample(train: Examples, most_per_class: int) -> Examples:
    """Examples that are not made up, with the large classes thinned."""
    order = np.random.default_rng(0).permutation(np.flatnonzero(train.references != ""))
    kept = [
        order[train.labels[order] == label][:most_per_class] for label in np.unique(train.labels)
    ]
    return train.take(np.sort(np.concatenate(kept)))


def _selected_spans(
    model: Sesm, members: Elements, shown: Elements, head: int
) -> list[dict[str, Any]]:
    """The elements that most members select, placed in the input that is shown."""
    layout = shown.layout()
    votes = np.zeros(layout.starts.shape[1])
    for _, evidence in evidence_batches(model, members):
        chosen = evidence.gates[:, head, : len(votes)].sum(dim=0).cpu().numpy()
        votes[: len(chosen)] += chosen
    mask = (votes > 0) & (votes >= votes.max() / 2)
    return list(span_dicts(find_spans(mask[None], np.zeros(1, int), layout), layout))


def _prototype(
    model: Sesm, members: Examples, head: int, number: int, names: list[str], cut: Cutter
) -> Prototype:
    averaged, elements = model.settings.average_over > 1, members.elements
    shown = kind_of(cut.spec.kind).average(elements) if averaged else elements.source(0)
    return Prototype(
        id=f"{cut.spec.id_prefix}h{head}-p{number}",
        head=head,
        label=names[members.labels[0]],
        input=shown,
        spans=[] if shown is None else _selected_spans(model, elements, cut([shown]), head),
        references=members.references.tolist(),
        averaged=averaged,
    )


def choose_prototypes(
    model: Sesm, train: Examples, names: list[str], cut: Cutter
) -> tuple[list[Prototype], list[HeadStatistics]]:
    """Fill the model's prototype table."""
    pool, settings = real_sample(train, _MOST_PER_CLASS), model.settings
    contributions, weights, parts = gather(
        model, pool.elements, "contributions", "weights", "vectors"
    )
    support = _true_supports(model, contributions, pool.labels)
    prototypes = []
    for head in range(settings.heads):
        vectors, unused = unit(parts[:, head]).numpy(), weights[:, head].numpy() > 0
        for number, row in enumerate(pick(support, head, vectors, pool, settings.prototypes)):
            rows = neighbours(row, vectors, unused, pool, settings.average_over)
            unused[rows] = False  # so that no two prototypes average the same parts
            model.prototypes[head, number] = unit(torch.from_numpy(vectors[rows].mean(axis=0)))
            prototypes.append(_prototype(model, pool.take(rows), head, number, names, cut))
    return prototypes, head_statistics(model, contributions, weights, pool.labels, names)

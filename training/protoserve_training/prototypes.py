"""SESM's prototypes: for each head, the training parts that activate it most.

Activation is a part's support for its example's true class. The paper takes a head's top parts
outright, which yields near copies from one class and one patient. Here the top parts of every class
and patient are candidates, and those that best stand for what the head sees are kept.
"""

from collections import Counter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from protoserve._arrays import Array
from protoserve.inputs.beats import CutBeats
from protoserve.inputs.cutter import Cutter
from protoserve.inputs.elements import Elements
from protoserve.inputs.spans import find_spans, span_dicts
from protoserve.manifest import HeadStatistics, Prototype
from protoserve_training.data.examples import Examples
from protoserve_training.inference import evidence_batches, gather, summed
from protoserve_training.models.evidence import Classifier, unit
from protoserve_training.models.sesm import Sesm
from protoserve_training.objective import supports

_MOST_PER_CLASS = 8000
_CANDIDATES_PER_CLASS, _CANDIDATES_PER_PATIENT = 200, 8
_PER_PATIENT = 2  # of a head's prototypes, while other patients are left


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


def _candidates(support: Array, pool: Examples) -> Array:
    """Each class's most activating parts, a few from each patient."""
    rows, seen = [], Counter[Any]()
    for row in np.argsort(-support, kind="stable")[: max((support > 0).sum(), 1)].tolist():
        label, patient = pool.labels[row], (pool.labels[row], pool.groups[row])
        if seen[label] < _CANDIDATES_PER_CLASS and seen[patient] < _CANDIDATES_PER_PATIENT:
            seen.update([label, patient])
            rows.append(row)
    return np.array(rows)


def _pick(support: Array, head: int, vectors: Array, pool: Examples, count: int) -> list[int]:
    """Add the candidate that most helps examples to find their own class nearest, until `count`."""
    candidates = _candidates(support[:, head], pool)
    served = np.union1d(np.flatnonzero(support[:, head] > 0), candidates)
    labels, leads = pool.labels[served], support[served].argmax(axis=1) == head
    # Every patient's share of a class counts alike, and most where this head leads the case.
    kinds = np.unique(np.char.add(pool.groups[served], labels.astype(str)), return_inverse=True)[1]
    weights = 1 / np.sqrt(np.bincount(kinds)[kinds])
    weights *= np.where(leads, 1, 0.05) / np.sqrt(np.bincount(labels, weights)[labels])
    likeness = vectors[candidates] @ vectors[served].T
    merit = (pool.labels[candidates][:, None] == labels) + 0.3 * likeness
    nearest, held = np.full(len(served), -2.0), np.zeros(len(served))
    worn = np.zeros(len(candidates))
    picked = []
    for _ in range(count):
        gains = np.where(likeness > nearest, merit, held) @ weights
        tier = worn // _PER_PATIENT
        best = int(np.where(tier == tier.min(), gains, -np.inf).argmax())
        held, nearest = (
            np.where(likeness[best] > nearest, merit[best], held),
            np.maximum(likeness[best], nearest),
        )
        worn += pool.groups[candidates] == pool.groups[candidates[best]]
        worn[best] += count * _PER_PATIENT
        picked.append(int(candidates[best]))
    return picked


def _neighbours(row: int, vectors: Array, used: Array, pool: Examples, count: int) -> Array:
    """`row` and the parts of its class most like it, from the same patient where possible."""
    rank = vectors @ vectors[row] + 2 * (pool.groups == pool.groups[row]) + 4 * used
    rank += 8 * (pool.labels == pool.labels[row])
    rank[row] = np.inf
    return np.argsort(-rank, kind="stable")[:count]


def _average(members: Elements) -> Any:
    """The members' mean shape, as an input; None for words, which have no mean."""
    if isinstance(members, CutBeats):
        scale = members.scale()
        columns = {
            "wave": members.wave / scale,
            "usual": members.usual / scale,
            "spread": members.spread / np.abs(scale),
            "intervals": members.intervals,
            "usual_s": members.usual_s,
        }
        return {k: v.mean(axis=0, dtype=float).round(3).tolist() for k, v in columns.items()}
    sources = [np.asarray(members.source(i)) for i in range(len(members))]
    if sources[0].dtype.kind != "f":
        return None
    shortest = min(source.shape[-1] for source in sources)
    return np.mean([source[..., :shortest] for source in sources], axis=0).round(6).tolist()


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


def choose_prototypes(
    model: Sesm, train: Examples, names: list[str], cut: Cutter
) -> tuple[list[Prototype], list[HeadStatistics]]:
    """Fill the model's prototype table."""
    pool = real_sample(train, _MOST_PER_CLASS)
    contributions, weights, parts = gather(
        model, pool.elements, "contributions", "weights", "vectors"
    )
    support = _true_supports(model, contributions, pool.labels)
    count, over = model.settings.prototypes, model.settings.average_over
    prototypes = []
    for head in range(model.settings.heads):
        vectors, used = unit(parts[:, head]).numpy(), weights[:, head].numpy() > 0
        for i, row in enumerate(_pick(support, head, vectors, pool, count)):
            rows = _neighbours(row, vectors, used, pool, over) if over > 1 else np.array([row])
            used[rows] = False  # so that no two prototypes average the same parts
            members = pool.elements.take(rows)
            shown = _average(members) if over > 1 else members.source(0)
            model.prototypes[head, i] = unit(torch.from_numpy(vectors[rows].mean(axis=0)))
            prototypes.append(
                Prototype(
                    id=f"h{head}-p{i}",
                    head=head,
                    label=names[pool.labels[row]],
                    input=shown,
                    spans=[]
                    if shown is None
                    else _selected_spans(model, members, cut([shown]), head),
                    references=pool.references[rows].tolist(),
                    averaged=over > 1,
                )
            )
    return prototypes, head_statistics(model, contributions, weights, pool.labels, names)

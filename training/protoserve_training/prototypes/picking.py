"""Which of a head's training parts become its prototypes."""

from collections import Counter
from typing import Any

import numpy as np

from protoserve._core.arrays import Array
from protoserve_training.data.examples import Examples

_CANDIDATES_PER_CLASS, _CANDIDATES_PER_PATIENT = 200, 8
_PER_PATIENT = 2  # of a head's prototypes, while other patients are left
_WHERE_OTHERS_LEAD = 0.05  # the weight of an example whose strongest evidence is another head's
_LIKENESS = 0.3  # what being close is worth, beside having the right class


def _candidates(support: Array, pool: Examples) -> Array:
    """Each class's most activating parts, a few from each patient."""
    rows, seen = [], Counter[Any]()
    for row in np.argsort(-support, kind="stable")[: max((support > 0).sum(), 1)].tolist():
        label, patient = pool.labels[row], (pool.labels[row], pool.groups[row])
        if seen[label] < _CANDIDATES_PER_CLASS and seen[patient] < _CANDIDATES_PER_PATIENT:
            seen.update([label, patient])
            rows.append(row)
    return np.array(rows)


def _importance(labels: Array, patients: Array, leads: Array) -> Array:
    """Large patients and classes are damped, and examples count most where this head leads."""
    shares = np.unique(np.char.add(patients, labels.astype(str)), return_inverse=True)[1]
    weights = 1 / np.sqrt(np.bincount(shares)[shares])
    class_sizes = np.bincount(labels, weights)[labels]
    return np.asarray(weights * np.where(leads, 1, _WHERE_OTHERS_LEAD) / np.sqrt(class_sizes))


def _greedy_cover(
    likeness: Array, merit: Array, importance: Array, patients: Array, count: int
) -> list[int]:
    """Add, `count` times, the candidate that most raises the merit of the examples' nearest.

    `likeness` and `merit` are (candidate, example). Patients take turns.
    """
    nearest_likeness, nearest_merit = np.full(len(importance), -2.0), np.zeros(len(importance))
    turns_taken = np.zeros(len(patients))
    picked = []
    for _ in range(count):
        merit_if_added = np.where(likeness > nearest_likeness, merit, nearest_merit)
        rounds = turns_taken // _PER_PATIENT
        best = int(np.where(rounds == rounds.min(), merit_if_added @ importance, -np.inf).argmax())
        nearest_merit = merit_if_added[best]
        nearest_likeness = np.maximum(likeness[best], nearest_likeness)
        turns_taken += patients == patients[best]
        turns_taken[best] += count * _PER_PATIENT  # not again, while there is any other
        picked.append(best)
    return picked


def pick(support: Array, head: int, vectors: Array, pool: Examples, count: int) -> Array:
    """The rows whose parts best help the head's examples to find their own class nearest."""
    candidates = _candidates(support[:, head], pool)
    served = np.union1d(np.flatnonzero(support[:, head] > 0), candidates)
    labels, leads = pool.labels[served], support[served].argmax(axis=1) == head
    likeness = vectors[candidates] @ vectors[served].T
    merit = (pool.labels[candidates][:, None] == labels) + _LIKENESS * likeness
    importance = _importance(labels, pool.groups[served], leads)
    return candidates[_greedy_cover(likeness, merit, importance, pool.groups[candidates], count)]


def neighbours(row: int, vectors: Array, unused: Array, pool: Examples, count: int) -> Array:
    """`row`, then by priority: parts of its class, not yet used, of its patient, most like it."""
    same_class, same_patient = pool.labels == pool.labels[row], pool.groups == pool.groups[row]
    itself = np.arange(len(pool)) == row
    order = np.lexsort((-vectors @ vectors[row], ~same_patient, ~unused, ~same_class, ~itself))
    return order[:count]

"""Beats in a few groups that a reader can each judge at once."""

from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.kinds.beat import CutBeats
from protoserve.results import Results

MOST_GROUPS = 20
_DOUBT_POWER = 0.5  # a split is worth more where the model is less sure
_SHAPE, _TIMING, _DOUBT, _PROTOTYPES = 0.5, 3.0, 4.0, 0.3  # weights of the traits
_SIZE_POWER = 0.5  # below 1, so that a few odd beats are not outvoted by a day of normal ones
_LEAST_SPLIT = 2  # beats
_MOST_FITTED, _ROUNDS = 4000, 8


class Traits(NamedTuple):
    """An entry for each beat."""

    samples: Array
    labels: Array
    sure: Array  # the label's probability
    prototypes: Array  # the id of the one nearest to its strongest evidence, or ""
    vectors: Array


def _resemblance(beats: Results) -> tuple[Array, Array]:
    """Each beat's prototype, and its likeness to each head's prototypes of each class."""
    outputs, slots = beats.outputs, beats.bundle.manifest.slots
    if outputs.similarities is None:
        return np.full(len(beats), ""), np.zeros((len(beats), 0))
    ids = np.array([slot.prototypes for slot in slots])
    classes = np.array([[beats.bundle.prototypes[name].label for name in own] for own in ids])
    strongest, similarities = outputs.strongest()
    leads = outputs.similarities.shape[1] // len(slots)
    used = outputs.similarities * (outputs.weights > 0)[..., None]
    mean = used.reshape(len(beats), leads, *ids.shape).mean(axis=1)
    likeness = [(mean * (classes == label)).max(axis=2) for label in beats.classes[:3]]
    return ids[strongest % len(slots), similarities.argmax(axis=1)], np.hstack(likeness)


def traits_of(beats: Results) -> Traits:
    cut, probabilities = beats.elements, beats.probabilities
    assert isinstance(cut, CutBeats)
    change = ((cut.wave - cut.usual) / cut.scale())[..., 15:85:2].clip(-3, 3)
    shapes = change / (0.3 + 0.35 * np.abs(change)) * np.sqrt(cut.share[..., None])
    intervals_s = cut.intervals[:, 0]
    timing = np.log(intervals_s[:, -2:] / cut.usual_s[:, 0, :1]) * [1, 0.5]
    prototypes, likeness = _resemblance(beats)
    vectors = [
        _SHAPE * np.hstack(list(shapes.swapaxes(0, 1))),
        _TIMING * np.hstack([timing, np.log(intervals_s[:, -2:-1])]),
        _DOUBT * np.sqrt(probabilities),
        _PROTOTYPES * likeness,
    ]
    return Traits(
        beats.leading["sample"],
        beats.labels,
        probabilities.max(axis=1),
        prototypes,
        np.hstack(vectors).astype(np.float16),
    )


def _halves(vectors: Array) -> tuple[float, Array]:
    """What a split in two by k-means gains, and which beats go to the second half."""
    some = vectors[:: len(vectors) // _MOST_FITTED + 1].astype(np.float32)
    middle = some.mean(axis=0)
    some -= middle
    direction = np.linalg.eigh(some.T @ some)[1][:, -1]
    along, best = some @ direction, (0.0, direction, np.inf)
    # An even split and two lopsided ones, since a stray few may lie on either side.
    for threshold in np.quantile(along, [0.02, 0.5, 0.98]):
        normal, gain = direction, 0.0
        for _ in range(_ROUNDS):
            if (second := some @ normal > threshold).all() or not second.any():
                break
            centres = some[~second].mean(axis=0), some[second].mean(axis=0)
            normal = centres[1] - centres[0]
            threshold = normal @ (centres[0] + centres[1]) / 2
            gain = float(normal @ normal) * float(second.var() * len(vectors)) ** _SIZE_POWER
        best = max(best, (gain, normal, threshold), key=lambda split: split[0])
    gain, normal, threshold = best
    second = vectors.astype(np.float32) @ normal > threshold + middle @ normal
    return gain * bool(0 < second.sum() < len(second)), second


def groups_of(traits: Traits) -> list[Array]:
    """Rows that share a label, the least sure first. Abnormal and large groups lead."""

    def weighed(rows: Array) -> tuple[float, Array, Array]:
        gain, second = _halves(traits.vectors[rows]) if len(rows) >= _LEAST_SPLIT else (0, rows)
        return gain * float(1.01 - traits.sure[rows].mean()) ** _DOUBT_POWER, rows, second

    groups = [weighed(np.flatnonzero(traits.labels == one)) for one in np.unique(traits.labels)]
    while 0 < len(groups) < MOST_GROUPS:
        groups.sort(key=lambda group: group[0])
        if not groups[-1][0]:
            break
        _, rows, second = groups.pop()
        groups += [weighed(rows[second]), weighed(rows[~second])]
    ordered = [rows[np.argsort(traits.sure[rows], kind="stable")] for _, rows, _ in groups]
    return sorted(ordered, key=lambda rows: (traits.labels[rows[0]] == "N", -len(rows)))

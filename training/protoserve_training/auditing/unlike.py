"""New, unlabelled rows against the training rows: what is new, what has shifted, what to label."""

from collections.abc import Iterator

import numpy as np
from scipy.cluster.hierarchy import fclusterdata

from protoserve._core.arrays import Array
from protoserve_training.auditing.findings import Audited, Finding

_MOST_GROUPED, _APART, _FEWEST_IN_A_GROUP = 3000, 0.7, 2  # a group's mean cosine distance is less
_LEAST_SHIFT, _ERRORS = 0.01, 2  # a shift is told if it passes that, and so many standard errors
_TO_LABEL, _SHOWN = 30, 5


def _groups(new: Audited) -> Iterator[Array]:
    """Of unfamiliar rows. Each lists its most typical rows first."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(new.answers.unfamiliar))
    rows = rows[:_MOST_GROUPED]
    if len(rows) < _FEWEST_IN_A_GROUP:
        return
    numbers = fclusterdata(new.vectors[rows], _APART, "distance", "cosine", method="average")
    for number in np.flatnonzero(np.bincount(numbers) >= _FEWEST_IN_A_GROUP):
        own = rows[numbers == number]
        yield own[np.argsort(-(new.vectors[own] @ new.vectors[own].mean(axis=0)))]


def unfamiliar_groups(new: Audited) -> Iterator[Finding]:
    """Each is told by its most typical row."""
    unfamiliar, total = int(new.answers.unfamiliar.sum()), len(new.texts)
    for own in _groups(new):
        subject, *others = new.examples(own[:_SHOWN])
        evidence = (
            f"{len(own):,} of the {unfamiliar:,} unfamiliar rows, among {total:,}, are alike. They "
            "may be a class that the model lacks."
        )
        figures = {"part": "group", "rows": len(own), "ids": [new.rows.ids[row] for row in own]}
        score = (1 + len(own) / total) / 2  # above all else that is unlike
        told = f"a group of {len(own)}"
        yield Finding(
            "unlike", subject.text, subject.label, score, evidence, subject, told, others, figures
        )


def shifts(known: Audited, new: Audited) -> Iterator[Finding]:
    """Both shares go by the model's answers, so that its errors are no shift."""
    labels, sizes = known.model.labels, np.array([len(known.texts), len(new.texts)])
    counts = np.array(
        [np.bincount(one.answers.labels, minlength=len(labels)) for one in (known, new)]
    )
    (before, after), pooled = counts / sizes[:, None], counts.sum(axis=0) / sizes.sum()
    errors = np.sqrt(pooled * (1 - pooled) * (1 / sizes).sum())
    for label in np.flatnonzero(np.abs(after - before) > (_ERRORS * errors).clip(min=_LEAST_SHIFT)):
        text = f"from {before[label]:.1%} to {after[label]:.1%}"
        evidence = f"The share of {labels[label]} among the answers has gone {text}."
        examples = new.examples(np.flatnonzero(new.answers.labels == label)[:_SHOWN])
        figures = {"part": "shift", "before": float(before[label]), "after": float(after[label])}
        score = float(abs(after[label] - before[label]) / 2)
        yield Finding(
            "unlike", text, labels[label], score, evidence, None, "a shift", examples, figures
        )


def worth_labelling(new: Audited) -> Iterator[Finding]:
    """The least sure and least familiar rows. A chosen one makes those like it worth less."""
    answers = new.answers
    worth = (answers.doubts + (1 - answers.familiarity.clip(0, 1))) / 2
    novelty = np.ones(len(worth))
    for _ in range(min(_TO_LABEL, len(worth))):
        row = int((worth * novelty).argmax())
        if (score := float(worth[row] * novelty[row] / 2)) < 1e-3:  # only copies are left
            return
        subject = new.example(row)
        evidence = (
            f"The model says {subject.label}, by a lead of {1 - answers.doubts[row]:.0%}"
            f"{', and finds it unfamiliar' * bool(answers.unfamiliar[row])}."
        )
        told, figures = "label it", {"part": "next"}
        yield Finding(
            "unlike", subject.text, subject.label, score, evidence, subject, told, [], figures
        )
        novelty = np.minimum(novelty, (1 - new.vectors @ new.vectors[row]).clip(0, 1))

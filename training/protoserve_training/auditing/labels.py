"""Labels that are probably wrong, equal rows with different ones, and classes that overlap."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from rich.progress import Progress
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from protoserve._core.arrays import Array
from protoserve_training.auditing.findings import Audited, Finding, neighbours
from protoserve_training.auditing.reading import unit

_NEIGHBOURS, _SOFTNESS = 20, 0.05  # a neighbour's vote falls by e with every so much less cosine
_FOLDS, _FOLDS_OF_FEW, _FEW_ROWS = 4, 10, 2000
_FREEDOM, _NEIGHBOURS_SHARE = 5, 0.4
_LEAST_DOUBT = 0.6  # the likelier label's share of the two labels' probability
_DISSENT = 4  # times the odds, where the model rejects a label although it was trained on it
_SHOWN = 3
_SAME_TEXT, _SAME_SERIES = 0.95, 0.999  # cosines
_LEAST_CONFUSED, _FEWEST_CONFUSED = 0.05, 2  # of two classes' rows


class Opinion(NamedTuple):
    """Of each row, from the other rows alone."""

    own: Array  # the probability of its label
    rivals: Array  # the likeliest other class
    theirs: Array  # that one's probability
    nearest: Array  # (row, rank)
    cosines: Array


def _left_out_chances(table: Audited, trusted: Array, progress: Progress, title: str) -> Array:
    """(row, class): by a logistic head that has seen only the `trusted` rows of other folds."""
    labels, count = table.labels, _FOLDS_OF_FEW if len(trusted) <= _FEW_ROWS else _FOLDS
    by_class = np.lexsort([np.random.default_rng(0).random(len(labels)), labels])
    folds, chances = np.argsort(by_class) % count, np.zeros((len(labels), len(table.classes)), "f")
    for fold in progress.track(np.unique(folds), description=title):
        seen, left_out = trusted & (folds != fold), np.flatnonzero(folds == fold)
        if len(np.unique(labels[seen])) < 2:
            continue
        head = LogisticRegression(C=_FREEDOM, class_weight="balanced", tol=3e-4)
        with warnings.catch_warnings(action="ignore"):  # of slow convergence, and of many classes
            head.fit(table.vectors[seen], labels[seen])
        chances[np.ix_(left_out, head.classes_)] = head.predict_proba(table.vectors[left_out])
    return chances


def opinion_of(table: Audited, progress: Progress) -> Opinion:
    """A head and the nearest rows judge together, and then again without the rows they doubt."""
    rows, labels = np.arange(len(table.labels)), table.labels
    nearest, cosines = neighbours(table.vectors, _NEIGHBOURS)
    trusted = np.ones(len(rows), bool)
    for title in ("Judging the labels", "Judging them again"):
        chances = (1 - _NEIGHBOURS_SHARE) * _left_out_chances(table, trusted, progress, title)
        votes = softmax(cosines / _SOFTNESS - 5 * ~trusted[nearest], axis=1)
        np.add.at(chances, (rows[:, None], labels[nearest]), _NEIGHBOURS_SHARE * votes)
        own = chances[rows, labels]
        chances[rows, labels] = -1
        trusted = 4 * own >= chances.max(axis=1)
    return Opinion(own, chances.argmax(axis=1), chances.max(axis=1), nearest, cosines)


def _nearest_of_class(table: Audited, row: int, label: int) -> Array:
    own = np.flatnonzero(table.labels == label)
    return own[np.argsort(-(table.vectors[own] @ table.vectors[row]))[:_SHOWN]]


def wrong_labels(table: Audited, opinion: Opinion) -> Iterator[Finding]:
    """That the model agrees with a label counts for nothing. A class's only row is not judged."""
    doubts = opinion.theirs / (opinion.theirs + opinion.own).clip(min=1e-9)
    dissents = table.answers.labels != table.labels
    raised = opinion.theirs * np.where(dissents, _DISSENT, 1)
    has_company = np.bincount(table.labels)[table.labels] > 1
    for row in np.flatnonzero((doubts >= _LEAST_DOUBT) & has_company).tolist():
        subject, suggested = table.example(row), table.classes[opinion.rivals[row]]
        evidence = (
            f"Judged by the other rows, {suggested} has {opinion.theirs[row]:.0%} and "
            f"{subject.label} {opinion.own[row]:.0%}."
        )
        if dissents[row]:
            evidence += f" The model itself says {table.classes[table.answers.labels[row]]}."
        examples = table.examples(_nearest_of_class(table, row, opinion.rivals[row]))
        score = float(raised[row] / (raised[row] + opinion.own[row]))
        yield Finding(
            "label", subject.text, subject.label, score, evidence, subject, suggested, examples
        )


def _sameness(table: Audited, opinion: Opinion) -> Array:
    """(row, rank): the cosine to each neighbour. Series go by their samples."""
    spec = table.model.manifest.input
    if spec.text_names:
        return np.asarray(opinion.cosines)
    sameness = np.zeros(opinion.nearest.shape)
    for row, others in enumerate(opinion.nearest[:, :_SHOWN]):
        samples = np.array([spec.flat(table.rows.inputs[one]) for one in (row, *others)])
        own, *theirs = unit(samples - samples[0].mean())
        sameness[row, : len(others)] = np.array(theirs) @ own
    return sameness


def duplicates(table: Audited, opinion: Opinion) -> Iterator[Finding]:
    """Each row of such a pair is listed, with the other's label."""
    labels = table.labels
    least = _SAME_TEXT if table.model.manifest.input.text_names else _SAME_SERIES
    sameness = _sameness(table, opinion)
    clashing = (sameness >= least) & (labels[opinion.nearest] != labels[:, None])
    for row in np.flatnonzero(clashing.any(axis=1)).tolist():
        subject, twins = table.example(row), table.examples(opinion.nearest[row, clashing[row]])
        score = min(float(sameness[row, clashing[row]].max()), 1)
        alike = "the same" if score > 0.9999 else "nearly the same"
        evidence = f"It is {alike} as {twins[0].place}, which is labelled {twins[0].label}."
        suggested, examples = twins[0].label, twins[:_SHOWN]
        yield Finding(
            "duplicate", subject.text, subject.label, score, evidence, subject, suggested, examples
        )


def confusions(table: Audited, opinion: Opinion) -> Iterator[Finding]:
    """A model is too good on rows that it has learned, so the other rows' opinion counts too."""
    labels, sizes = table.labels, np.bincount(table.labels, minlength=len(table.classes))
    by_the_others = np.where(opinion.theirs > opinion.own, opinion.rivals, labels)
    called = np.where(table.answers.labels != labels, table.answers.labels, by_the_others)
    mixed: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for row in np.flatnonzero(called != labels).tolist():
        mixed[tuple(sorted([labels[row], called[row]]))].append(row)
    for pair, rows in mixed.items():
        share, (first, second) = (
            len(rows) / sizes[list(pair)].sum(),
            map(table.classes.__getitem__, pair),
        )
        if len(rows) < _FEWEST_CONFUSED or share < _LEAST_CONFUSED:
            continue
        wrong = int((table.answers.labels[rows] == called[rows]).sum())
        evidence = (
            f"{len(rows)} of their {sizes[list(pair)].sum():,} rows look like the other class, and "
            f"the model gives {wrong} of those the other label. Merge the two, or add rows that "
            "tell them apart."
        )
        undecided = sorted(rows, key=lambda row: abs(opinion.own[row] - opinion.theirs[row]))
        sides = ([row for row in undecided if labels[row] == label][:2] for label in pair)
        examples = table.examples(row for side in sides for row in side)
        text = f"{first} and {second}"
        yield Finding("confusion", text, first, float(share), evidence, None, second, examples)

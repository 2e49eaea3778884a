"""The channels and places that each class of series leans on."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from protoserve._core.arrays import Array
from protoserve.kinds import TRAITS
from protoserve_training.auditing.findings import Audited, Finding

_PARTS = 5  # of a series' length
_LEAST_SHARE = 0.03  # of a class's support
_EACH_CLASS, _MOST_TRIED, _SHOWN = 3, 100, 3


def _changed(table: Audited, pieces: Array) -> tuple[int, int]:
    """How many rows were tried without these pieces, and how many of their answers changed."""
    network, rows = table.model.network, np.unique(pieces[:, 0])[:_MOST_TRIED]
    series = network.cut([table.rows.inputs[row] for row in rows])
    times, _, channels, _ = series.layout()
    gone = np.zeros(times.shape, bool)
    for row, start, end, channel, _ in pieces[np.isin(pieces[:, 0], rows)]:
        at = np.searchsorted(rows, row)
        gone[at] |= (channels[at] == channel) & (start <= times[at]) & (times[at] < end)
    after = network.explain(series.blanked(gone)).logits.argmax(axis=1)
    return len(rows), int((after != table.answers.labels[rows]).sum())


def _name(table: Audited, pieces: Array) -> str:
    _, _, _, channel, trait = pieces[0]
    start, end = np.median(pieces[:, 1:3], axis=0).astype(int)
    where = TRAITS[trait - 1] if trait else f"samples {start}–{end - 1}"
    return ", ".join(filter(None, [table.model.manifest.input.regions[channel], where]))


def leaned_on(table: Audited) -> Iterator[Finding]:
    """Only a person can say whether such a place fits the class."""
    pieces, supports = table.answers.pieces, table.answers.supports
    rows, starts, ends, channels, traits = pieces.T
    parts = np.where(traits, 0, (starts + ends) * _PARTS // (2 * ends.max(initial=1)))
    keys = np.column_stack([table.answers.labels[rows], channels, traits, parts])
    members: dict[int, dict[tuple[int, ...], list[int]]] = defaultdict(lambda: defaultdict(list))
    for piece, (label, *place) in enumerate(keys.tolist()):
        members[label][tuple(place)].append(piece)
    for label, places in members.items():
        total, name = supports[keys[:, 0] == label].sum(), table.classes[label]
        for own in sorted(places.values(), key=lambda own: -supports[own].sum())[:_EACH_CLASS]:
            if (share := float(supports[own].sum() / total)) < _LEAST_SHARE:
                break
            tried, changed = _changed(table, pieces[own])
            evidence = (
                f"It gives {share:.0%} of the support for {name}. With a straight line in its "
                f"place, {changed} of {tried} answers change."
            )
            strongest = dict.fromkeys(rows[own][np.argsort(-supports[own])].tolist())
            examples = table.examples(list(strongest)[:_SHOWN])
            figures = {"share": share, "tried": tried, "changed": changed}
            score, text = (share + changed / tried) / 2, _name(table, pieces[own])
            yield Finding("phrase", text, name, score, evidence, None, "", examples, figures)

"""Words into a few short spans. Neighbours that pull the same way are one piece."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.kinds import Apart
from protoserve.results.outputs import Outputs

_MOST_PIECES, _MOST_WORDS = 24, 3
_LEAST_CORE = 0.1  # of the text's strongest word, for a word to begin a piece
_ALWAYS_CORE, _NEVER_CORE = 1.0, 0.02  # in logits
_LEAST_NEIGHBOUR = 0.35  # of the piece's strongest word, for a word to join it
_DOUBT = 0.3  # a weight, beside the words' own, that resembles nothing


class Words(NamedTuple):
    """Every word of some texts, one text after another."""

    contributions: Array  # (word, class)
    weights: Array
    similarities: Array  # (word, link)
    nearest: Array
    offsets: Array  # (text + 1,): where each text's words start


def words_of(outputs: Outputs, apart: Apart) -> Words:
    """`outputs` has a row for each window."""
    assert apart.word_counts is not None
    assert outputs.similarities is not None and outputs.nearest is not None
    present = np.arange(outputs.weights.shape[1]) < apart.word_counts[:, None]
    counts = [len(bounds) for bounds in apart.word_bounds]
    scales = np.repeat(apart.scales, counts)
    return Words(
        outputs.contributions[present] * scales[:, None],
        outputs.weights[present] * scales,
        outputs.similarities[present],
        outputs.nearest[present],
        np.cumsum([0, *counts]),
    )


def span_around(
    core: int, strengths: Sequence[float], pulls: Sequence[int], taken: set[int]
) -> tuple[int, int]:
    """The half-open run of words that go with the word `core`. `pulls` are their classes."""

    def joining(word: int) -> float:
        fits = 0 <= word < len(pulls) and word not in taken and pulls[word] == pulls[core]
        return strengths[word] if fits else 0

    first, end = core, core + 1
    while end - first < _MOST_WORDS:
        before, after = joining(first - 1), joining(end)
        if max(before, after) <= _LEAST_NEIGHBOUR * strengths[core]:
            break
        if before > after:
            first -= 1
        else:
            end += 1
    return first, end


def _spans(strengths: list[float], pulls: list[int]) -> list[tuple[int, int, int]]:
    """The first word, the end and the strongest word of each piece, in the text's order."""
    least = max(min(_LEAST_CORE * max(strengths, default=0), _ALWAYS_CORE), _NEVER_CORE)
    cores = [word for word, strength in enumerate(strengths) if strength >= least]
    spans: list[tuple[int, int, int]] = []
    taken: set[int] = set()
    for core in sorted(cores, key=lambda word: -strengths[word]):
        if core not in taken and len(spans) < _MOST_PIECES:
            first, end = span_around(core, strengths, pulls, taken)
            taken.update(range(first, end))
            spans.append((first, end, core))
    return sorted(spans)


def word_pieces(outputs: Outputs, apart: Apart, bias: Array) -> Outputs:
    """From a slot for each word of each window, to one for each piece of each text."""
    words = words_of(outputs, apart)
    strengths = words.contributions.max(axis=1).tolist()
    pulls = words.contributions.argmax(axis=1).tolist()
    offsets = words.offsets.tolist()
    found = [
        (text, slot, start + first, start + end, start + core)
        for text, (start, stop) in enumerate(pairwise(offsets))
        for slot, (first, end, core) in enumerate(_spans(strengths[start:stop], pulls[start:stop]))
    ]
    texts, slots, firsts, ends, cores = np.array(found, dtype=np.int64).reshape(-1, 5).T
    shape = (len(apart.counts), slots.max(initial=0) + 2)  # the last slot is the remainder's

    def sums(values: Array, starts: Array, stops: Array) -> Array:
        running = np.zeros((len(values) + 1, *values.shape[1:]))
        np.cumsum(values, axis=0, dtype=np.float64, out=running[1:])
        return np.asarray(running[stops] - running[starts])

    def by_text(values: Array) -> Array:
        return sums(values, words.offsets[:-1], words.offsets[1:])

    def in_slots(values: Array, dtype: type = np.float32) -> Array:
        table: Array = np.zeros((*shape, *values.shape[1:]), dtype)
        table[texts, slots] = values
        return table

    totals = by_text(words.contributions)
    contributions = in_slots(sums(words.contributions, firsts, ends))
    contributions[:, -1] = totals - contributions.sum(axis=1, dtype=np.float64)
    bounds = np.concatenate([np.zeros((0, 2), np.int64), *apart.word_bounds])
    places = np.stack([bounds[firsts, 0], bounds[ends - 1, 1], np.zeros_like(firsts)], axis=1)
    if outputs.typicality is None:
        nearness = by_text(words.weights * words.similarities[:, 0].clip(0, 1))
        typicality = nearness / (by_text(words.weights) + _DOUBT)
    else:  # the graph judges each window, which counts by its words
        assert apart.word_counts is not None
        each_word = np.repeat(outputs.typicality, apart.word_counts)
        typicality = by_text(each_word) / np.diff(words.offsets).clip(min=1)
    return Outputs(
        (bias + totals).astype(np.float32),
        contributions,
        in_slots(sums(words.weights, firsts, ends)),
        in_slots(words.similarities[cores]),
        nearest=in_slots(words.nearest[cores], np.int64),
        places=in_slots(places, np.int64),
        typicality=typicality.astype(np.float32),
    )

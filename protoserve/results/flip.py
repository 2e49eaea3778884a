"""Words whose removal changes a text's answer, as a field of its row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from protoserve.bundle.manifest import Manifest
from protoserve.results.cells import Choices, Column, Lists, Objects, Optional, Plain


class Word(NamedTuple):
    name: str  # of its column, or "text"
    start: int
    end: int


class Flip(NamedTuple):
    words: list[Word]
    label: int  # the answer without them
    probability: float


def flip_column(flips: Sequence[Flip | None], manifest: Manifest) -> Column:
    filled = [flip or Flip([], 0, 0.0) for flip in flips]
    words, columns = [word for flip in filled for word in flip.words], manifest.input.shown_texts
    starts, ends, places = (
        np.array([(start, end, columns.index(name)) for name, start, end in words], np.int64)
        .reshape(-1, 3)
        .T
    )
    names = columns if len(columns) > 1 else [None]
    spans = Objects({"start": Plain(starts), "end": Plain(ends), "name": Choices(names, places)})
    offsets = np.cumsum([0, *(len(flip.words) for flip in filled)], dtype=np.int32)
    fields: dict[str, Column] = {
        "spans": Lists(offsets, spans),
        "label": Choices(manifest.labels, np.array([flip.label for flip in filled], np.int64)),
        "probability": Plain(np.array([flip.probability for flip in filled], np.float32), 6),
    }
    return Optional(np.array([flip is not None for flip in flips], bool), Objects(fields))

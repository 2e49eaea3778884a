"""A user's labelled file as a data set."""

import hashlib
import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from protoserve._arrays import Array
from protoserve.errors import InputError, InputWarning
from protoserve.inputs.cutter import Cutter
from protoserve.inputs.files import Rows, read_rows
from protoserve.inputs.series import numbers
from protoserve.inputs.spec import SeriesSpec, SymbolsSpec
from protoserve.inputs.symbols import alphabet_of
from protoserve.inputs.text import checked_text
from protoserve_training.data.examples import Dataset, Examples
from protoserve_training.data.vocabulary import text_cutter
from protoserve_training.recipe import Recipe


def _series_spec(recipe: Recipe, inputs: Sequence[Any]) -> SeriesSpec:
    series = [np.atleast_2d(numbers(value, "the series", i)) for i, value in enumerate(inputs)]
    for i, one in enumerate(series):
        if one.ndim != 2 or len(one) != len(series[0]):
            raise InputError(
                f"it has shape {one.shape}; the first row has {len(series[0])} channel(s).", i
            )
    joined = np.hstack(series)
    length = recipe.data.max_length or max(one.shape[1] for one in series)
    return SeriesSpec(
        max_length=length,
        element_length=recipe.data.element_length or math.ceil(length / 24),
        mean=joined.mean(axis=1).tolist(),
        std=[std or 1.0 for std in joined.std(axis=1).tolist()],
    )


def _fit_cutter(recipe: Recipe, inputs: Sequence[Any]) -> tuple[Cutter, Tensor | None]:
    kind = recipe.data.kind
    if kind == "series":
        return Cutter(_series_spec(recipe, inputs)), None
    texts = [
        checked_text(text, i)
        for i, value in enumerate(inputs)
        for text in (value if kind == "pair" else [value])
    ]
    if kind in ("text", "pair"):
        return text_cutter(recipe, "pair" if kind == "pair" else "text", texts)
    return Cutter(
        SymbolsSpec(max_length=recipe.data.max_length or 512, alphabet=alphabet_of(texts))
    ), None


def _digests(rows: Rows) -> Array:
    return np.array(
        [hashlib.sha256(repr(value).encode()).hexdigest()[:16] for value in rows.inputs]
    )


def _examples(rows: Rows, labels: list[str], cutter: Cutter) -> Examples:
    with rows.naming_places():
        elements = cutter(rows.inputs)
    if cut := int(elements.truncated.sum()):
        warnings.warn(
            f"{cut} of {len(elements)} inputs are truncated. Raise data.max_length to keep more.",
            InputWarning,
            stacklevel=1,
        )
    references = np.array([Path(place).name for place in rows.places])
    return Examples(elements, rows.class_numbers(labels), references, _digests(rows))


def _held_out(examples: Examples, share: float) -> Array:
    """A share of each class. Equal inputs stay on one side, and every seed gets the same split."""
    held = np.zeros(len(examples), dtype=bool)
    for label in np.unique(examples.labels):
        distinct = np.unique(examples.groups[examples.labels == label])  # digests: in no order
        count = min(max(round(share * len(distinct)), 1), len(distinct) - 1)
        held |= np.isin(examples.groups, distinct[:count])
    return held


def load_labelled(recipe: Recipe, path: Path, validation: Path | None) -> Dataset:
    def read(source: Path) -> Rows:
        return read_rows(source, recipe.data.kind, recipe.data.columns, labelled=True)

    rows = read(path)
    labels = sorted(set(rows.labels))
    if len(labels) < 2:
        raise InputError(
            f"{path}: every row has the label {labels[0]!r}, and a classifier needs two classes. "
            "Add rows, or name the right column with --label-column."
        )
    if len(labels) > max(len(rows.labels) // 2, 2):
        raise InputError(
            f"{path}: {len(rows.labels)} rows have {len(labels)} different labels. "
            "Name the column that holds the classes with --label-column."
        )
    with rows.naming_places():
        cutter, table = _fit_cutter(recipe, rows.inputs)
    train = _examples(rows, labels, cutter)
    if validation:
        held_out = _examples(read(validation), labels, cutter)
    else:
        held = _held_out(train, recipe.data.validation_share)
        if not held.any() or held.all():
            raise InputError(f"{path}: too few distinct rows to hold some out. Add rows.")
        train, held_out = train.take(np.flatnonzero(~held)), train.take(np.flatnonzero(held))
    both = (train, held_out)
    digest = hashlib.sha256(b"".join(e.groups.tobytes() + e.labels.tobytes() for e in both))
    return Dataset(train, held_out, labels, cutter, digest.hexdigest()[:16], table)

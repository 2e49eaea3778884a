"""A user's labelled file as a data set."""

import hashlib
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from protoserve._core.arrays import Array
from protoserve.bundle.manifest import Prototype
from protoserve.errors import InputError, InputWarning, UsageError
from protoserve.kinds import Cutter, spec_of
from protoserve.tables.files import Rows, read_rows
from protoserve_training.data.examples import Dataset, Examples
from protoserve_training.recipe import Phrases, Recipe

# From the training inputs to their cutter, and to any word table to start from.
Fit = Callable[[Recipe, Sequence[Any]], tuple[Cutter, Tensor | None]]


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


class Earlier(NamedTuple):
    """What a model that training goes on from brings to the data."""

    cutter: Cutter
    labels: list[str]
    prototypes: list[Prototype]
    digest: str


def _read(recipe: Recipe, source: Path) -> Rows:
    cells = spec_of(recipe.data.kind).cells
    if cells is None:
        raise UsageError(f"the recipe {recipe.name} cannot go on from a model. Leave --from out.")
    return read_rows(source, cells, recipe.data.columns, labelled=True)


def _split(
    recipe: Recipe, rows: Rows, validation: Path | None, labels: list[str], cutter: Cutter
) -> Dataset:
    train = _examples(rows, labels, cutter)
    if validation is not None:
        held_out = _examples(_read(recipe, validation), labels, cutter)
    else:
        held = _held_out(train, recipe.data.validation_share)
        if not held.any() or held.all():
            raise InputError(f"{rows.source}: too few distinct rows to hold some out. Add rows.")
        train, held_out = train.take(np.flatnonzero(~held)), train.take(np.flatnonzero(held))
    both = (train, held_out)
    digest = hashlib.sha256(b"".join(e.groups.tobytes() + e.labels.tobytes() for e in both))
    return Dataset(train, held_out, labels, cutter, digest.hexdigest()[:16])


def load_labelled(fit: Fit, recipe: Recipe, source: Path, validation: Path | None) -> Dataset:
    rows = _read(recipe, source)
    labels = sorted(set(rows.labels))
    if len(labels) < 2:
        raise InputError(
            f"{rows.source}: every row has the label {labels[0]!r}, and a classifier needs two "
            "classes. Add rows, or name the right column with --label-column."
        )
    if len(labels) > max(len(rows.labels) // 2, 2):
        raise InputError(
            f"{rows.source}: {len(rows.labels)} rows have {len(labels)} different labels. "
            "Name the column that holds the classes with --label-column."
        )
    with rows.naming_places():
        cutter, table = fit(recipe, rows.inputs)
    return _split(recipe, rows, validation, labels, cutter)._replace(word_table=table)


def load_continued(
    recipe: Recipe, source: Path, validation: Path | None, earlier: Earlier
) -> Dataset:
    """The new rows, and the earlier prototypes, so that what was learned is not forgotten.

    A phrase model also takes new classes.
    """
    new, labels = _read(recipe, source), earlier.labels
    if isinstance(recipe.model, Phrases) and not recipe.twin:
        labels = labels + sorted(set(new.labels) - set(labels))
    known = set(map(repr, new.inputs))
    kept = [p for p in earlier.prototypes if p.input is not None and repr(p.input) not in known]
    rows = Rows(
        new.source,
        new.inputs + [one.input for one in kept],
        new.labels + [one.label for one in kept],
        [],
        new.places + [one.references[0] for one in kept],
    )
    dataset = _split(recipe, rows, validation, labels, earlier.cutter)
    return dataset._replace(fingerprint=f"{dataset.fingerprint} from {earlier.digest}")

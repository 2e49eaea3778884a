"""A user's labelled file as a data set."""

import hashlib
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold
from torch import Tensor

from protoserve._core.arrays import Array
from protoserve.bundle.manifest import Prototype
from protoserve.errors import InputError, InputWarning, UsageError
from protoserve.kinds import Cutter, spec_of
from protoserve.tables.files import Data, Rows, Trained, read_rows
from protoserve_training.data.examples import Dataset, Examples
from protoserve_training.data.masking import Masker, masks_contact_details
from protoserve_training.data.windows import labelled_windows
from protoserve_training.recipe import Phrases, Recipe

# From the training inputs to their cutter, and to any word table to start from.
Fit = Callable[[Recipe, Sequence[Any]], tuple[Cutter, Tensor | None]]


def _digests(rows: Rows) -> Array:
    plain = (value.tolist() if isinstance(value, np.ndarray) else value for value in rows.inputs)
    return np.array([hashlib.sha256(repr(value).encode()).hexdigest()[:16] for value in plain])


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


def _held_out_groups(rows: Rows, share: float) -> Array:
    """Whole groups, with the classes as even as they allow. A row with none is its own."""
    groups = [f"+{group}" if group else str(i) for i, group in enumerate(rows.groups)]
    if len(set(groups)) < 2:
        raise InputError(f"{rows.source}: all rows are of one group. Add others, or --validation.")
    labels, held = np.array(rows.labels), np.zeros(len(groups), dtype=bool)
    count = min(max(round(1 / share), 2), len(set(groups)), max(Counter(rows.labels).values()))
    with warnings.catch_warnings(action="ignore"):  # of classes with fewer rows than folds
        folds = list(StratifiedGroupKFold(max(count, 2)).split(labels, labels, groups))
    # No class may be lost to training; after that, validation should have as many as it can.
    trained, fold = max(folds, key=lambda fold: [len(set(labels[side])) for side in fold])
    if lost := set(labels) - set(labels[trained]):
        raise InputError(
            f"{rows.source}: holding out any groups leaves none with the label {min(lost)!r}. "
            "Add groups that have it, or pass --validation."
        )
    held[fold] = True
    return held


class Earlier(NamedTuple):
    """What a model that training goes on from brings to the data."""

    cutter: Cutter
    labels: list[str]
    prototypes: list[Prototype]
    digest: str


def _read(recipe: Recipe, source: Data, classes: Sequence[str] = ()) -> Rows:
    if recipe.data.windows and isinstance(source, Path):
        return labelled_windows(source, recipe.data.windows, recipe.data.fs, recipe.data.columns)
    cells = spec_of(recipe.data.kind).cells
    if cells is None:
        raise UsageError(f"the recipe {recipe.name} cannot go on from a model. Leave --from out.")
    return read_rows(source, cells, recipe.data.columns, labelled=True, trained=Trained(classes))


def _masked(recipe: Recipe, rows: Rows) -> tuple[Rows, dict[str, int]]:
    if not masks_contact_details(recipe.data.model_dump(), spec_of(recipe.data.kind)):
        return rows, {}
    masker = Masker()
    inputs = masker.mask(rows.inputs)
    return replace(rows, inputs=inputs), dict(masker.counts)


def _split(
    recipe: Recipe, rows: Rows, validation: Data, labels: list[str], cutter: Cutter
) -> Dataset:
    train = _examples(rows, labels, cutter)
    if validation is not None:
        held_out = _examples(_read(recipe, validation, labels), labels, cutter)
    else:
        share = recipe.data.validation_share
        held = _held_out_groups(rows, share) if rows.groups else _held_out(train, share)
        if not held.any() or held.all():
            raise InputError(f"{rows.source}: too few distinct rows to hold some out. Add rows.")
        train, held_out = train.take(np.flatnonzero(~held)), train.take(np.flatnonzero(held))
    both = (train, held_out)
    digest = hashlib.sha256(b"".join(e.groups.tobytes() + e.labels.tobytes() for e in both))
    return Dataset(train, held_out, labels, cutter, digest.hexdigest()[:16])


def load_labelled(fit: Fit, recipe: Recipe, source: Data, validation: Data) -> Dataset:
    rows, masked = _masked(recipe, _read(recipe, source))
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
    return _split(recipe, rows, validation, labels, cutter)._replace(
        word_table=table, masked=masked
    )


def load_continued(recipe: Recipe, source: Data, validation: Data, earlier: Earlier) -> Dataset:
    """The new rows, and the earlier prototypes, so that what was learned is not forgotten.

    A phrase model also takes new classes.
    """
    new, labels = _read(recipe, source, earlier.labels), earlier.labels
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
        new.groups and new.groups + [None] * len(kept),
    )
    rows, masked = _masked(recipe, rows)
    dataset = _split(recipe, rows, validation, labels, earlier.cutter)
    return dataset._replace(
        fingerprint=f"{dataset.fingerprint} from {earlier.digest}", masked=masked
    )

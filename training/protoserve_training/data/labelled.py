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
from protoserve.kinds import Cutter, Joined, spec_of
from protoserve.kinds.text import TextSpec, checked_text
from protoserve.tables.files import Columns, Data, Rows, Trained, read_rows
from protoserve_training.data.disclosure import Disclosure, disclosure_of, texts_in
from protoserve_training.data.examples import Dataset, Examples
from protoserve_training.data.masking import Masker, masks_contact_details
from protoserve_training.data.teacher import Teacher, excerpts
from protoserve_training.data.windows import labelled_windows, window_settings
from protoserve_training.recipe import Recipe

_MOST_SAMPLED, _MOST_HIDDEN = 500, 0.3  # texts, and the share of them that draws no warning

# From the training inputs to their cutter, and to any word table to start from.
Fit = Callable[[Recipe, Sequence[Any]], tuple[Cutter, Tensor | None]]


def _digests(rows: Rows) -> Array:
    plain = (value.tolist() if isinstance(value, np.ndarray) else value for value in rows.inputs)
    return np.array([hashlib.sha256(repr(value).encode()).hexdigest()[:16] for value in plain])


def _examples(rows: Rows, labels: list[str], cutter: Cutter, teacher: Teacher | None) -> Examples:
    with rows.naming_places():
        elements = cutter(rows.inputs)
    if cut := int(elements.truncated.sum()):
        warnings.warn(
            f"{cut} of {len(elements)} inputs are truncated. Raise data.max_length to keep more.",
            InputWarning,
            stacklevel=1,
        )
    for caution in cutter.spec.cautions(elements):
        warnings.warn(caution, InputWarning, stacklevel=1)
    references = np.array([Path(place).name for place in rows.places])
    if teacher:
        chances = teacher.probabilities(_joined(rows.inputs))
        return Examples(elements, chances.argmax(axis=1), references, _digests(rows), chances)
    if rows.tags is None:
        return Examples(elements, rows.class_numbers(labels), references, _digests(rows))
    flags = rows.tag_flags(labels)
    rarest = (flags / flags.sum(axis=0).clip(min=1)).argmax(axis=1)
    return Examples(elements, rarest, references, _digests(rows), flags)


def _with_excerpts(
    train: Examples, labels: list[str], cutter: Cutter, teacher: Teacher
) -> Examples:
    parts = excerpts([train.elements.source(row) for row in range(len(train))])
    if not parts:
        return train
    made_up = Rows("", parts, [], [], [""] * len(parts))
    return Examples.join([train, _examples(made_up, labels, cutter, teacher)])


def _held_out(examples: Examples, share: float) -> Array:
    """A share of each class. Equal inputs stay on one side, and every seed gets the same split."""
    held = np.zeros(len(examples), dtype=bool)
    for label in np.unique(examples.labels):
        distinct = np.unique(examples.groups[examples.labels == label])  # digests: in no order
        count = min(max(round(share * len(distinct)), 1), len(distinct) - 1)
        held |= np.isin(examples.groups, distinct[:count])
    return held


def _groups(rows: Rows) -> list[str]:
    """A row with no group is its own."""
    return [f"+{group}" if group else str(i) for i, group in enumerate(rows.groups)]


def _held_out_groups(rows: Rows, labels: Array, share: float) -> Array:
    """Whole groups, with the classes as even as they allow."""
    groups = _groups(rows)
    if len(set(groups)) < 2:
        raise InputError(f"{rows.source}: all rows are of one group. Add others, or --validation.")
    held = np.zeros(len(groups), dtype=bool)
    count = min(max(round(1 / share), 2), len(set(groups)), max(Counter(labels.tolist()).values()))
    with warnings.catch_warnings(action="ignore"):  # of classes with fewer rows than folds
        folds = list(StratifiedGroupKFold(max(count, 2)).split(labels, labels, groups))
    # No class may be lost to training; after that, validation should have as many as it can.
    trained, fold = max(folds, key=lambda fold: [len(set(labels[side])) for side in fold])
    if lost := set(labels) - set(labels[trained]):
        raise InputError(
            f"{rows.source}: holding out any groups leaves none with the label {str(min(lost))!r}. "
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
    tagged: bool
    public: list[Any]  # the prototypes' inputs, if those show only what they may
    columns: list[str]
    takes_new_classes: bool
    rehearsed: Callable[[list[Prototype]], list[Prototype]]


def _read(
    recipe: Recipe,
    source: Data,
    classes: Sequence[str] = (),
    tagged: bool = False,
    cutter: Cutter | None = None,
) -> Rows:
    """Once there is a `cutter`, a text has the columns that it was made for."""
    windows = getattr(cutter.spec, "windows", None) if cutter else window_settings(recipe.data)
    if windows and isinstance(source, Path):
        return labelled_windows(source, windows, recipe.data.fs, recipe.data.columns)
    cells = spec_of(recipe.data.kind).cells
    if cells is None:
        raise UsageError(f"the recipe {recipe.name} cannot go on from a model. Leave --from out.")
    is_one_text = cells.texts == 1 and not cells.fasta
    names = list(getattr(cutter.spec, "columns", [])) if cutter else []
    cells = cells._replace(joins=is_one_text and (cutter is None or bool(names)))
    trained = Trained(classes, columns=Columns(text=names), tagged=tagged)
    if not recipe.data.teacher:
        return read_rows(source, cells, recipe.data.columns, labelled=True, trained=trained)
    if isinstance(source, list):
        source = (source, [None] * len(source))
    rows = read_rows(source, cells, recipe.data.columns, labelled=False, trained=trained)
    with rows.naming_places():
        for row, text in enumerate(_joined(rows.inputs)):
            checked_text(text, row)
    return rows


def _joined(inputs: Sequence[Any]) -> list[Any]:
    """Each text of several columns as one. A series' named channels stay as they are."""

    def has_columns(value: Any) -> bool:
        return isinstance(value, dict) and all(isinstance(one, str) for one in value.values())

    return [Joined.of(value) if has_columns(value) else value for value in inputs]


def _masked(recipe: Recipe, rows: Rows) -> tuple[Rows, dict[str, int]]:
    if not masks_contact_details(recipe.data.model_dump(), spec_of(recipe.data.kind)):
        return rows, {}
    masker = Masker()
    inputs = masker.mask(rows.inputs)
    return replace(rows, inputs=inputs), dict(masker.counts)


def _split(
    recipe: Recipe,
    rows: Rows,
    validation: Data,
    labels: list[str],
    cutter: Cutter,
    teacher: Teacher | None,
) -> Dataset:
    train, tagged = _examples(rows, labels, cutter, teacher), rows.tags is not None
    if rows.groups:
        train = replace(train, authors=np.array(_groups(rows)))
    if validation is not None:
        held_out = _examples(
            _read(recipe, validation, labels, tagged, cutter), labels, cutter, teacher
        )
    else:
        share, names = recipe.data.validation_share, np.array(labels)[train.labels]
        held = _held_out_groups(rows, names, share) if rows.groups else _held_out(train, share)
        if not held.any() or held.all():
            raise InputError(f"{rows.source}: too few distinct rows to hold some out. Add rows.")
        train, held_out = train.take(np.flatnonzero(~held)), train.take(np.flatnonzero(held))
    digest = hashlib.sha256()
    for examples in (train, held_out):
        digest.update(examples.groups.tobytes() + examples.labels.tobytes())
        if tagged and examples.targets is not None:
            digest.update(examples.targets.tobytes())
    if teacher:
        train, tagged = _with_excerpts(train, labels, cutter, teacher), teacher.tagged
    dataset = Dataset(train, held_out, labels, cutter, digest.hexdigest()[:16], tagged=tagged)
    split_off = validation is None
    return dataset._replace(split_off=split_off, split_at_random=split_off and not rows.groups)


def _labels_in(rows: Rows) -> set[str]:
    return set(rows.labels).union(*rows.tags or [])


def _checked_labels(rows: Rows) -> list[str]:
    labels = sorted(_labels_in(rows))
    if len(labels) < 2:
        found = f"every row has the label {labels[0]!r}" if labels else "no row has a tag"
        raise InputError(
            f"{rows.source}: {found}, and a classifier needs two "
            "classes. Add rows, or name the right column with --label-column."
        )
    if len(labels) > max(len(rows.inputs) // 2, 2):
        raise InputError(
            f"{rows.source}: {len(rows.inputs)} rows have {len(labels)} different labels. "
            "Name the column that holds the classes with --label-column."
        )
    return labels


def _teacher_of(recipe: Recipe) -> Teacher | None:
    teacher = Teacher(recipe.data.teacher) if recipe.data.teacher else None
    if teacher and teacher.tagged and not recipe.model.takes_tags:
        raise UsageError(f"{recipe.data.teacher} gives tags. Use the recipe `text`.")
    return teacher


def _check_language(disclosure: Disclosure, texts: Sequence[str]) -> None:
    hidden = sum(end - start for text in texts for start, end in disclosure.hidden(text))
    if (share := hidden / sum(map(len, texts))) > _MOST_HIDDEN:
        warnings.warn(
            f"{share:.0%} of the text is rare words that are in no dictionary, which the bundle "
            "will not show. If it is not in English, set data.language, such as de.",
            InputWarning,
            stacklevel=1,
        )


def _columns_in(rows: Rows) -> list[str]:
    return list(rows.inputs[0]) if isinstance(rows.inputs[0], dict) else []


def load_labelled(fit: Fit, recipe: Recipe, source: Data, validation: Data) -> Dataset:
    rows, masked = _masked(recipe, _read(recipe, source))
    teacher = _teacher_of(recipe)
    labels = teacher.labels if teacher else _checked_labels(rows)
    if names := list(rows.channels or rows.columns):
        columns = recipe.data.columns.model_copy(update={"text": names})
        recipe = recipe.model_copy(
            update={"data": recipe.data.model_copy(update={"columns": columns})}
        )
    with rows.naming_places():
        cutter, table = fit(recipe, _joined(rows.inputs))
    if isinstance(cutter.spec, TextSpec) and (joined_names := _columns_in(rows)):
        cutter = Cutter(cutter.spec.model_copy(update={"columns": joined_names}), cutter.tokenizer)
    dataset = _split(recipe, rows, validation, labels, cutter, teacher)
    disclosure = disclosure_of(recipe, _joined(rows.inputs))
    if disclosure:
        _check_language(disclosure, texts_in(_joined(rows.inputs[:_MOST_SAMPLED])))
    return dataset._replace(word_table=table, masked=masked, disclosure=disclosure, columns=names)


def load_continued(recipe: Recipe, source: Data, validation: Data, earlier: Earlier) -> Dataset:
    """The new rows, and the earlier prototypes, so that what was learned is not forgotten."""
    new, labels = (
        _read(recipe, source, earlier.labels, earlier.tagged, earlier.cutter),
        earlier.labels,
    )
    teacher = _teacher_of(recipe)
    if (teacher and teacher.labels != labels) or (new.tags is not None and not earlier.tagged):
        raise UsageError("the model has other labels than these. Leave --from out.")
    if earlier.takes_new_classes:
        labels = labels + sorted(_labels_in(new) - set(labels))
    known = set(map(repr, new.inputs))
    others = [p for p in earlier.prototypes if p.input is not None and repr(p.input) not in known]
    kept = earlier.rehearsed(others)
    rows = Rows(
        new.source,
        new.inputs + [one.input for one in kept],
        new.labels + [one.label for one in kept],
        [],
        new.places + [one.references[0] for one in kept],
        new.groups and new.groups + [None] * len(kept),
        new.tags and new.tags + [[one.label] for one in kept],
    )
    rows, masked = _masked(recipe, rows)
    dataset = _split(recipe, rows, validation, labels, earlier.cutter, teacher)
    own = _joined(rows.inputs[: len(new.inputs)])
    return dataset._replace(
        fingerprint=f"{dataset.fingerprint} from {earlier.digest}",
        masked=masked,
        disclosure=disclosure_of(recipe, own, earlier.public),
        columns=earlier.columns,
    )

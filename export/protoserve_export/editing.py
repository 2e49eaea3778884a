"""A new bundle from an old one, with prototypes removed, erased or added. It needs no training."""

import re
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from protoserve._core.atomic import whole
from protoserve.errors import InputError, InputWarning, UsageError
from protoserve.model import Model, load
from protoserve.tables.files import Columns, Rows
from protoserve_export import recall as recalling
from protoserve_export.adding import TextTable, pieces_of, plain_words
from protoserve_export.table import Table
from protoserve_export.writing import EDITS, check_target, protect_edits
from protoserve_training.data.disclosure import ELLIPSIS
from protoserve_training.data.masking import Masker, masks_contact_details

if TYPE_CHECKING:
    from protoserve_export.stretch_table import StretchTable

_FEWEST_OF_A_NEW_CLASS = 3  # rows


def _is_shown_as(held: str, words: str) -> bool:
    """Whether a prototype's text is `words`, less some where it has an ellipsis."""
    parts = held.split(ELLIPSIS)
    pieces = [plain_words(part).strip() if re.search(r"\w", part) else "" for part in parts]
    if len(pieces) == 1 or not any(pieces):
        return plain_words(held) == words
    if not (words.startswith(f" {pieces[0]}") and words.endswith(f"{pieces[-1]} ")):
        return False
    place = 0
    for piece in filter(None, pieces):
        if (place := words.find(f" {piece} ", place)) < 0:
            return False
        place += len(piece) + 1
    return True


def _holding(model: Model, text: str) -> set[str]:
    """The prototypes that contain the text, or are a phrase of it."""
    spec = model.manifest.input
    if not spec.text_names or not text.strip():
        raise UsageError("--erase takes a text that a model of texts was trained on.")
    wanted, whole_phrases = plain_words(text), set[str]()
    if spec.likens and not any(one.spans for one in model.prototypes.values()):
        phrases = pieces_of(model.network.cut([text]))[0]
        whole_phrases = {plain_words(phrases.source(i)) for i in range(len(phrases))}

    def holds(held: str) -> bool:
        contains = wanted in plain_words(held) or text.strip() in held
        return contains or any(_is_shown_as(held, whole) for whole in (wanted, *whole_phrases))

    return {
        one.id
        for one in model.prototypes.values()
        if any(map(holds, spec.texts(one.input).values()))
    }


def _open_table(model: Model) -> "TextTable | StretchTable":
    """Only the tables that are imported here need torch."""
    if "places" in model.network.session.outputs:
        from protoserve_export.stretch_table import StretchTable

        return StretchTable(model)
    if model.manifest.provenance.get("sizes", {}).get("linear"):
        from protoserve_export.linear_table import LinearTable

        return LinearTable(model)
    return TextTable(model)


def _new_classes(model: Model, rows: Rows) -> list[str]:
    """A label of a row or two is more likely mistyped. Only word models take new classes."""
    counts = Counter(rows.labels or (tag for tags in rows.tags or [] for tag in tags))
    new = sorted(counts.keys() - set(model.labels)) if model.manifest.family == "words" else []
    for label in new:
        if counts[label] < _FEWEST_OF_A_NEW_CLASS:
            raise InputError(
                f"{rows.source}: the label {label!r} is not one of the training labels "
                f"({', '.join(model.labels[:20])}). Correct it or, for a new class, give at least "
                f"{_FEWEST_OF_A_NEW_CLASS} rows."
            )
    return new


def _answers(model: Model, rows: Rows) -> list[str]:
    with rows.naming_places():
        results = model.explain(rows.inputs)
    return results.labels.tolist() if results.tags is None else list(map(";".join, results.tags))


def _check_what_is_left(table: "Table | StretchTable", model: Model) -> None:
    if isinstance(table, Table) and not table.shared:
        return
    nearest = model.explain([model.manifest.example]).outputs.nearest
    if len(table.prototypes) < (fewest := 2 if nearest is None else nearest.shape[2]):
        raise UsageError(f"the model needs at least {fewest} prototypes. Remove fewer.")
    before, after = (
        {one.label for one in listed} for listed in (model.prototypes.values(), table.prototypes)
    )
    if lost := before - after:
        message = f"no prototype of {', '.join(sorted(lost))} is left. Add some with --add."
        warnings.warn(message, InputWarning, stacklevel=1)


def _noted(
    model: Model,
    removed: int,
    added: int,
    new_classes: list[str],
    ignore: Sequence[str],
    recall: Mapping[str, float],
) -> str:
    """The card, with a note that quotes nothing."""
    note = (
        f"Edited from version {model.version}: {removed} prototype(s) removed and {added} added. "
        + f"New classes: {len(new_classes)}. " * bool(new_classes)
        + f"It ignores {len(ignore)} more phrase(s), which the manifest lists. " * bool(ignore)
        + "".join(
            f"The threshold of {name} gives a recall of {one:g}. " for name, one in recall.items()
        )
        + "The figures above were measured before that.\n\n"
    )
    before, heading, limits = model.bundle.card.rpartition("## Limits")
    return before + EDITS * (f"\n{EDITS}" not in before) + note + heading + limits


def _changes(old: Model, new: Model, rows: Rows) -> list[dict[str, Any]]:
    before, after = (np.array(_answers(model, rows)) for model in (old, new))
    return [
        {
            "id": rows.ids[i],
            "input": rows.inputs[i],
            "before": str(before[i]),
            "after": str(after[i]),
        }
        for i in np.flatnonzero(before != after)
    ]


def edit(
    bundle: str | Path,
    out: str | Path,
    *,
    remove: Sequence[str] = (),
    add: str | Path | None = None,
    erase: Sequence[str] = (),
    ignore: Sequence[str] = (),
    data: str | Path | None = None,
    recall: Mapping[str, float] | None = None,
    text_columns: Sequence[str] = (),
    label_column: str | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write an edited copy of a bundle at `out`, and say what was done.

    `remove` has prototypes' ids, `erase` training texts, and `add` is a labelled file. The model
    becomes blind to the phrases in `ignore`. With `data`, `changed` lists its rows whose label is
    now another. `recall` sets classes' thresholds, so that each finds that share of its rows in
    `data`. An edited bundle at `out` is replaced only with `overwrite`.
    """
    if any(isinstance(one, str) for one in (remove, erase, ignore)):
        raise UsageError("remove, erase and ignore take lists. For one, write [value].")
    if not (remove or erase or ignore or recall or add is not None):
        raise UsageError(
            "there is nothing to do. Pass --remove, --erase, --add, --ignore or --recall."
        )
    if recall and data is None:
        raise UsageError("--recall is set on labelled rows. Pass them with --data.")
    model, target = load(bundle, device="cpu"), Path(out)
    if target.resolve().is_relative_to(model.bundle.path.resolve()):
        raise UsageError(f"{out} would change the bundle that is edited. Choose another --out.")
    check_target(target)
    table = _open_table(model)
    columns = Columns(text=list(text_columns), label=label_column, encoding=encoding)
    if unknown := [name for name in remove if name not in model.prototypes]:
        raise UsageError(
            f"there is no prototype {unknown[0]!r}. Find ids with `protoserve inspect`."
        )
    examples = None if add is None else model.manifest.read(Path(add), columns, labelled=True)
    tried = (
        None if data is None else model.manifest.read(Path(data), columns, labelled=bool(recall))
    )
    truth = recalling.truth_of(model, tried, recall) if tried and recall else None
    found = [_holding(model, text) | _holding(model, Masker().mask(text)) for text in erase]
    masker = Masker()
    recipe = model.manifest.provenance.get("recipe", {})
    if examples and masks_contact_details(recipe.get("data", {}), model.manifest.input):
        examples = replace(examples, inputs=masker.mask(examples.inputs))
    if missing := sum(not ids for ids in found):
        warnings.warn(f"no prototype holds {missing} of the texts.", InputWarning, stacklevel=2)
    if ignore:
        if not isinstance(table, TextTable) or model.manifest.input.kind not in ("words", "text"):
            raise UsageError("--ignore is for models of single texts, such as the recipe `text`'s.")
        table.ignore(ignore)
    if new_classes := _new_classes(model, examples) if examples else []:
        assert isinstance(table, Table)
        table.add_classes(new_classes)
    added = table.add_rows(examples) if examples else []
    table.remove(set(remove).union(*found))
    _check_what_is_left(table, model)
    table.settle()
    removed = sorted(model.prototypes.keys() - {one.id for one in table.prototypes})
    with whole(target) as draft:
        card = _noted(model, len(removed), len(added), new_classes, ignore, recall or {})
        thresholds = model.manifest.thresholds
        thresholds = thresholds and thresholds | dict.fromkeys(new_classes, 0.5)
        table.write(draft, card, thresholds)
        new = load(draft, device="cpu")
        if tried and recall and truth is not None:
            logits = new.explain(tried.inputs).logits
            if thresholds:
                thresholds = recalling.tag_thresholds(new, logits, truth, recall)
            else:
                table.shift_bias(recalling.bias_offsets(new, logits, truth, recall))
            table.write(draft, card, thresholds)
            new = load(draft, device="cpu")
        if not overwrite:
            protect_edits(target, new.version)
        report: dict[str, Any] = {"version": new.version, "removed": removed, "added": added}
        report |= {"new_classes": new_classes, "masked": dict(masker.counts)}
        if examples:
            wanted = examples.labels or list(map(";".join, examples.tags or []))
            wrong = np.flatnonzero(np.array(_answers(new, examples)) != wanted)
            report["not_learned"] = [examples.places[row] for row in wrong]
        if tried and recall and truth is not None:
            report["recall"] = recalling.achieved(new, tried, truth, recall)
        if tried:
            report |= {"rows": len(tried.inputs), "changed": _changes(model, new, tried)}
    return report

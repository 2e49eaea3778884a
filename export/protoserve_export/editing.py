"""A new bundle from an old one, with prototypes removed, erased or added. It needs no training."""

import re
import unicodedata
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from protoserve._core.arrays import Array
from protoserve._core.atomic import whole
from protoserve._core.device import Session
from protoserve.bundle.manifest import Prototype
from protoserve.bundle.opening import checksum
from protoserve.errors import InputWarning, UsageError
from protoserve.kinds import Elements, batches_by_length
from protoserve.model import Model, load
from protoserve.tables.files import Columns, Rows
from protoserve_export.table import Table
from protoserve_export.writing import EDITS, check_target, protect_edits
from protoserve_training.data.masking import Masker, masks_contact_details

_LEAD = 2.0  # in logits: by how much an added example's label should win
_ROUNDS = 4  # of strengthening


def _plain(text: str) -> str:
    """Its words alone, between spaces."""
    words = re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold())
    return f" {' '.join(words) or text.strip()} "


def _pieces(elements: Elements) -> tuple[Elements, Array]:
    """What would be prototypes of these inputs, and the input that each comes from."""
    if apart := elements.apart():
        return apart.each, np.repeat(np.arange(len(elements)), apart.counts)
    return elements, np.arange(len(elements))


def _holding(model: Model, text: str) -> set[str]:
    """The prototypes that contain the text, or are a phrase of it."""
    spec = model.manifest.input
    if not spec.text_names or not text.strip():
        raise UsageError("--erase takes a text that a model of texts was trained on.")
    phrases = _pieces(model.network.cut([text]))[0] if spec.likens else None
    whole_phrases = {_plain(phrases.source(i)) for i in range(len(phrases))} if phrases else set()
    wanted = _plain(text)
    return {
        one.id
        for one in model.prototypes.values()
        for held in spec.texts(one.input).values()
        if wanted in _plain(held) or text.strip() in held or _plain(held) in whole_phrases
    }


def _run(graph: bytes, elements: Elements, *names: str) -> list[Array]:
    session, batches = Session(graph), batches_by_length(elements.lengths, 1024)
    found = [session.run(names, elements.take(rows).feed()) for rows in batches]
    back = np.argsort(np.concatenate(batches))
    return [np.concatenate(column)[back] for column in zip(*found, strict=True)]


def _strengthen(table: Table, elements: Elements, classes: Array, first: int) -> None:
    """Give each example's phrases the least strength with which it gets its label clearly.

    A text's phrases start no stronger than is usual, since most of a long one is beside the point.
    """
    apart, strengths = elements.apart(), table.columns["strengths"]
    assert apart is not None
    pieces, owners = _pieces(elements)
    rows, usual = np.arange(len(classes)), float(np.median(strengths[:first]))
    strengths[first:] = usual * apart.scales[owners] ** 2
    for _ in range(_ROUNDS):
        votes, bias = _run(table.graph(), pieces, "contributions", "logits")
        logits = np.zeros((len(classes), votes.shape[2])) + (bias - votes[:, 0])[0]
        np.add.at(logits, owners, votes[:, 0] * apart.scales[owners, None])
        own = logits[rows, classes].copy()
        logits[rows, classes] = -np.inf
        short = (_LEAD + np.logaddexp.reduce(logits, axis=1) - own).clip(min=0)
        if not short.any():
            break
        # Twice as much, since a prototype shares its own phrase's links with others.
        strengths[first:] += (2 * short / (apart.counts * apart.scales))[owners]


def _add(table: Table, model: Model, rows: Rows) -> list[str]:
    if not table.shared:
        raise UsageError(
            "SESM's prototypes show what a part resembles, and have no say in the answer. Teach it "
            "with `train --from`."
        )
    classes = rows.class_numbers(model.labels)
    with rows.naming_places():
        elements = model.network.cut(rows.inputs)
    pieces, owners = _pieces(elements)
    added = [
        Prototype(
            id=f"a{checksum(f'{model.version} {i}'.encode())[:8]}",
            head=None,
            label=rows.labels[owner],
            input=pieces.source(i),
            references=[Path(rows.places[owner]).name],
        )
        for i, owner in enumerate(owners)
    ]
    vectors = _run(table.graph(), pieces, "vectors")[0][:, 0]
    # A person's label replaces that of the very same words.
    same = {_plain(one.input) for one in added}
    table.remove({one.id for one in table.prototypes if _plain(one.input) in same})
    first = len(table.prototypes)
    table.add(added, vectors)
    if "strengths" in table.columns:
        _strengthen(table, elements, classes, first)
    return [one.id for one in added]


def _check_what_is_left(table: Table, model: Model) -> None:
    if not table.shared:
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


def _noted(model: Model, removed: int, added: int) -> str:
    """The card, with a note that quotes nothing."""
    note = (
        f"Edited from version {model.version}: {removed} prototype(s) removed and {added} added. "
        "The figures above were measured before that.\n\n"
    )
    before, heading, limits = model.bundle.card.rpartition("## Limits")
    return before + EDITS * (f"\n{EDITS}" not in before) + note + heading + limits


def _changes(old: Model, new: Model, rows: Rows) -> list[dict[str, Any]]:
    with rows.naming_places():
        before, after = (model.explain(rows.inputs).labels for model in (old, new))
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
    data: str | Path | None = None,
    text_columns: Sequence[str] = (),
    label_column: str | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write an edited copy of a bundle at `out`, and say what was done.

    `remove` has prototypes' ids, `erase` training texts, and `add` is a labelled file. With `data`,
    `changed` lists its rows whose label is now another. An edited bundle at `out` is replaced only
    with `overwrite`.
    """
    if isinstance(remove, str) or isinstance(erase, str):
        raise UsageError("remove and erase take lists. For one, write [value].")
    if not (remove or erase or add is not None):
        raise UsageError("there is nothing to do. Pass --remove, --erase or --add.")
    model, target = load(bundle, device="cpu"), Path(out)
    if target.resolve().is_relative_to(model.bundle.path.resolve()):
        raise UsageError(f"{out} would change the bundle that is edited. Choose another --out.")
    check_target(target)
    table, columns = (
        Table(model.bundle),
        Columns(text=list(text_columns), label=label_column, encoding=encoding),
    )
    if unknown := [name for name in remove if name not in model.prototypes]:
        raise UsageError(
            f"there is no prototype {unknown[0]!r}. Find ids with `protoserve inspect`."
        )
    examples = None if add is None else model.manifest.read(Path(add), columns, labelled=True)
    tried = None if data is None else model.manifest.read(Path(data), columns, labelled=False)
    found = [_holding(model, text) | _holding(model, Masker().mask(text)) for text in erase]
    masker = Masker()
    recipe = model.manifest.provenance.get("recipe", {})
    if examples and masks_contact_details(recipe.get("data", {}), model.manifest.input):
        examples = replace(examples, inputs=masker.mask(examples.inputs))
    if missing := sum(not ids for ids in found):
        warnings.warn(f"no prototype holds {missing} of the texts.", InputWarning, stacklevel=2)
    added = _add(table, model, examples) if examples else []
    table.remove(set(remove).union(*found))
    _check_what_is_left(table, model)
    removed = sorted(model.prototypes.keys() - {one.id for one in table.prototypes})
    with whole(target) as draft:
        table.write(draft, _noted(model, len(removed), len(added)))
        new = load(draft, device="cpu")
        if not overwrite:
            protect_edits(target, new.version)
        report: dict[str, Any] = {"version": new.version, "removed": removed, "added": added}
        report["masked"] = dict(masker.counts)
        if examples:
            wrong = np.flatnonzero(new.explain(examples.inputs).labels != examples.labels)
            report["not_learned"] = [examples.places[row] for row in wrong]
        if tried:
            report |= {"rows": len(tried.inputs), "changed": _changes(model, new, tried)}
    return report

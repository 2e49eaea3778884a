"""`protoserve score` on texts, pairs, symbol strings and series."""

import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from protoserve.batch.guard import protect_inputs
from protoserve.batch.receipts import Receipt
from protoserve.cli.terminal import marked, percent, print_table, say
from protoserve.errors import InputError, UsageError
from protoserve.kinds import Spec
from protoserve.model import Model
from protoserve.results import Results
from protoserve.tables.files import SUFFIXES, Columns, Rows, files_in
from protoserve.tables.textfile import stem_of
from protoserve.writers import write, write_jsonl

_BLOCK = 2048
_LISTED = 200  # rows shown in a terminal


def _read(path: Path, model: Model, columns: Columns) -> Rows:
    if str(path) != "-":
        return model.manifest.read(path, columns, labelled=False)
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder) / "standard input").write_bytes(sys.stdin.buffer.read())
        return model.manifest.read(copy, columns, labelled=False)


def _explained(files: list[Rows], model: Model, top: int | None) -> Iterator[Results]:
    numbered = all(isinstance(name, int) for rows in files for name in rows.ids)
    for rows in files:
        ids = np.array(
            rows.ids if numbered else list(map(str, rows.ids)), None if numbered else object
        )
        truncated = []
        for start in range(0, len(ids), _BLOCK):
            with rows.naming_places(start):
                results = model.explain(rows.inputs[start : start + _BLOCK], top=top)
            truncated += (start + np.flatnonzero(results.truncated)).tolist()
            yield replace(results, leading={"id": ids[start : start + _BLOCK]})
        if truncated:
            say(
                f"warning: {len(truncated)} input(s) pass the model's length limit, and only "
                "their start "
                f"was read. They are marked `truncated`; the first is {rows.places[truncated[0]]}."
            )


def _print(blocks: Iterable[Results], spec: Spec) -> None:
    textual = bool(spec.text_names)
    rows: list[dict[str, Any]] = []
    total = 0
    for results in blocks:
        rows += results[: _LISTED - len(rows)].to_dicts(inputs=textual)
        total += len(results)
    print_table(
        ["Id", "Label", "Sure", *["Text"] * textual, "Why"],
        [
            [
                r["id"],
                r["label"],
                percent(r["probabilities"][r["label"]], 0),
                *([marked(spec.texts(r["input"]), r["evidence"])] if textual else []),
                r["sentence"],
            ]
            for r in rows
        ],
        f"The first {len(rows)} of {total:,} rows; -o writes all" if total > len(rows) else None,
    )


def score_rows(
    inputs: list[Path],
    out: Path | None,
    suffix: str | None,
    columns: Columns,
    model: Model,
    top: int | None,
) -> bool:
    """`suffix` is set if `out` is a folder. Return whether every input was scored."""
    files = [
        file for path in inputs for file in (files_in(path, SUFFIXES) if path.is_dir() else [path])
    ]
    jobs = [(inputs, out)]
    if out and suffix:
        jobs = [([file], out / f"{stem_of(file)}{suffix}") for file in files]
    targets = [target for _, target in jobs if target]
    protect_inputs(targets, files)
    if len(set(targets)) < len(targets):
        raise UsageError("results would overwrite each other. Rename the inputs.")
    receipts = {
        target: Receipt(out, target.name, paths)
        for paths, target in jobs
        if out and suffix and target
    }
    for receipt in receipts.values():
        receipt.check_name()
    done = True
    for paths, target in jobs:
        try:
            blocks = _explained([_read(path, model, columns) for path in paths], model, top)
            if target:
                write(blocks, target, ", ".join(path.name for path in paths))
                if target in receipts:
                    receipts[target].write(receipts[target].describe({"model": model.version}), {})
                say(f"Wrote {target}")
            elif sys.stdout.isatty():
                _print(blocks, model.manifest.input)
            else:
                write_jsonl(blocks, sys.stdout.buffer)
        except InputError as error:
            say(str(error))
            done = False
    return done

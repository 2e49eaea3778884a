"""CSV, with no cell that a spreadsheet would run."""

import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import orjson

from protoserve.results import Results, in_blocks

_LAST = ("familiarity", "unfamiliar")


def inert(cell: Any) -> Any:
    """Keep a spreadsheet from running a user's text as a formula."""
    risky = isinstance(cell, str) and re.match(r"\s*[-=+@]|[\t\r]", cell)
    return f"'{cell}" if risky and not re.fullmatch(r"[-+]?\d+(\.\d+)?", cell) else cell


def write_rows(rows: Iterable[Iterable[Any]], path: Path) -> None:
    """Every CSV file is written here, so that every cell passes the guard."""
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        csv.writer(file).writerows(map(inert, row) for row in rows)


def _rows(results: Results, header: bool) -> Iterator[list[Any]]:
    spec, classes = results.bundle.manifest.input, results.classes
    last = [*_LAST, *results.leading.keys() & {"recording"}]
    plain = [name for name in results.leading if name not in last]
    plain += [
        "label",
        *["tags"] * bool(results.bundle.manifest.thresholds),
        *["truncated"] * spec.truncates,
    ]
    plain += ["labelled_by", "model_label"] * (results.corrected is not None)
    by_class = {"probabilities": "probability", "logits": "logit", "bias": "bias"}
    if results.kept is not None or results.outputs.places is not None:
        by_class["remainder"] = "remainder"
    last += ["against"] * (results.outputs.against is not None)
    flips = ["flip"] * (results.flips is not None)
    if header:
        figures = [f"{name}_{label}" for name in by_class.values() for label in classes]
        yield [*plain, *spec.shown_texts, "sentence", *figures, "evidence", *last, *flips]
    for block in in_blocks(results):
        for row in block.to_dicts(inputs=bool(spec.text_names)):
            row["tags"] = ";".join(row.get("tags", []))
            texts = spec.texts(row.get("input")).values()
            words = [*map(row.get, plain), *texts, row["sentence"]]
            numbers = [row.get(name, {}).get(label) for name in by_class for label in classes]
            yield [
                *words,
                *numbers,
                orjson.dumps(row["evidence"]).decode(),
                *map(row.get, last),
                *(row[name] and orjson.dumps(row[name]).decode() for name in flips),
            ]


def write_csv(blocks: Iterable[Results], path: Path) -> None:
    rows = (row for i, results in enumerate(blocks) for row in _rows(results, header=i == 0))
    write_rows(rows, path)

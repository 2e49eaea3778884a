"""Results to files, a block at a time. A file appears whole or not at all."""

import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import orjson

from protoserve._atomic import whole
from protoserve.ecg.annotations import encode_annotations
from protoserve.ecg.beats import Beats
from protoserve.errors import UsageError
from protoserve.results import Results

TABLES = (".jsonl", ".csv", ".parquet", ".html")
ANNOTATIONS = (".atr", ".ann", ".qrs", ".pred")
_ROW_GROUP = 50_000


def check_format(suffix: str, ecg: bool) -> None:
    known = TABLES + ANNOTATIONS * ecg
    if suffix.lower() not in known:
        raise UsageError(
            f"cannot write {suffix or 'a file with no suffix'}. "
            f"End the output's name in one of {', '.join(known)}, or in / for a folder."
        )


def inert(cell: Any) -> Any:
    """Keep a spreadsheet from running a user's text as a formula."""
    risky = isinstance(cell, str) and re.match(r"\s*[-=+@]|[\t\r]", cell)
    return f"'{cell}" if risky and not re.fullmatch(r"[-+]?\d+(\.\d+)?", cell) else cell


def write_jsonl(blocks: Iterable[Results], file: IO[bytes]) -> None:
    for results in blocks:
        for block in results._blocks():
            file.writelines(
                [orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in block.to_dicts()]
            )
        file.flush()


def _csv_rows(results: Results, header: bool) -> Iterator[list[Any]]:
    texts = results._bundle.manifest.input.kind in ("text", "pair", "symbols")
    plain = [*results._leading, "label", *["truncated"] * (not isinstance(results, Beats))]
    by_class = {"probabilities": "probability", "logits": "logit", "bias": "bias"}
    by_class |= {} if results._top is None else {"remainder": "remainder"}
    inputs = (
        ["first", "second"] if results._bundle.manifest.input.kind == "pair" else ["text"] * texts
    )
    if header:
        figures = [f"{name}_{label}" for name in by_class.values() for label in results.classes]
        yield [*plain, *inputs, "sentence", *figures, "evidence"]
    for block in results._blocks():
        for row in block.to_dicts(inputs=texts):
            source = row["input"] if len(inputs) == 2 else [row["input"]] if texts else []
            words = map(inert, [*(row[name] for name in plain), *source, row["sentence"]])
            numbers = [value for name in by_class for value in row[name].values()]
            yield [*words, *numbers, orjson.dumps(row["evidence"]).decode()]


def _write_csv(blocks: Iterable[Results], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        for i, results in enumerate(blocks):
            csv.writer(file).writerows(_csv_rows(results, header=i == 0))


def _write_parquet(blocks: Iterable[Results], path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = (results.to_arrow() for results in blocks)
    held = [next(tables)]
    # Dictionaries and statistics cost more time than they save space on columns of floats.
    strings = [
        "label",
        "evidence.list.element.spans.list.element.name",
        "evidence.list.element.prototypes.list.element.id",
    ]
    with pq.ParquetWriter(
        path, held[0].schema, use_dictionary=strings, write_statistics=["sample", "time", "label"]
    ) as writer:
        for table in tables:
            if sum(map(len, held)) >= _ROW_GROUP:
                writer.write_table(pa.concat_tables(held))
                held.clear()
            held.append(table)
        writer.write_table(pa.concat_tables(held))


def _write_annotations(blocks: Iterable[Results], path: Path) -> None:
    samples, labels, unreadable, fs = [], [], [], 0.0
    for beats in blocks:
        assert isinstance(beats, Beats)
        samples.append(beats.samples)
        labels += beats.labels.tolist()
        unreadable += [(span.start, span.end) for span in beats.unreadable]
        fs = beats._stretches[0].fs
    path.write_bytes(encode_annotations(np.concatenate(samples), labels, unreadable, fs))


def write(blocks: Iterable[Results], path: Path, title: str) -> None:
    """The suffix of `path` picks the format. `title` heads a report."""
    with whole(path) as draft:
        match path.suffix.lower():
            case ".jsonl":
                with draft.open("wb") as file:
                    write_jsonl(blocks, file)
            case ".csv":
                _write_csv(blocks, draft)
            case ".parquet":
                _write_parquet(blocks, draft)
            case ".html":
                from protoserve.report.pages import report_page

                draft.write_text(report_page(blocks, title), encoding="utf-8")
            case _:
                _write_annotations(blocks, draft)

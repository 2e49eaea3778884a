"""Results to files, a block at a time. A file appears whole or not at all."""

from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np
import orjson

from protoserve._core.atomic import whole
from protoserve.ecg.formats.annotations import encode_annotations
from protoserve.ecg.rhythm.episodes import Log, changes
from protoserve.ecg.scored import Beats
from protoserve.errors import UsageError
from protoserve.results import Results, in_blocks
from protoserve.writers.parquet import write_parquet
from protoserve.writers.spreadsheet import write_csv

TABLES = (".jsonl", ".csv", ".parquet", ".html")
ANNOTATIONS = (".atr", ".ann", ".qrs", ".pred")


def check_format(suffix: str, ecg: bool) -> None:
    known = TABLES + ANNOTATIONS * ecg
    if suffix.lower() not in known:
        raise UsageError(
            f"cannot write {suffix or 'a file with no suffix'}. "
            f"End the output's name in one of {', '.join(known)}, or in / for a folder."
        )


def write_jsonl(blocks: Iterable[Results], file: IO[bytes]) -> None:
    for results in blocks:
        for block in in_blocks(results):
            file.writelines(
                [orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in block.to_dicts()]
            )
        file.flush()


def _write_annotations(blocks: Iterable[Results], path: Path) -> None:
    samples, labels, unreadable, log, fs = [], [], [], Log(), 0.0
    for beats in blocks:
        assert isinstance(beats, Beats)
        samples.append(beats.samples)
        labels += beats.labels.tolist()
        unreadable += [(span.start, span.end) for span in beats.unreadable]
        log.add(beats.episodes)
        fs = beats.stretches[0].fs
    rhythms = changes(log.in_order(), fs)
    path.write_bytes(encode_annotations(np.concatenate(samples), labels, unreadable, rhythms, fs))


def write(blocks: Iterable[Results], path: Path, title: str) -> None:
    """The suffix of `path` picks the format. `title` heads a report."""
    with whole(path) as draft:
        match path.suffix.lower():
            case ".jsonl":
                with draft.open("wb") as file:
                    write_jsonl(blocks, file)
            case ".csv":
                write_csv(blocks, draft)
            case ".parquet":
                write_parquet(blocks, draft)
            case ".html":
                from protoserve.report.pages import report_page

                draft.write_text(report_page(blocks, title), encoding="utf-8")
            case _:
                _write_annotations(blocks, draft)

"""Results to files, a block at a time. A file appears whole or not at all."""

from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np

from protoserve._core.atomic import whole
from protoserve.ecg.annotations import encode_annotations
from protoserve.ecg.rhythm.episodes import Log, changes
from protoserve.ecg.scored import Beats
from protoserve.ecg.summary.tables import TableName
from protoserve.errors import UsageError
from protoserve.results import Results, in_blocks
from protoserve.writers.parquet import write_parquet
from protoserve.writers.spreadsheet import write_csv

TABLES = (".jsonl", ".csv", ".parquet")
ANNOTATIONS = (".atr", ".ann", ".qrs", ".pred")


def check_format(suffix: str, ecg: bool, table: TableName | None = None) -> None:
    known = TABLES if table else (*TABLES, ".html", *ANNOTATIONS * ecg)
    if suffix.lower() not in known:
        raise UsageError(
            f"cannot write {suffix or 'a file with no suffix'}. "
            f"End the output's name in one of {', '.join(known)}, or in / for a folder."
        )


def write_jsonl(blocks: Iterable[Results], file: IO[bytes]) -> None:
    for results in blocks:
        file.writelines(block.to_jsonl() for block in in_blocks(results))
        file.flush()


def _by_a_person(beats: Beats) -> dict[int, str]:
    if beats.original is None or beats.corrected is None:
        return {}
    said = dict(zip(beats.original.samples.tolist(), beats.original.labels.tolist(), strict=True))
    samples = beats.samples[beats.corrected != ""].tolist()
    return {at: f"by a person; model: {said.get(at, 'no beat')}" for at in samples}


def _write_annotations(blocks: Iterable[Results], path: Path) -> None:
    samples, labels, unreadable, log, fs = [], [], [], Log(), 0.0
    notes: dict[int, str] = {}
    for beats in blocks:
        assert isinstance(beats, Beats)
        samples.append(beats.samples)
        labels += beats.labels.tolist()
        unreadable += [(span.start, span.end) for span in beats.unreadable]
        log.add(beats.episodes)
        notes |= _by_a_person(beats)
        fs = beats.stretches[0].fs
    rhythms = changes(log.in_order(), fs)
    every = np.concatenate(samples)
    path.write_bytes(encode_annotations(every, labels, unreadable, rhythms, fs, notes))


def write(blocks: Iterable[Results], path: Path, title: str, diary: Path | None = None) -> None:
    """The suffix of `path` picks the format. `title` heads a report, which lists any `diary`."""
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
                from protoserve.report.page import report_page

                draft.write_text(report_page(blocks, title, diary), encoding="utf-8")
            case _:
                _write_annotations(blocks, draft)

"""A card: each record's counts, by set. It is filled on all cores."""

import json
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Self

from pydantic import BaseModel
from threadpoolctl import threadpool_limits

import protoserve
from protoserve._core.device import core_count
from scorecard.sheet import Reader, Sheet
from scorecard.trials import Trial

Sheets = dict[str, dict[str, Sheet]]  # by set and record
KEPT = Path(__file__).with_name("cards")
SHIPPED, RELEASED = KEPT / "shipped.json", KEPT / "released.json"
_TRIALS_AT_ONCE = 4


class Card(BaseModel, frozen=True):
    command: str
    protoserve: str
    bundle: str  # its version
    part: str
    sets: dict[str, dict[str, dict[str, int]]]

    @classmethod
    def of(cls, sheets: Sheets, bundle: str, part: str, command: str) -> Self:
        sets = {
            name: {record: dict(+sheet.counts) for record, sheet in sorted(own.items())}
            for name, own in sheets.items()
        }
        version = protoserve.__version__
        return cls(command=command, protoserve=version, bundle=bundle, part=part, sets=sets)

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())

    def write(self, path: Path) -> None:
        """A line for each record, so that a change shows which ones moved."""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(self.model_dump()).replace("}, ", "},\n") + "\n")


_reader: Reader  # each worker's own


def _start(open_reader: Callable[[], Reader]) -> None:
    global _reader
    threadpool_limits(1)
    _reader = open_reader()


def _run(trial: Trial) -> Sheet:
    return trial.run(_reader)


def fill(trials: list[Trial], source: str | Callable[[], Reader]) -> Sheets:
    """`source` is a bundle, or opens a peer."""
    open_reader = source if callable(source) else partial(protoserve.load, source, threads=1)
    spawn = multiprocessing.get_context("spawn")
    sheets: Sheets = {}
    with ProcessPoolExecutor(core_count(), spawn, _start, (open_reader,)) as pool:
        done = pool.map(_run, trials, chunksize=_TRIALS_AT_ONCE)
        for trial, sheet in zip(trials, done, strict=True):
            sheets.setdefault(trial.set, {})[trial.record] = sheet
    return sheets

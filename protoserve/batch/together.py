"""Short ECGs of an archive, which share the engine's steps and the making of their tables."""

from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from protoserve._core.atomic import whole
from protoserve.batch.job import Options, shown
from protoserve.batch.plan import Task
from protoserve.batch.recordings import Scoring, opened
from protoserve.ecg.recordings import ShortRecording, read_if_short, score_short
from protoserve.ecg.rhythm.limits import checked_limits
from protoserve.ecg.scored import Beats, join, selected
from protoserve.errors import ProtoserveError
from protoserve.model import Model
from protoserve.writers.parquet import write_arrow

if TYPE_CHECKING:
    import pyarrow as pa


class _Tabulated(Scoring):
    """A recording whose rows are ready for Parquet."""

    def __init__(self, beats: Beats, options: Options, rows: "pa.Table") -> None:
        super().__init__([beats], options)
        self._rows = rows

    def write(self, path: Path, title: str, recording: str | None = None) -> None:
        deque(self, maxlen=0)
        with whole(path) as draft:
            write_arrow(iter([self._rows]), draft)


def _tabulated(scored: Mapping[Task, Beats], options: Options) -> dict[Task, Scoring]:
    parts = [selected(beats, options.abnormal, options.top) for beats in scored.values()]
    counts = list(map(len, parts))
    every = join(parts)
    names = np.repeat([shown(task.recording) for task in scored], counts)
    table = replace(every, leading={**every.leading, "recording": names}).to_arrow()
    starts = np.cumsum([0, *counts]).tolist()
    return {
        task: _Tabulated(beats, options, table.slice(start, count))
        for (task, beats), start, count in zip(scored.items(), starts, counts, strict=False)
    }


def score_together(tasks: list[Task], options: Options, model: Model) -> dict[Task, Scoring]:
    """Those that are short. One that is long, or at fault, is left to be scored alone."""
    short: dict[Task, ShortRecording] = {}
    limits = checked_limits(options.rate_limits)
    for task in tasks:
        with suppress(ProtoserveError, OSError):
            if recording := read_if_short(*opened(task.source, options, model), model, limits):
                short[task] = recording
    scored = dict(zip(short, score_short(list(short.values())), strict=True))
    jobs = {task: Scoring([beats], options, task.corrections) for task, beats in scored.items()}
    plain = {
        task: beats
        for task, beats in scored.items()
        if task.name.endswith(".parquet") and not (task.corrections or options.table)
    }
    return jobs | _tabulated(plain, options) if plain else jobs

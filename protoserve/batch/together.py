"""Short ECGs of an archive, which share the engine's steps and the making of their tables."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from protoserve._core.atomic import whole
from protoserve.batch.job import Job, Options, shown
from protoserve.batch.plan import Task
from protoserve.batch.recordings import Scoring, opened
from protoserve.ecg.recordings import ShortRecording, read_if_short, score_short
from protoserve.ecg.rhythm.limits import checked_limits
from protoserve.ecg.scored import Beats, join, selected
from protoserve.errors import ProtoserveError
from protoserve.model import Model
from protoserve.writers.parquet import parquet_bytes


class _Encoded(Job):
    """A recording whose Parquet file is ready to be written."""

    def __init__(self, content: bytes, summary: dict[str, Any]) -> None:
        self._content = content
        self._summary = summary

    @property
    def summary(self) -> dict[str, Any]:
        return self._summary

    def write(self, path: Path, title: str, recording: str | None = None) -> None:
        with whole(path) as draft:
            draft.write_bytes(self._content)


def _encoded(scored: Mapping[Task, Beats], options: Options) -> dict[Task, Job]:
    """Each kind of work is done for all in turn, while its code is in the processor's cache."""
    parts = [selected(beats, options.abnormal, options.top) for beats in scored.values()]
    counts = list(map(len, parts))
    every = join(parts)
    names = np.repeat([shown(task.recording) for task in scored], counts)
    table = replace(every, leading={**every.leading, "recording": names}).to_arrow()
    edges = np.cumsum([0, *counts]).tolist()
    contents = [parquet_bytes(table[start:end]) for start, end in pairwise(edges)]
    summaries = [beats.summary for beats in scored.values()]
    return dict(zip(scored, map(_Encoded, contents, summaries), strict=True))


def score_together(tasks: list[Task], options: Options, model: Model) -> dict[Task, Job]:
    """Those that are short. One that is long, or at fault, is left to be scored alone."""
    short: dict[Task, ShortRecording] = {}
    limits = checked_limits(options.rate_limits)
    for task in tasks:
        with suppress(ProtoserveError, OSError):
            if recording := read_if_short(*opened(task.source, options, model), model, limits):
                short[task] = recording
    scored = dict(zip(short, score_short(list(short.values())), strict=True))
    jobs: dict[Task, Job] = {
        task: Scoring([beats], options, task.corrections) for task, beats in scored.items()
    }
    plain = {
        task: beats
        for task, beats in scored.items()
        if task.name.endswith(".parquet") and not (task.corrections or options.table)
    }
    return jobs | _encoded(plain, options) if plain else jobs

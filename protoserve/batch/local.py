"""The archive job on this machine's cores."""

import os
import sys
from collections.abc import Iterator
from functools import partial

from protoserve._core.device import core_count
from protoserve._core.process import Killed, Process, answering
from protoserve.batch.job import Options
from protoserve.batch.plan import Task
from protoserve.batch.task import Outcome, after_a_kill, in_groups, run_tasks
from protoserve.model import Model

_MOST_WORKERS = 61  # that Windows can wait for


def on_cores(tasks: list[Task], options: Options, model: Model) -> Iterator[Outcome]:
    groups = in_groups(tasks, options)
    count = min(core_count(), len(groups), _MOST_WORKERS)
    if count == 1 or model.device != "cpu":
        for group in groups:
            yield from run_tasks(group, options, model)
        return
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    start = partial(Process, partial(run_tasks, options=options), fork=sys.platform == "linux")
    left = groups[::-1]
    busy: dict[Process, list[Task]] = {}
    idle: list[Process] = []
    try:
        while left or busy:
            while left and len(busy) < count:
                worker = idle.pop() if idle else start()
                busy[worker] = left.pop()
                worker.send(busy[worker])
            for worker in answering(list(busy)):
                try:
                    yield from worker.receive()
                    idle.append(worker)
                except Killed:
                    worker.end()
                    yield from after_a_kill(busy[worker], left)
                del busy[worker]
    finally:
        for worker in (*busy, *idle):
            worker.end()

"""The archive job on this machine's cores."""

import os
import sys
from collections.abc import Iterator
from functools import partial

from protoserve._core.device import core_count
from protoserve._core.process import Killed, Process, answering
from protoserve.batch.job import Options
from protoserve.batch.plan import Task
from protoserve.batch.task import Outcome, killed, run_task
from protoserve.model import Model

_MOST_WORKERS = 61  # that Windows can wait for


def on_cores(tasks: list[Task], options: Options, model: Model) -> Iterator[Outcome]:
    """A worker holds one task at a time, so a killed one loses only that."""
    count = min(core_count(), len(tasks), _MOST_WORKERS)
    if count == 1 or model.device != "cpu":
        yield from (run_task(task, options, model) for task in tasks)
        return
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    start = partial(Process, partial(run_task, options=options), fork=sys.platform == "linux")
    left, busy, idle = tasks[::-1], dict[Process, Task](), list[Process]()
    try:
        while left or busy:
            while left and len(busy) < count:
                worker = idle.pop() if idle else start()
                busy[worker] = left.pop()
                worker.send(busy[worker])
            for worker in answering(list(busy)):
                try:
                    yield worker.receive()
                    idle.append(worker)
                except Killed:
                    worker.end()
                    yield killed(busy[worker])
                del busy[worker]
    finally:
        for worker in (*busy, *idle):
            worker.end()

"""The archive job on this machine's cores."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from protoserve._core.device import core_count
from protoserve.batch.plan import Task
from protoserve.batch.scoring import Options
from protoserve.batch.task import Outcome, run_task


def _start_worker() -> None:
    """One thread for each worker, and no worker outlives a killed parent."""
    from threadpoolctl import threadpool_limits

    def leave_with(parent: Any) -> None:
        parent.join()
        os._exit(1)

    threadpool_limits(1)
    threading.Thread(
        target=leave_with, args=[multiprocessing.parent_process()], daemon=True
    ).start()


def on_cores(tasks: list[Task], options: Options, on_gpu: bool) -> Iterator[Outcome]:
    workers = min(core_count(), len(tasks))
    if workers == 1 or on_gpu:
        yield from (run_task(task, options) for task in tasks)
        return
    forking = sys.platform == "linux"
    if forking and any(task.source.suffix == ".hea" for task in tasks):
        import wfdb  # noqa: F401  Imported once, not in every worker.
    context = multiprocessing.get_context("fork" if forking else "spawn")
    pool = ProcessPoolExecutor(workers, context, _start_worker)
    try:
        futures = {pool.submit(run_task, task, options): task for task in tasks}
        for future in as_completed(futures):
            try:
                yield future.result()
            except BrokenProcessPool:
                yield Outcome(
                    futures[future],
                    None,
                    f"{futures[future].source}: a worker was killed. Run it again.",
                )
    finally:
        pool.shutdown(cancel_futures=True)

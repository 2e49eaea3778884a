"""The archive job on Ray Data. Every node must see the same paths."""

import json
import logging
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from protoserve.batch.plan import Task
from protoserve.batch.scoring import Options
from protoserve.batch.task import Outcome, run_task
from protoserve.errors import ProtoserveError, first_line


def _absolute(name: str) -> str:
    return str(Path(name).resolve()) if name != "ecg" and Path(name).exists() else name


def on_ray(tasks: list[Task], options: Options) -> Iterator[Outcome]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
        import ray.data
    except ImportError:
        raise ProtoserveError(
            "--engine ray needs the `ray` extra. Install protoserve with it."
        ) from None
    address = os.environ.get("RAY_ADDRESS")
    local = (
        {}
        if address
        else {"address": "local", "include_dashboard": False, "_node_ip_address": "127.0.0.1"}
    )
    try:
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **local)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise ProtoserveError(
            f"cannot reach Ray ({first_line(error)}). Check RAY_ADDRESS."
        ) from None
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    ray.data.DataContext.get_current().enable_progress_bars = False
    remote = replace(
        options,
        model=_absolute(options.model),
        beats=options.beats and _absolute(options.beats),
        corrections=options.corrections and _absolute(options.corrections),
    )
    folder = tasks[0].folder.resolve()

    def score(row: dict[str, Any]) -> dict[str, Any]:
        outcome = run_task(Task(Path(row["source"]), folder, row["name"]), remote)
        return {"index": row["index"], "outcome": json.dumps([outcome.summary, outcome.error])}

    rows = [
        {"index": i, "source": str(task.source.absolute()), "name": task.name}
        for i, task in enumerate(tasks)
    ]
    gpus = {"num_gpus": 1} if options.device.startswith("cuda") else {}
    try:
        for row in (
            ray.data.from_items(rows, override_num_blocks=len(rows)).map(score, **gpus).iter_rows()
        ):
            yield Outcome(tasks[row["index"]], *json.loads(row["outcome"]))
    finally:
        ray.shutdown()

"""The archive job on Ray. Every node must see the same paths."""

import logging
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from protoserve.batch.job import Options
from protoserve.batch.plan import Task
from protoserve.batch.task import Outcome, killed, run_task
from protoserve.errors import ProtoserveError, UsageError, first_line


def _absolute(name: str) -> str:
    return str(Path(name).resolve()) if name != "ecg" and Path(name).exists() else name


class _Actor:
    def run(self, task: Task, options: Options) -> Outcome:
        return run_task(task, options)


def share_out(device: str, resources: dict[str, float]) -> tuple[int, int, str]:
    """How many actors, the GPUs of each, and its device: Ray shows an actor only its own GPU."""
    gpus = int(resources.get("GPU", 0)) if not device.startswith("cpu") else 0
    if device.startswith("cuda") and not gpus:
        raise UsageError("device cuda: this Ray cluster has no GPU. Use the device cpu or auto.")
    cores = max(int(resources.get("CPU", 1)), 1)
    return (gpus, 1, f"{device.partition(':')[0]}:0") if gpus else (cores, 0, "cpu")


def on_ray(tasks: list[Task], options: Options) -> Iterator[Outcome]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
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
    try:
        yield from _run(ray, tasks, options)
    finally:
        ray.shutdown()


def _run(ray: Any, tasks: list[Task], options: Options) -> Iterator[Outcome]:
    count, gpus, device = share_out(options.device, ray.cluster_resources())
    remote = replace(
        options,
        device=device,
        model=_absolute(options.model),
        beats=options.beats and _absolute(options.beats),
        corrections=options.corrections and _absolute(options.corrections),
    )
    start = ray.remote(num_cpus=1 - gpus, num_gpus=gpus)(_Actor).remote
    left, busy, idle = tasks[::-1], dict[Any, tuple[Any, Task]](), list[Any]()
    while left or busy:
        while left and len(busy) < count:
            actor, task = idle.pop() if idle else start(), left.pop()
            anywhere = Task(task.source.absolute(), task.folder.resolve(), task.name)
            busy[actor.run.remote(anywhere, remote)] = actor, task
        (ready,), _ = ray.wait(list(busy))
        actor, task = busy.pop(ready)
        try:
            yield ray.get(ready)._replace(task=task)
            idle.append(actor)
        except ray.exceptions.RayError:
            yield killed(task)

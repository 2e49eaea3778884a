"""The archive job on Ray. Every node must see the same paths."""

import logging
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from protoserve.batch.job import Options
from protoserve.batch.plan import Task
from protoserve.batch.task import Outcome, after_a_kill, in_groups, run_tasks
from protoserve.errors import ProtoserveError, UsageError, first_line


def _absolute(name: str) -> str:
    return str(Path(name).resolve()) if name != "ecg" and Path(name).exists() else name


class _Actor:
    def run(self, tasks: list[Task], options: Options) -> list[Outcome]:
        return run_tasks(tasks, options)


def share_out(device: str, resources: dict[str, float]) -> tuple[int, int, str]:
    """How many actors, the GPUs of each, and its device: Ray shows an actor only its own GPU."""
    gpus = int(resources.get("GPU", 0)) if not device.startswith("cpu") else 0
    if device.startswith("cuda") and not gpus:
        raise UsageError("device cuda: this Ray cluster has no GPU. Use the device cpu or auto.")
    cores = max(int(resources.get("CPU", 1)), 1)
    return (gpus, 1, f"{device.partition(':')[0]}:0") if gpus else (cores, 0, "cpu")


def cluster_address() -> str:
    """We start no Ray: whatever its settings, a new one asks the clouds' metadata addresses."""
    address = os.environ.get("RAY_ADDRESS", "").strip()
    if address in ("", "local"):
        raise UsageError(
            "--engine ray needs a running cluster. Set RAY_ADDRESS to its address, or leave "
            "--engine out to use this machine's cores."
        )
    return address


def on_ray(tasks: list[Task], options: Options) -> Iterator[Outcome]:
    address = cluster_address()
    try:
        import ray
    except ImportError:
        raise ProtoserveError(
            "--engine ray needs the `ray` extra. Install protoserve with it."
        ) from None
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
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
        events=options.events and _absolute(options.events),
    )
    start = ray.remote(num_cpus=1 - gpus, num_gpus=gpus)(_Actor).remote
    left = in_groups(tasks, options)[::-1]
    # Others may hold part of the cluster, so work goes only to an actor that has answered.
    waiting: dict[Any, Any] = {}  # actors, by the call that says when they have started
    busy: dict[Any, tuple[Any, list[Task]]] = {}
    while left or busy:
        while len(waiting) < min(len(left), count - len(busy)):
            actor = start()
            waiting[actor.__ray_ready__.remote()] = actor
        while len(waiting) > len(left):
            ray.kill(waiting.popitem()[1])
        (ready,), _ = ray.wait([*busy, *waiting])
        actor, group = busy.pop(ready) if ready in busy else (waiting.pop(ready), [])
        try:
            outcomes = ray.get(ready)
        except ray.exceptions.RayError as error:
            if not group:
                cause = str(error).strip().splitlines()[-1]
                raise ProtoserveError(
                    f"a Ray actor cannot start ({cause}). Install protoserve on every node."
                ) from None
            yield from after_a_kill(group, left)
            continue
        for task, outcome in zip(group, outcomes if group else [], strict=True):
            yield outcome._replace(task=task)
        if left:
            group = left.pop()
            busy[actor.run.remote([task.absolute() for task in group], remote)] = actor, group
        else:
            ray.kill(actor)

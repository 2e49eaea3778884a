"""Inputs to their results and receipts, in whichever process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import cache
from typing import Any, NamedTuple

from protoserve.batch.job import Job, Options, files_beside
from protoserve.batch.plan import Task
from protoserve.batch.receipts import Receipt, digest
from protoserve.batch.scoring import job_for
from protoserve.batch.together import score_together
from protoserve.errors import ProtoserveError, first_line
from protoserve.model import Model, load

_GROUP_BYTES, _MOST_IN_GROUP = 2 << 20, 64
_LEAST_GROUPS = 8  # so that the workers end at about the same time


class Outcome(NamedTuple):
    task: Task
    summary: dict[str, Any] | None
    error: str | None = None
    reused: bool = False


@cache
def _model(source: str, device: str) -> Model:
    return load(source, device=device, threads=1)


def settings_of(task: Task, options: Options, version: str) -> dict[str, Any]:
    """All but the recording that a result depends on."""
    beside = files_beside(task.source, task.own(options))
    files = {name: file and digest([file]) for name, file in beside.items()}
    return {**asdict(options), "model": version, "device": None, **files}


def _bytes_of(task: Task, options: Options) -> int:
    with suppress(OSError, ProtoserveError):
        return sum(path.stat().st_size for path in task.files_read(options))
    return _GROUP_BYTES


def in_groups(tasks: Sequence[Task], options: Options) -> list[list[Task]]:
    """Small inputs go to a worker together, since short recordings can share the engine's steps."""
    most = min(len(tasks) // _LEAST_GROUPS, _MOST_IN_GROUP)
    groups: list[list[Task]] = []
    room = 0
    for task in tasks:
        size = _bytes_of(task, options)
        if not groups or size > room or len(groups[-1]) >= most:
            groups.append([])
            room = _GROUP_BYTES
        groups[-1].append(task)
        room -= size
    return groups


def after_a_kill(group: list[Task], left: list[list[Task]]) -> list[Outcome]:
    """A lone task has failed. Those of a group join what is `left`, to be tried one by one."""
    if len(group) > 1:
        left += [[task] for task in group]
        return []
    return [
        Outcome(group[0], None, f"{group[0].source}: its worker was killed. Run the command again.")
    ]


@contextmanager
def _failing_alone(task: Task, outcomes: dict[Task, Outcome]) -> Iterator[None]:
    try:
        yield
    except ProtoserveError as error:
        outcomes[task] = Outcome(task, None, str(error))
    except OSError as error:
        cause = error.strerror or first_line(error)
        outcomes[task] = Outcome(
            task, None, f"{task.folder / task.name}: cannot write it ({cause})."
        )


def _write(task: Task, job: Job, receipt: Receipt, description: dict[str, Any]) -> Outcome:
    target = task.folder / task.name
    with receipt.claim():
        job.write(target, task.source.name, task.recording)
        summary = job.summary
        receipt.write(description, summary)
    return Outcome(task, summary)


def run_tasks(tasks: list[Task], options: Options, model: Model | None = None) -> list[Outcome]:
    """In the tasks' order."""
    outcomes: dict[Task, Outcome] = {}
    begun: dict[Task, tuple[Receipt, dict[str, Any]]] = {}
    for task in tasks:
        with _failing_alone(task, outcomes):
            model = model or _model(options.model, options.device)
            receipt = task.receipt()
            description = receipt.describe(settings_of(task, options, model.version))
            receipt.withdraw_if_outdated(description)
            begun[task] = receipt, description
    if model is None:
        return list(outcomes.values())

    shared = model.manifest.ecg and len(begun) > 1
    scored = score_together(list(begun), options, model) if shared else {}
    for task, (receipt, description) in begun.items():
        with _failing_alone(task, outcomes):
            job = scored.get(task) or job_for([task.source], task.own(options), model)
            outcomes[task] = _write(task, job, receipt, description)
    return [outcomes[task] for task in tasks]

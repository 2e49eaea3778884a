"""One input to its result and its receipt, in whichever process."""

from dataclasses import asdict
from functools import cache
from typing import Any, NamedTuple

from protoserve.batch.job import Options, files_beside
from protoserve.batch.plan import Task
from protoserve.batch.receipts import digest
from protoserve.batch.scoring import job_for
from protoserve.errors import ProtoserveError, first_line
from protoserve.model import Model, load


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


def killed(task: Task) -> Outcome:
    return Outcome(task, None, f"{task.source}: its worker was killed. Run the command again.")


def run_task(task: Task, options: Options, model: Model | None = None) -> Outcome:
    target = task.folder / task.name
    try:
        model = model or _model(options.model, options.device)
        receipt = task.receipt()
        description = receipt.describe(settings_of(task, options, model.version))
        receipt.withdraw_if_outdated(description)
        with receipt.claim():
            scoring = job_for([task.source], task.own(options), model)
            scoring.write(target, task.source.name, task.name.removesuffix(target.suffix))
            summary = scoring.summary
            receipt.write(description, summary)
    except ProtoserveError as error:
        return Outcome(task, None, str(error))
    except OSError as error:
        return Outcome(
            task, None, f"{target}: cannot write it ({error.strerror or first_line(error)})."
        )
    return Outcome(task, summary)

"""One input to its result and its receipt, in whichever process."""

from dataclasses import asdict
from functools import cache
from typing import Any, NamedTuple

from protoserve.batch.job import Options, beats_file, corrections_file
from protoserve.batch.plan import Task
from protoserve.batch.receipts import Receipt, digest
from protoserve.batch.scoring import job_for
from protoserve.ecg.formats import files_of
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


def receipt_of(task: Task) -> Receipt:
    return Receipt(task.folder, task.name, files_of(task.source))


def settings_of(task: Task, options: Options, version: str) -> dict[str, Any]:
    """All but the recording that a result depends on."""
    beats = options.beats and digest([beats_file(task.source, options.beats)])
    file = corrections_file(task.source, options)
    files = {"beats": beats, "corrections": file and digest([file])}
    return {**asdict(options), "model": version, "device": None, **files}


def killed(task: Task) -> Outcome:
    return Outcome(task, None, f"{task.source}: its worker was killed. Run the command again.")


def run_task(task: Task, options: Options, model: Model | None = None) -> Outcome:
    target = task.folder / task.name
    try:
        model = model or _model(options.model, options.device)
        receipt = receipt_of(task)
        description = receipt.describe(settings_of(task, options, model.version))
        scoring = job_for([task.source], options, model)
        scoring.write(target, task.source.name, task.name.removesuffix(target.suffix))
        receipt.write(description, summary := scoring.summary)
    except ProtoserveError as error:
        return Outcome(task, None, str(error))
    except OSError as error:
        return Outcome(
            task, None, f"{target}: cannot write it ({error.strerror or first_line(error)})."
        )
    return Outcome(task, summary)

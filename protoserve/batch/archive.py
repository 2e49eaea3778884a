"""Many inputs to a folder of results, on all cores or on Ray. A rerun does what is left."""

from collections.abc import Iterator
from dataclasses import replace

from protoserve.batch.cluster import on_ray
from protoserve.batch.job import Options
from protoserve.batch.local import on_cores
from protoserve.batch.plan import Task
from protoserve.batch.task import Outcome, settings_of
from protoserve.bundle.hub import HUB
from protoserve.model import Model


def score_archive(
    tasks: list[Task], options: Options, model: Model, engine: str
) -> Iterator[Outcome]:
    """Outcomes, as they come."""
    left = []
    for task in tasks:
        summary = task.receipt().finished(settings_of(task, options, model.version))
        if summary is not None:
            yield Outcome(task, summary, reused=True)
        else:
            left.append(task)
    if options.model.startswith(HUB):  # a branch could move before a worker loads it
        options = replace(
            options, model=f"{options.model.partition('@')[0]}@{model.bundle.path.name}"
        )
    if left and engine == "ray":
        yield from on_ray(left, options)
    elif left:
        yield from on_cores(left, options, model)

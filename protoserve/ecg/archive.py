"""Many recordings to a folder of results, on all cores or on Ray. A rerun does what is left."""

import csv
import multiprocessing
import os
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from protoserve._atomic import whole
from protoserve.batch.guard import protect_annotations, protect_inputs
from protoserve.batch.receipts import SUMMARY, Receipt, digest, is_result
from protoserve.device import core_count
from protoserve.ecg.jobs import Options, beats_file, files_read, score_file
from protoserve.ecg.readers import files_of, recordings_in, resolve
from protoserve.errors import InputError, ProtoserveError, first_line
from protoserve.inputs.textfile import stem_of
from protoserve.model import Model, load
from protoserve.writers import inert, write


class Task(NamedTuple):
    source: Path
    folder: Path
    name: str  # of the result, under `folder`


class Outcome(NamedTuple):
    task: Task
    summary: dict[str, Any] | None
    error: str | None = None
    reused: bool = False


def plan(inputs: Sequence[Path], folder: Path, suffix: str) -> list[Task]:
    """Results mirror the input folders. A shared name keeps its suffix, or gets a number."""
    stems: dict[Path, Path] = {}
    for given in inputs:
        if given.is_dir():
            found = [path for path in recordings_in(given) if not is_result(path, given)]
            if not found:
                raise InputError(
                    f"{given}: there are no recordings in this folder. Check the path."
                )
            stems |= {path: path.relative_to(given).parent / stem_of(path) for path in found}
        else:
            stems[resolve(given)] = Path(
                stem_of(resolve(given)) if resolve(given).exists() else given.name
            )
    stems = dict({path.resolve(): (path, stem) for path, stem in stems.items()}.values())
    shared = Counter(str(stem).casefold() for stem in stems.values())
    taken, tasks = {SUMMARY}, []
    for path, stem in stems.items():
        name = first = str(stem.with_name(path.name) if shared[str(stem).casefold()] > 1 else stem)
        for number in range(2, len(stems) + 3):
            if f"{name}{suffix}".casefold() not in taken:
                break
            name = f"{first}-{number}"
        taken.add(f"{name}{suffix}".casefold())
        tasks.append(Task(path, folder, name + suffix))
    return tasks


def check_targets(sources: Sequence[Path], targets: Sequence[Path], options: Options) -> None:
    protect_inputs(targets, (file for path in sources for file in files_read(path, options)))
    records = [path for path in targets if path.with_suffix(".hea").exists()]
    references = [path.with_suffix(".atr") for path in (*sources, *records) if path.name]
    protect_annotations(targets, references)


def check_plan(tasks: Sequence[Task], options: Options) -> None:
    folder = tasks[0].folder
    fresh = [folder / task.name for task in tasks if not is_result(folder / task.name, folder)]
    protect_annotations(fresh, [path for path in fresh if path.suffix.lower() == ".atr"])
    protect_inputs(
        [folder / SUMMARY, *(folder / task.name for task in tasks)],
        (file for task in tasks for file in files_read(task.source, options)),
    )


@cache
def _model(source: str, device: str) -> Model:
    return load(source, device=device, threads=1)


def _receipt(task: Task) -> Receipt:
    return Receipt(task.folder, task.name, files_of(task.source))


def _settings(task: Task, options: Options, version: str) -> dict[str, Any]:
    """All but the recording that a result depends on."""
    beats = options.beats and digest([beats_file(task.source, options.beats)])
    return {**asdict(options), "model": version, "device": None, "beats": beats}


def run_task(task: Task, options: Options) -> Outcome:
    target = task.folder / task.name
    try:
        model = _model(options.model, options.device)
        receipt = _receipt(task)
        description = receipt.describe(_settings(task, options, model.version))
        scoring = score_file(task.source, options, model)
        write(scoring, target, task.source.name)
        receipt.write(description, summary := scoring.summary)
    except ProtoserveError as error:
        return Outcome(task, None, str(error))
    except OSError as error:
        return Outcome(
            task, None, f"{target}: cannot write it ({error.strerror or first_line(error)})."
        )
    return Outcome(task, summary)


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


def _on_cores(tasks: list[Task], options: Options, on_gpu: bool) -> Iterator[Outcome]:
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


def score_archive(
    tasks: list[Task], options: Options, model: Model, engine: str
) -> Iterator[Outcome]:
    """Outcomes, as they come."""
    receipts, left = list(map(_receipt, tasks)), []
    for receipt in receipts:
        receipt.check_name()
    for task, receipt in zip(tasks, receipts, strict=True):
        if summary := receipt.finished(_settings(task, options, model.version)):
            yield Outcome(task, summary, reused=True)
        else:
            left.append(task)
    if left and engine == "ray":
        from protoserve.ecg.cluster import on_ray

        yield from on_ray(left, options)
    elif left:
        yield from _on_cores(left, options, model.device != "cpu")


def _summary_row(outcome: Outcome) -> dict[str, Any]:
    row: dict[str, Any] = {
        "recording": str(outcome.task.source),
        "result": outcome.summary and outcome.task.name,
        "error": outcome.error,
    }
    if summary := outcome.summary:
        row |= {key: summary[key] for key in ("lead", "fs", "duration_s", "analysable_s", "beats")}
        row |= {f"heart_rate_{name}": rate for name, rate in summary["heart_rate"].items()}
        row |= {
            f"{key}_{label}": n for key in ("counts", "burden") for label, n in summary[key].items()
        }
        row |= {
            f"{name}_{label}": n
            for label, found in summary["patterns"].items()
            for name, n in found.items()
        }
        row["pauses"] = len(summary["pauses"])
        row["longest_pause_s"] = max(
            (pause["duration_s"] for pause in summary["pauses"]), default=None
        )
        row["warnings"] = " ".join(summary["warnings"])
    return {key: inert(value) for key, value in row.items()}


def write_summary(outcomes: Sequence[Outcome], folder: Path) -> None:
    rows = [
        _summary_row(outcome) for outcome in sorted(outcomes, key=lambda outcome: outcome.task.name)
    ]
    with (
        whole(folder / SUMMARY) as draft,
        draft.open("w", newline="", encoding="utf-8", errors="replace") as file,
    ):
        writer = csv.DictWriter(file, max(rows, key=len))
        writer.writeheader()
        writer.writerows(rows)

"""Which input goes to which result, and whether that would harm anything."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from protoserve.batch.guard import protect_annotations, protect_inputs
from protoserve.batch.job import Options, files_read, shown
from protoserve.batch.receipts import SUMMARY, is_result
from protoserve.ecg.formats import name_of, parts_of, recordings_in, resolve
from protoserve.errors import InputError
from protoserve.tables.files import SUFFIXES, files_in
from protoserve.tables.textfile import stem_of


class Task(NamedTuple):
    source: Path
    folder: Path
    name: str  # of the result, under `folder`


def _found(given: Path, recordings: bool, encoding: str | None) -> dict[Path, Path]:
    """Each input, and the stem of its result. Those of recordings mirror the folders."""
    files = [resolve(given) if recordings else given]
    if given.is_dir():
        files = recordings_in(given) if recordings else files_in(given, SUFFIXES)
        if not (files := [path for path in files if not is_result(path, given)]):
            what = "recordings" if recordings else "tables or texts"
            raise InputError(f"{given}: there are no {what} in this folder. Check the path.")
    if not recordings:
        return {path: Path(stem_of(path)) for path in files}
    top = given if given.is_dir() else files[0].parent
    parts = (part for file in files for part in parts_of(file, encoding))
    return {path: path.relative_to(top).parent / name_of(path) for path in parts}


def plan(
    inputs: Sequence[Path],
    folder: Path,
    suffix: str,
    recordings: bool = True,
    encoding: str | None = None,
) -> list[Task]:
    """A shared name keeps its suffix, or gets a number."""
    stems: dict[Path, Path] = {}
    for given in inputs:
        stems |= _found(given, recordings, encoding)
    stems = dict({path.resolve(): (path, stem) for path, stem in stems.items()}.values())
    shared = Counter(str(stem).casefold() for stem in stems.values())
    taken, tasks = {SUMMARY}, []
    for path, stem in stems.items():
        wanted = stem.with_name(path.name) if shared[str(stem).casefold()] > 1 else stem
        name = first = shown(str(wanted))  # pandas and DuckDB open no other names
        for number in range(2, len(stems) + 3):
            if f"{name}{suffix}".casefold() not in taken:
                break
            name = f"{first}-{number}"
        taken.add(f"{name}{suffix}".casefold())
        tasks.append(Task(path, folder, Path(name).as_posix() + suffix))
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

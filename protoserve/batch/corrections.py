"""Which corrections file belongs to which recording."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from protoserve.errors import InputWarning, UsageError
from protoserve.signals.formats import CORRECTIONS, name_of, parts_of, recordings_in
from protoserve.tables.files import files_in


def _lies_beside_its_recording(file: Path, name: str) -> bool:
    namesakes = (
        path
        for path in recordings_in(file.parent)
        if path.parent == file.parent and name.startswith(name_of(path))
    )
    return any(name_of(part) == name for path in namesakes for part in parts_of(path))


def _fitting(file: Path, top: Path, name: str, namesakes: Sequence[Path]) -> list[Path]:
    """The recordings beside the file. With none there, those whose folders end as its own do."""
    beside = [path for path in namesakes if path.parent.resolve() == file.parent.resolve()]
    if beside or not namesakes or _lies_beside_its_recording(file, name):
        return beside
    folders = file.parent.relative_to(top).parts
    return [
        path
        for path in namesakes
        if not folders or path.parent.resolve().parts[-len(folders) :] == folders
    ]


def match_corrections(recordings: Sequence[Path], given: Path) -> dict[Path, Path]:
    """Each corrected recording's file. `given` is one file, or a folder of them."""
    if not given.is_dir():
        if len(recordings) > 1:
            raise UsageError(
                f"{given} is for one recording, and there are {len(recordings)}. Pass a folder "
                f"with NAME{CORRECTIONS} for each that has corrections."
            )
        return dict.fromkeys(recordings, given)
    by_name = defaultdict(list)
    for path in recordings:
        by_name[name_of(path)].append(path)
    matched: dict[Path, Path] = {}
    for file in files_in(given, [".csv"]):
        if CORRECTIONS.removesuffix(".csv") not in file.name.lower():
            continue
        name = file.name.removesuffix(CORRECTIONS)
        fitting = _fitting(file, given, name, by_name[name])
        if not fitting:
            warnings.warn(
                f"{file} fits none of these recordings, and was not applied. If it should, name "
                f"it NAME{CORRECTIONS} and put it beside its recording.",
                InputWarning,
                stacklevel=1,
            )
        elif len(fitting) > 1:
            raise UsageError(
                f"{file} fits two recordings, {fitting[0]} and {fitting[1]}. Put it beside its "
                "own, and give that a name of its own there."
            )
        elif fitting[0] in matched:
            raise UsageError(f"{matched[fitting[0]]} and {file} both fit {fitting[0]}. Keep one.")
        else:
            matched[fitting[0]] = file
    return matched

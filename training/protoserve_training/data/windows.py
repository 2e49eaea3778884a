"""Labelled windows, from long recordings and their intervals."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.ecg.annotations import read_annotations
from protoserve.errors import InputError, InputWarning, prefixed
from protoserve.kinds.series import Windows
from protoserve.signals.formats import INTERVALS, name_of, parts_of, recordings_in, resolve
from protoserve.signals.windows import HOPS, cut_windows, default_channels, holds_an_ecg, open_named
from protoserve.tables.files import Columns, Rows
from protoserve.tables.labels import label_of, settled
from protoserve.tables.numbers import decimal_mark_of_times, number
from protoserve.tables.table import read_table
from protoserve_training.recipe import Data, Recipe

_ALL_INTERVALS = INTERVALS[1:]  # one table for a folder
_NAMES = {
    "start": ("start_s", "start", "onset", "time"),
    "end": ("end_s", "end", "stop", "offset"),
    "duration": ("duration_s", "duration"),
    "label": ("label", "class", "description"),
    "recording": ("recording", "record", "file"),
}
_TIMES = (*_NAMES["start"], *_NAMES["end"], *_NAMES["duration"])
_MOST_WINDOWS = 20_000  # of a label, shared out among the recordings
_MOST_SAMPLES, _FEWEST_WINDOWS = 10_000_000, 200  # the same, for long windows
_TURN = 40  # hops in a row that stay together, where there are too few recordings to hold one out


class Interval(NamedTuple):
    start_s: float
    end_s: float
    label: str
    recording: str = ""


def _listed(path: Path, encoding: str | None) -> list[Interval]:
    known = [name for names in _NAMES.values() for name in names]
    header, rows, lines = read_table(path, known, encoding).headed()
    header = ["_".join(re.findall(r"\w+", name.lower())) for name in header]
    timed = [i for i, name in enumerate(header) if name in _TIMES]
    decimal = decimal_mark_of_times([str(row[i]) for row in rows for i in timed if i < len(row)])
    found, places = [], [f"{path}, line {line}" for line in lines]
    for row, line in zip(rows, lines, strict=True):
        cells = dict(zip(header, row, strict=False))
        start, end, duration, label, recording = (
            next((cells[name] for name in names if name in cells), None)
            for names in _NAMES.values()
        )
        start, end, duration = (
            np.nan if (n := number(c, decimal)) is None else n for c in (start, end, duration)
        )
        end = end if end == end else start + duration
        if not 0 <= start < end:
            raise InputError(
                f"line {line} is no interval. Give the columns start_s, end_s and label, with "
                "times in seconds."
            )
        found.append((start, end, label_of(label), label_of(recording) or ""))
    labels = settled([one[2] for one in found], places, ())
    return [
        Interval(*one[:2], label, one[3]) for one, label in zip(found, labels, strict=True) if label
    ]


def _names_of(path: Path) -> set[str]:
    return {path.name.casefold(), name_of(path).casefold()}


def _recordings(folder: Path, encoding: str | None) -> list[Path]:
    files = recordings_in(folder) if folder.is_dir() else [resolve(folder)]
    return [
        one for file in files if file.name != _ALL_INTERVALS for one in parts_of(file, encoding)
    ]


def _check_owners(listed: list[Interval], recordings: list[Path]) -> None:
    """An interval that found no recording would turn its episode into background."""
    for name in dict.fromkeys(one.recording for one in listed):
        owners = [path for path in recordings if not name or name.casefold() in _names_of(path)]
        if len(owners) != 1:
            which = f"the recording {name!r}" if name else "a row that names no recording"
            raise InputError(
                f"{which} fits {len(owners)} of the recordings here. In the column `recording`, "
                f"name one of: {', '.join(path.name for path in recordings[:20])}."
            )


def _intervals(path: Path, fs: float, encoding: str | None) -> list[Interval]:
    own, shared = path.with_name(name_of(path) + INTERVALS), path.with_name(_ALL_INTERVALS)
    for table in filter(Path.is_file, (own, shared)):
        neighbours = [path] if table == own else _recordings(path.parent, encoding)
        with prefixed(table):
            listed = _listed(table, encoding)
            _check_owners(listed, [one for one in neighbours if one.parent == path.parent])
        return [one for one in listed if one.recording.casefold() in {"", *_names_of(path)}]
    changes = read_annotations(path.with_name(f"{name_of(path)}.atr"), fs).changes
    ends = [*(at for at, _ in changes[1:]), np.inf]
    return [
        Interval(at / fs, end / fs, name) for (at, name), end in zip(changes, ends, strict=False)
    ]


def _labelled(folder: Path, encoding: str | None) -> list[Path]:
    paths = _recordings(folder, encoding)
    owned = {path.with_name(name_of(path) + INTERVALS) for path in paths}
    for table in sorted(set(folder.rglob(f"[!.]*{INTERVALS}")) - owned):
        message = f"{table} fits no recording, and is not used. Give it its recording's name."
        warnings.warn(message, InputWarning, stacklevel=1)
    found = [
        path
        for path in paths
        for name in [name_of(path)]
        if any(
            path.with_name(n).is_file() for n in (name + INTERVALS, _ALL_INTERVALS, f"{name}.atr")
        )
    ]
    if not found:
        raise InputError(
            f"{folder}: no recording here has labels. Put NAME{INTERVALS} or NAME.atr beside each."
        )
    return found


def window_settings(data: Data) -> Windows | None:
    if data.window_s is None:
        return None
    fs = data.window_fs or data.fs or Windows.model_fields["fs"].default
    resampling = {"cutoff_hz": 0.45 * fs, "reach_s": 12 / fs, "taper": 5.0, "bridged_s": 5 / fs}
    own = data.model_dump(include={"window_s", "leads", "background", "centred", "scaled"})
    return Windows(**own, resampling=resampling, fs=fs)


def fitted_to_recordings(recipe: Recipe, source: Path) -> Recipe:
    """With the first recording's rate and channels, where the recipe names none."""
    data = recipe.data
    first = _labelled(source, data.columns.encoding)[0]
    leads = data.leads or default_channels(first, data.columns.encoding)
    try:
        fs = data.window_fs or open_named(first, data.fs, leads, data.columns.encoding, None).fs
    except InputError as error:
        raise InputError(str(error).replace("--fs", "--set data.fs=RATE")) from None
    # An ECG's level and size are its electrodes' doing. Another sensor's may be the very class.
    is_ecg = holds_an_ecg(first, leads, data.columns.encoding)
    scaled = data.scaled if "scaled" in data.model_fields_set else is_ecg
    centred = data.centred if "centred" in data.model_fields_set else is_ecg or scaled
    found = {"leads": leads, "window_fs": fs, "centred": centred, "scaled": scaled}
    data = data.model_copy(update=found)
    return recipe.model_copy(update={"data": data})


def _windows(
    path: Path, settings: Windows, fs: float | None, encoding: str | None
) -> Iterator[tuple[int, float, str, Array]]:
    """Those that lie in one interval, or in none, for all but a hop."""
    leads = open_named(path, fs, settings.leads, encoding, settings.fs)
    intervals = _intervals(path, leads.fs, encoding)
    starts, ends = np.array([one[:2] for one in intervals]).reshape(-1, 2).T
    for numbers, values, hop in cut_windows(leads, settings):
        hop_s = hop / leads.fs
        for at, window in zip(numbers.tolist(), values, strict=True):
            shared = np.minimum(ends / hop_s, at + HOPS) - np.maximum(starts / hop_s, at)
            if not (shared > 0).any():
                yield at, at * hop_s, settings.background, window.astype(np.float32)
            elif shared.max() >= HOPS - 1:
                yield at, at * hop_s, intervals[shared.argmax()].label, window.astype(np.float32)


def labelled_windows(
    source: str | Path, settings: Windows, fs: float | None, columns: Columns, every: bool = False
) -> Rows:
    """Unless `every` window is wanted, a long stretch of one label is thinned out."""
    paths = _labelled(Path(source), columns.encoding)
    rows = Rows(str(source), [], [], [], [], [])
    size = settings.window_s * settings.fs * max(len(settings.leads), 1)
    most = max(min(_MOST_WINDOWS, int(_MOST_SAMPLES / size)), _FEWEST_WINDOWS)
    for path in paths:
        found = list(_windows(path, settings, fs, columns.encoding))
        labels = np.array([one[2] for one in found])
        for label in np.unique(labels):
            own = np.flatnonzero(labels == label)
            step = HOPS if every else -(-len(own) * len(paths) // most)
            for at, time, name, window in (found[i] for i in own[::step]):
                rows.inputs.append(window)
                rows.labels.append(name)
                rows.ids.append(len(rows.ids))
                rows.places.append(f"{path}, {time:.1f} s")
                rows.groups.append(str(path) + f" {at // _TURN}" * (len(paths) < 4))
    if not rows.inputs:
        raise InputError(f"{source}: no recording is as long as a window. Lower data.window_s.")
    return rows

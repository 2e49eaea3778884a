"""Labelled windows, from long recordings and their intervals."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.ecg.formats import INTERVALS, name_of, parts_of, recordings_in, resolve
from protoserve.ecg.formats.annotations import read_annotations
from protoserve.ecg.windows import HOPS, cut_windows, open_named
from protoserve.errors import InputError
from protoserve.kinds.series import Windows
from protoserve.tables.files import Columns, Rows
from protoserve.tables.labels import label_of, settled
from protoserve.tables.numbers import decimal_mark, number
from protoserve.tables.table import read_table

_ALL_INTERVALS = INTERVALS[1:]  # one table for a folder
_NAMES = {
    "start": ("start_s", "start", "onset", "time"),
    "end": ("end_s", "end", "stop", "offset"),
    "duration": ("duration_s", "duration"),
    "label": ("label", "class", "description"),
    "recording": ("recording", "record", "file"),
}
_MOST_WINDOWS = 20_000  # of a label, shared out among the recordings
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
    decimal = decimal_mark([c for row in rows for c in row if isinstance(c, str) and number(c)])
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


def _intervals(path: Path, fs: float, encoding: str | None) -> list[Interval]:
    own, shared = path.with_name(name_of(path) + INTERVALS), path.with_name(_ALL_INTERVALS)
    for table in filter(Path.is_file, (own, shared)):
        try:
            listed = _listed(table, encoding)
        except InputError as error:
            raise InputError(f"{table}: {str(error).removeprefix(f'{table}, ')}") from None
        return [one for one in listed if one.recording in ("", path.name, name_of(path))]
    changes = read_annotations(path.with_name(f"{name_of(path)}.atr"), fs).changes
    ends = [*(at for at, _ in changes[1:]), np.inf]
    return [
        Interval(at / fs, end / fs, name) for (at, name), end in zip(changes, ends, strict=False)
    ]


def _labelled(folder: Path, encoding: str | None) -> list[Path]:
    files = recordings_in(folder) if folder.is_dir() else [resolve(folder)]
    paths = [
        one for file in files if file.name != _ALL_INTERVALS for one in parts_of(file, encoding)
    ]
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


def _windows(
    path: Path, settings: Windows, fs: float | None, encoding: str | None
) -> Iterator[tuple[int, float, str, Array]]:
    """Those that lie in one interval, or in none, for all but a hop."""
    leads = open_named(path, fs, settings.leads, encoding)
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
    for path in paths:
        found = list(_windows(path, settings, fs, columns.encoding))
        labels = np.array([one[2] for one in found])
        for label in np.unique(labels):
            own = np.flatnonzero(labels == label)
            step = HOPS if every else -(-len(own) * len(paths) // _MOST_WINDOWS)
            for at, time, name, window in (found[i] for i in own[::step]):
                rows.inputs.append(window)
                rows.labels.append(name)
                rows.ids.append(len(rows.ids))
                rows.places.append(f"{path}, {time:.1f} s")
                rows.groups.append(str(path) + f" {at // _TURN}" * (len(paths) < 4))
    if not rows.inputs:
        raise InputError(f"{source}: no recording is as long as a window. Lower data.window_s.")
    return rows

"""The formats of brain research, which often hold an ECG: BrainVision, FIF and EEGLAB, by MNE."""

import re
import warnings
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from protoserve._core.arrays import Array
from protoserve.errors import InputError, needing
from protoserve.signals.formats.containers import read_matlab
from protoserve.signals.formats.recording import BLOCK, Channel, Channels, start_in
from protoserve.tables.textfile import head_of

_VOLTS = 1e3  # MNE gives volts, in millivolts
_READERS = {".vhdr": "read_raw_brainvision", ".fif": "read_raw_fif", ".set": "read_raw_eeglab"}


def companions(path: Path) -> list[Path]:
    """The files that it names, or that go with it by their name."""
    if path.suffix.lower() == ".set":
        return [one for one in [path.with_suffix(".fdt")] if one.is_file()]
    header = head_of(path).decode(errors="replace") if path.suffix.lower() == ".vhdr" else ""
    names = re.findall(r"(?im)^\s*(?:Data|Marker)File\s*[=:]\s*(.*?)\s*$", header)
    return [path.parent / name for name in names if name]


def _check_beside(path: Path, files: list[Path]) -> None:
    if any(file.parent.resolve() != path.parent.resolve() for file in files):
        raise InputError("it names a file outside its own folder. Put its files side by side.")


def _raw(path: Path) -> Any:
    with needing("formats", "BrainVision, FIF or EEGLAB"):
        import mne
    suffix = path.suffix.lower()
    _check_beside(path, companions(path))
    if suffix == ".set":
        read_matlab(path)  # for its limits on size and nesting, which MNE lacks
    with warnings.catch_warnings(action="ignore"):
        raw = getattr(mne.io, _READERS[suffix])(path, preload=False, verbose="critical")
    _check_beside(path, [Path(name) for name in raw.filenames if name])
    return raw


def open_neuro(path: Path) -> Channels:
    raw = _raw(path)
    step = max(BLOCK // len(raw.ch_names), 1)

    def blocks(lead: int) -> Iterator[Array]:
        for first in range(0, raw.n_times, step):
            yield raw.get_data([lead], first, first + step, verbose="critical")[0]

    def channel(lead: int, _: list[str]) -> Channel:
        is_in_volts = raw.get_channel_types([lead])[0] in ("ecg", "eeg", "eog", "emg", "bio")
        return Channel(raw.info["sfreq"], _VOLTS if is_in_volts else None, partial(blocks, lead))

    kinds = raw.get_channel_types()
    names = [
        f"ECG {name}" if kind == "ecg" and "ecg" not in name.lower() else name
        for name, kind in zip(raw.ch_names, kinds, strict=True)
    ]
    began = raw.info["meas_date"]
    if began and path.suffix.lower() == ".fif":
        began += timedelta(seconds=raw.first_time)
    elif began:
        began = began.replace(tzinfo=None)  # the others state local time, which MNE calls UTC
    return Channels(names, channel, began and start_in(began.isoformat()))

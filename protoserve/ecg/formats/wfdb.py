"""WFDB records, single or multi-segment."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from protoserve._core.arrays import Array
from protoserve.ecg.formats.leads import choose_lead, other_leads
from protoserve.ecg.formats.recording import (
    BLOCK,
    Recording,
    gap,
    millivolts_in,
    settled_rate,
    start_in,
)
from protoserve.errors import InputError

_BYTES = {
    "8": 1,
    "80": 1,
    "16": 2,
    "61": 2,
    "160": 2,
    "24": 3,
    "32": 4,
    "212": 1.5,
    "310": 4 / 3,
    "311": 4 / 3,
}
_BITS = {"80": 8, "508": 8, "310": 10, "311": 10, "212": 12, "24": 24, "524": 24, "32": 32}
_FLAC = ("508", "516", "524")
_LARGEST_HEADER_BYTES = 4 << 20
_MOST_PER_FRAME = 10_000


def _beside(header: Path, name: str) -> Path:
    if not re.fullmatch(r"[\w-][\w.-]*", name):
        raise InputError(f"its header names {name[:60]!r}, which is not a file beside it.")
    if not (header.parent / name).is_file():
        raise InputError(f"its header names {name}, which is missing. Put it beside the header.")
    return header.parent / name


def _fields(path: Path) -> list[list[str]]:
    """The words on each line of a header, less comments and blank lines."""
    lines = [line.split() for line in path.read_text("ascii", "ignore").splitlines()]
    return [line for line in lines if line and not line[0].startswith("#")]


def _header(path: Path) -> Any:
    import wfdb

    # fsspec, which wfdb opens files with, would read these as a chain of URLs or as a pattern.
    if "::" in str(path.resolve()):
        raise InputError("wfdb cannot open a path with '::' in it. Rename it.")
    if path.stat().st_size > _LARGEST_HEADER_BYTES:
        raise InputError("it is too large to be a WFDB header. Give the .hea file.")
    lines = _fields(path)
    count = lines[0][0].partition("/")[2] or lines[0][1] if lines and len(lines[0]) > 1 else ""
    if not count.isdigit() or int(count) != len(lines) - 1:
        raise InputError(
            "its header is incomplete: the lines do not match its count. Copy it again."
        )
    for name, *_ in lines[1:]:
        if name != "~":
            _beside(path, f"{name}.hea" if "/" in lines[0][0] else name)
    return wfdb.rdheader(str(path.resolve().with_suffix("")))


def segments_of(path: Path) -> list[str]:
    """The names of the records that a multi-segment header is made of."""
    lines = _fields(path)
    return [line[0] for line in lines[1:]] if lines and "/" in lines[0][0] else []


def record_files(header: Path) -> list[Path]:
    """A header and the files that it names, those of its segments too."""
    segments = [header.parent / f"{name}.hea" for name in segments_of(header)]
    headers = [header, *filter(Path.is_file, segments)]
    named = [header.parent / line[0] for one in headers for line in _fields(one)[1:]]
    return list(dict.fromkeys([*headers, *filter(os.path.isfile, named)]))


def _frames_held(path: Path, header: Any, channel: int) -> int:
    file, form = _beside(path, header.file_name[channel]), header.fmt[channel]
    if form in _FLAC:
        import soundfile

        return int(soundfile.info(str(file)).frames // header.samps_per_frame[channel])
    if form not in _BYTES:
        raise InputError(f"WFDB has no signal format {form}. Check the header.")
    names = zip(header.file_name, header.samps_per_frame, strict=True)
    width = _BYTES[form] * sum(count or 1 for name, count in names if name == file.name)
    return int((file.stat().st_size - (header.byte_offset[channel] or 0)) / width + 1e-6)


def _read(path: Path, header: Any, channel: int) -> Iterator[Array]:
    import wfdb

    held = _frames_held(path, header, channel)
    frames = header.sig_len or held
    if held < frames:
        raise InputError(
            f"{header.file_name[channel]} is truncated: it holds {max(held, 0):,} of "
            f"{frames:,} samples. Copy it again."
        )
    width = sum(count or 1 for count in header.samps_per_frame)
    if width > _MOST_PER_FRAME or (header.skew[channel] or 0) > frames:
        raise InputError("its header claims more than the file holds. Check the header.")
    # wfdb cannot start part-way into first differences, or into a record of unstated length.
    step = (
        frames if header.fmt[channel] == "8" or not header.sig_len else max(2 * BLOCK // width, 1)
    )
    total = 0
    for start in range(0, frames, max(step, 1)):
        digital = wfdb.rdrecord(
            str(path.resolve().with_suffix("")),
            sampfrom=start,
            sampto=min(start + step, frames) if header.sig_len else None,
            channels=[channel],
            physical=False,
            smooth_frames=False,
            return_res=32,
        ).e_d_signal[0]
        total += int(digital.sum(dtype=np.int64))
        physical = (digital - float(header.baseline[channel] or 0)) / (
            header.adc_gain[channel] or 200
        )
        physical[digital == -(1 << _BITS.get(header.fmt[channel], 16) - 1)] = np.nan
        yield physical
    stated = header.checksum[channel]
    if stated and held == frames and not header.skew[channel] and (total - stated) % 65536:
        raise InputError(
            f"{header.file_name[channel]} does not match the checksum in its header. Copy it "
            "again or, if you changed it on purpose, set the checksum to 0."
        )


def _millivolts(path: Path, header: Any, channel: int) -> float | None:
    """A gain that is 0 or left out means an uncalibrated signal, and wfdb reads it as 200."""
    gain = "".join(_fields(path)[1 + channel][2:3])
    calibrated = re.match(r"[-+0.]*[1-9]", gain)
    return millivolts_in(header.units[channel] or "mV") if calibrated else None


def open_wfdb(path: Path, fs: float | None, lead: str | None) -> Recording:
    top = _header(path)
    segments = [(path, top, top.sig_len)]
    if names := segments_of(path):
        paths = [path.with_name(f"{name}.hea") for name in names]
        if any(name != "~" and segments_of(one) for name, one in zip(names, paths, strict=True)):
            raise InputError("a segment is itself made of segments, which WFDB does not allow.")
        segments = [
            (one, None if name == "~" else _header(one), length)
            for name, one, length in zip(names, paths, top.seg_len, strict=True)
        ]
    layout = next((header for _, header, _ in segments if header is not None), None)
    leads = [name or "" for name in layout.sig_name or []] if layout else []
    chosen = choose_lead(leads, lead)
    per_frame = layout.samps_per_frame[chosen] or 1 if layout else 1
    rate = settled_rate(top.fs * per_frame, fs)

    def blocks() -> Iterator[Array]:
        for one, header, length in segments:
            if not names:
                yield from _read(one, header, chosen)
            elif length and header is not None and leads[chosen] in header.sig_name:
                yield from _read(one, header, header.sig_name.index(leads[chosen]))
            else:
                yield from gap(length * per_frame, rate)

    name = leads[chosen] or f"channel {chosen + 1}"
    start = top.base_time and start_in(f"{top.base_date or ''} {top.base_time}")
    headers = [(one, header) for one, header, _ in segments if header is not None]
    scales = {
        _millivolts(one, header, header.sig_name.index(leads[chosen]) if names else chosen)
        for one, header in headers
        if not names or (header.sig_len and leads[chosen] in header.sig_name)
    }
    millivolts = scales.pop() if len(scales) == 1 else None
    return Recording(rate, name, blocks, other_leads(leads, chosen), start, millivolts)

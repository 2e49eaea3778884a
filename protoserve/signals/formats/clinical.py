"""ISHNE, DICOM and BIOPAC. No field about the patient is ever read."""

import logging
import os
import re
import struct
import warnings
from collections.abc import Callable, Iterator
from datetime import UTC
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from protoserve._core.arrays import Array
from protoserve.errors import InputError, needing
from protoserve.signals.clock import Clock
from protoserve.signals.formats.recording import (
    BLOCK,
    Channel,
    Channels,
    cut_short,
    in_blocks,
    millivolts_in,
)
from protoserve.tables.textfile import MAX_HELD_BYTES, check_unpacked, open_bytes
from protoserve.tables.times import start_in

# The fields of its fixed header, with the patient's skipped.
_ISHNE = struct.Struct("<14xi4xi112x3H6x3Hh12h24x12h42xH")
_ISHNE_LEADS = ["", "", "ECG X", "ECG Y", "ECG Z", "I", "II", "III", "aVR", "aVL", "aVF", "V1"]
_ISHNE_LEADS += ["V2", "V3", "V4", "V5", "V6", "ECG ES", "ECG AS", "ECG AI"]
_LEAD_FAULT = -32768


def open_ishne(path: Path) -> Channels:
    with open_bytes(path) as file:
        fields = _ISHNE.unpack(file.read(_ISHNE.size))
        size = file.seek(0, os.SEEK_END)
    stated, offset, day, month, year, hour, minute, second, count = fields[:9]
    codes, nanovolts, fs = fields[9:21], fields[21:33], fields[33]
    if not (0 < count <= len(codes) and _ISHNE.size <= offset <= size):
        raise InputError("its header is damaged. Export it again.")
    held = (size - offset) // (2 * count)
    is_short = held < stated != held * count  # some writers count the samples of all leads

    def blocks(lead: int) -> Iterator[Array]:
        with open_bytes(path) as file:
            file.seek(offset)
            for first in range(0, held, step := BLOCK // count):
                raw = file.read(2 * count * min(step, held - first))
                values = np.frombuffer(raw, "<i2")[lead::count]
                yield np.where(values == _LEAD_FAULT, np.float32(np.nan), values)

    def channel(lead: int, notes: list[str]) -> Channel:
        notes += [cut_short(held, stated)] * is_short
        return Channel(fs, max(nanovolts[lead], 0) / 1e6 or None, partial(blocks, lead))

    known, clock = dict(enumerate(_ISHNE_LEADS)), f"{hour:02}:{minute:02}:{second:02}"
    names = [known.get(code) or f"ECG {i + 1}" for i, code in enumerate(codes[:count])]
    start = start_in(f"{year:04}-{month:02}-{day:02} {clock}")
    start = start or (start_in(clock) if clock.strip("0:") else None)
    return Channels(names, channel, Clock(start))


def _dicom_group(dataset: Any, index: int) -> Channels:
    from pydicom.valuerep import DT
    from pydicom.waveforms.numpy_handler import multiplex_array

    group = dataset.WaveformSequence[index]
    definitions = group.ChannelDefinitionSequence

    def coded(definition: Any, sequence: str, field: str) -> str:
        return next((str(code.get(field, "")) for code in definition.get(sequence, [])), "")

    def channel(lead: int, _: list[str]) -> Channel:
        unit = coded(definitions[lead], "ChannelSensitivityUnitsSequence", "CodeValue")
        samples = dataset.waveform_array(index)[:, lead]
        if padding := group.get("WaveformPaddingValue"):
            stored = multiplex_array(dataset, index, as_raw=True)[:, lead]
            samples = np.where(stored == np.frombuffer(padding, stored.dtype)[0], np.nan, samples)
        return Channel(
            float(group.SamplingFrequency), millivolts_in(unit), partial(in_blocks, samples)
        )

    names = [
        coded(one, "ChannelSourceSequence", "CodeMeaning") or str(one.get("ChannelLabel", ""))
        for one in definitions
    ]
    taken = str(dataset.get("AcquisitionDateTime", ""))
    start = DT(taken).isoformat() if taken[:12].isdigit() and len(taken) >= 12 else taken
    # Such as "Lead II (Einthoven)", or "aVF, augmented voltage, foot".
    short = [re.split(r" \(|,", name)[0].removeprefix("Lead ") for name in names]
    return Channels(short, channel, Clock.stated(start))


def dicom_groups(path: Path, _: str | None) -> list[Callable[[], Channels]]:
    """A median beat, which the device derived, is no recording."""
    with needing("formats", "DICOM"):
        import pydicom
    with open_bytes(path) as file, warnings.catch_warnings(action="ignore"):
        if pydicom.uid.DeflatedExplicitVRLittleEndian.encode() in file.read(4096):
            raise InputError("it is deflated DICOM, of unknown size. Save it uncompressed.")
        check_unpacked(path, file.seek(0, os.SEEK_END), MAX_HELD_BYTES // 4)
        file.seek(0)
        wanted = ["WaveformSequence", "AcquisitionDateTime"]
        dataset = pydicom.dcmread(file, specific_tags=wanted, force=True)
    groups = list(enumerate(dataset.get("WaveformSequence", [])))
    if not groups:
        raise InputError("it is DICOM with no waveform, perhaps a picture. Export the signal.")
    taken = [i for i, group in groups if group.get("WaveformOriginality") != "DERIVED"]
    return [partial(_dicom_group, dataset, i) for i in taken or [0]]


def open_biopac(path: Path) -> Channels:
    with needing("formats", "BIOPAC"):
        from bioread.reader import Reader
    logging.getLogger("bioread").setLevel(logging.CRITICAL)  # its errors become ours
    with open_bytes(path) as file:
        headers = Reader.read_headers(file).datafile
    if headers is None:
        raise ValueError("no channels")
    check_unpacked(path, 8 * max(one.point_count for one in headers.channels), MAX_HELD_BYTES)

    def channel(lead: int, _: list[str]) -> Channel:
        with open_bytes(path) as file:
            one = Reader.read(file, [lead]).datafile.channels[lead]
        blocks = partial(in_blocks, one.data)
        return Channel(one.samples_per_second, millivolts_in(one.units), blocks)

    began = headers.earliest_marker_created_at if headers.event_markers else None
    names = [one.name.strip() for one in headers.channels]
    return Channels(names, channel, Clock(began and began.replace(tzinfo=UTC).isoformat()))

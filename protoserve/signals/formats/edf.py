"""EDF, EDF+ and BDF, read a few data records at a time.

The EDF libraries load or map a whole file, and give an interrupted recording without its gaps. The
header's patient and recording fields are never decoded.
"""

import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from protoserve._core.arrays import Array
from protoserve.errors import InputError
from protoserve.signals.clock import Clock
from protoserve.signals.formats.recording import (
    BLOCK,
    Channel,
    Channels,
    cut_short,
    gap,
    millivolts_in,
)
from protoserve.tables.numbers import number
from protoserve.tables.textfile import open_bytes

_HEADER_BYTES = 256  # for the file, and again for each signal
_LABEL, _UNIT, _SAMPLES = (0, 16), (96, 8), (216, 8)
_PHYSICAL_MIN, _PHYSICAL_MAX, _DIGITAL_MIN, _DIGITAL_MAX = (104, 8), (112, 8), (120, 8), (128, 8)


def _number(field: bytes | str) -> float:
    text = field.decode("latin-1") if isinstance(field, bytes) else field
    value = number(text.strip(" \0"))
    if value is None or not np.isfinite(value):
        raise InputError("its header is not EDF or BDF: a number is missing. Export it again.")
    return value


def _samples(raw: Array, width: int) -> Array:
    """Little-endian integers of two or three bytes."""
    if width == 2:
        return np.ascontiguousarray(raw).view("<i2")
    padded = np.zeros((raw.size // 3, 4), dtype=np.uint8)
    padded[:, 1:] = raw.reshape(-1, 3)
    return np.asarray((padded.view("<i4") >> 8).reshape(len(raw), -1))


def _onset_s(annotations: Array) -> float:
    found = re.match(rb"[+-]\d+(\.\d*)?(?=\x14)", annotations.tobytes())
    if not found:
        raise InputError("a data record has no start time, which EDF+D requires. Export it again.")
    return float(found[0])


def _clock(field: bytes) -> Clock:
    """The first day of 1985 is what an anonymised file has, and midnight too if it is all gone."""
    numbers = re.findall(r"\d\d", field.decode("latin-1"))
    if len(numbers) != 6 or numbers == ["01", "01", "85", "00", "00", "00"]:
        return Clock()
    day, month, year = numbers[:3]
    date = f"{19 if year >= '85' else 20}{year}-{month}-{day} " * (
        numbers[:3] != ["01", "01", "85"]
    )
    return Clock.stated(date + ":".join(numbers[3:]))


def open_edf(path: Path) -> Channels:
    with open_bytes(path) as file:
        top = file.read(_HEADER_BYTES)
        count = max(int(_number(top[252:256])), 0)
        table = file.read(count * _HEADER_BYTES)
        start = _HEADER_BYTES * (count + 1)
        size = file.seek(0, os.SEEK_END) - start
    if size < 0:
        raise InputError("it is truncated inside its header. Copy it again.")

    def column(offset: int, length: int) -> list[str]:
        fields = table[offset * count :][: length * count].decode("latin-1")
        return [fields[i : i + length].strip(" \0") for i in range(0, len(fields), length)]

    width, names = 3 if top[0] == 0xFF else 2, column(*_LABEL)
    lengths = [int(_number(field)) for field in column(*_SAMPLES)]
    notes = [i for i, name in enumerate(names) if name in ("EDF Annotations", "BDF Annotations")]
    signals = [i for i in range(count) if i not in notes]
    duration_s = _number(top[244:252])
    if min(lengths, default=0) < 0 or not sum(lengths) or not duration_s > 0:
        raise InputError("its header gives a data record no length. Export it again.")
    edges = np.cumsum([0, *lengths]) * width
    stated, held = int(_number(top[236:244])), size // int(edges[-1])
    records = min(stated, held) if stated > 0 else held  # -1 while a recorder is still writing
    interrupted = top[192:197] in (b"EDF+D", b"BDF+D") and bool(notes)

    def blocks(chosen: int, own_fs: float, sign: float) -> Iterator[Array]:
        step, written, origin_s = max(4 * BLOCK // int(edges[-1]), 1), 0, None
        with open_bytes(path) as file:
            file.seek(start)
            for first in range(0, records, step):
                raw = np.frombuffer(file.read(min(step, records - first) * edges[-1]), np.uint8)
                raw = raw.reshape(-1, edges[-1])
                values = _samples(raw[:, edges[chosen] : edges[chosen + 1]], width) * np.float32(
                    sign
                )
                if not interrupted:
                    yield values.reshape(-1)
                    continue
                unsent = 0
                for i, record in enumerate(raw):
                    onset_s = _onset_s(record[edges[notes[0]] : edges[notes[0] + 1]])
                    origin_s = onset_s if origin_s is None else origin_s
                    if (missing := round((onset_s - origin_s) * own_fs) - written) > 0:
                        yield values[unsent:i].reshape(-1)
                        yield from gap(missing, own_fs)
                        unsent, written = i, written + missing
                    written += lengths[chosen]
                yield values[unsent:].reshape(-1)

    def channel(place: int, warnings: list[str]) -> Channel:
        warnings += [cut_short(held, stated, "data records")] * (stated > held)

        def span(low: tuple[int, int], high: tuple[int, int]) -> float:
            return _number(column(*high)[chosen]) - _number(column(*low)[chosen])

        chosen = signals[place]
        own_fs, physical = lengths[chosen] / duration_s, span(_PHYSICAL_MIN, _PHYSICAL_MAX)
        if millivolts := millivolts_in(column(*_UNIT)[chosen]):
            digital = span(_DIGITAL_MIN, _DIGITAL_MAX)
            millivolts = millivolts * abs(physical / digital) if physical and digital else None
        sign = 1.0 if physical >= 0 else -1.0
        return Channel(own_fs, millivolts, partial(blocks, chosen, own_fs, sign))

    return Channels([names[i] for i in signals], channel, _clock(top[168:184]))

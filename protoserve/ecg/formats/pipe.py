"""Samples from a pipe, handed on as soon as they arrive."""

import io
import re
from collections.abc import Iterator

import numpy as np

from protoserve._core.arrays import Array
from protoserve.ecg.formats.dialect import MISSING
from protoserve.errors import InputError

_LONGEST_LINE = 1 << 16


def _sample(line: str) -> float | None:
    cell = line.strip().strip('"\ufeff')
    if cell in MISSING:
        return np.nan
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def piped_samples(pipe: io.BufferedIOBase) -> Iterator[Array]:
    """One number to a line. Comments, and titles above the first number, are skipped."""
    rest, number, started = b"", 0, False
    while True:
        chunk = pipe.read1(_LONGEST_LINE)
        *lines, rest = (rest + (chunk or b"\n" * bool(rest))).split(b"\n")
        samples = []
        for raw in lines:
            number += 1
            line = raw.decode(errors="replace")
            if line.lstrip().startswith("#") or not (started or line.strip()):
                continue
            if (sample := _sample(line)) is not None:
                samples.append(sample)
                started = True
            elif started or not re.search(r"[^\W\deE]", line):
                yield np.array(samples)
                raise InputError(
                    f"standard input, line {number}: expected one number. Pipe one lead alone."
                )
        if len(rest) > _LONGEST_LINE:
            raise InputError("standard input: a line is very long. Write one sample to a line.")
        yield np.array(samples)
        if not chunk:
            return

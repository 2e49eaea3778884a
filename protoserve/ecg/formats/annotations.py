"""WFDB annotation files, and the AAMI classes of their symbols."""

import hashlib
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.errors import InputError, first_line

LABELS = ("N", "S", "V", "F", "Q")
_SYMBOLS = {"N": "NLRej", "S": "AaJS", "V": "VE", "F": "F", "Q": "/fQ"}
_CLASSES = {symbol: LABELS.index(label) for label in LABELS for symbol in _SYMBOLS[label]}
_CODES = {"N": 1, "S": 9, "V": 5, "F": 6, "Q": 13}
_NOISE, _NOTE, _SKIP, _SUBTYPE, _TEXT = 14, 22, 59, 61, 63
_FOREVER = 2**62
_SIGNED = "protoserve "  # wfdb never gets past a note of its own that starts with "## "


class Reference(NamedTuple):
    samples: Array
    labels: Array  # index into LABELS
    fibrillation: Array  # (stretch, 2): atrial fibrillation
    flutter: Array  # (stretch, 2): ventricular flutter, which ANSI/AAMI EC57 leaves out
    fs: float | None


def _stretches(changes: list[tuple[int, bool]]) -> Array:
    edges: list[int] = []
    for sample, inside in changes:
        if inside != len(edges) % 2:
            edges.append(sample)
    return np.array(edges + [_FOREVER] * (len(edges) % 2), dtype=np.int64).reshape(-1, 2)


def within(samples: Array, stretches: Array) -> Array:
    return np.asarray(np.searchsorted(stretches.reshape(-1), samples, side="right") % 2 == 1)


def read_annotations(path: Path) -> Reference:
    import wfdb

    if not path.is_file():
        raise InputError(f"{path}: no such annotation file. Check the path.")
    try:
        found = wfdb.rdann(str(path.resolve().with_suffix("")), path.suffix[1:])
    except Exception as error:
        raise InputError(
            f"{path}: it is not a WFDB annotation file ({first_line(error)})."
        ) from None
    marks = list(zip(found.sample.tolist(), found.symbol, found.aux_note, strict=True))
    beats = np.array([(at, _CLASSES[s]) for at, s, _ in marks if s in _CLASSES], np.int64).reshape(
        -1, 2
    )
    return Reference(
        beats[:, 0],
        beats[:, 1],
        _stretches([(at, note.startswith("(AFIB")) for at, s, note in marks if s == "+"]),
        _stretches([(at, s == "[") for at, s, _ in marks if s in ("[", "]")]),
        found.fs,
    )


def _word(code: int, value: int) -> bytes:
    return struct.pack("<H", code << 10 | value)


def _text(words: str) -> bytes:
    return _word(_TEXT, len(words)) + words.encode() + b"\0" * (len(words) % 2)


def _note(words: str) -> bytes:
    return _word(_NOTE, 0) + _text(words)


def _signature(body: bytes) -> bytes:
    return _note(_SIGNED + hashlib.sha256(body).hexdigest()[:16])


def encode_annotations(
    samples: Array, labels: list[str], unreadable: list[tuple[int, int]], fs: float
) -> bytes:
    """Beats, with `~` at both ends of each unreadable stretch, in the MIT format.

    `wfdb.wrann` refuses an empty list and most file names, so the few bytes are packed here.
    """
    out = bytearray()
    marks = [
        (at, _CODES.get(label, _CODES["Q"]), 0)
        for at, label in zip(samples.tolist(), labels, strict=True)
    ]
    for start, end in unreadable:
        marks += [(start, _NOISE, 0xFF), (end, _NOISE, 0)]
    now = 0
    for at, code, subtype in sorted(marks):
        while at - now > 1023:
            skip = min(at - now, 2**31 - 1)
            out += _word(_SKIP, 0) + struct.pack("<HH", skip >> 16, skip & 0xFFFF)
            now += skip
        out += _word(code, at - now) + (_word(_SUBTYPE, subtype) if subtype else b"")
        now = at
    body = bytes(out + _word(0, 0))
    return _note(f"## time resolution: {fs:.12g}") + _signature(body) + body


def is_ours(content: bytes) -> bool:
    """Whether an annotation file is just as `encode_annotations` made it."""
    start = content.find(_SIGNED.encode(), 0, 100) - 4  # two words lead a note
    end = start + len(_signature(b""))
    return start > 0 and content[start:end] == _signature(content[end:])

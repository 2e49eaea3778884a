"""WFDB annotation files, and the AAMI classes of their symbols."""

import hashlib
import struct
from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.errors import InputError, beyond_slim, first_line

LABELS = ("N", "S", "V", "F", "Q")
ARTEFACT = "artefact"  # a person's label for what is no beat
_SYMBOLS = {"N": "NLRBejn", "S": "AaJS", "V": "VEr", "F": "F", "Q": "/fQ?"}
_ESCAPES = "ejn"  # supraventricular escape beats: N in the literature, and S for WFDB's bxb
_CLASSES = {symbol: LABELS.index(label) for label in LABELS for symbol in _SYMBOLS[label]}
_CODES = {"N": 1, "S": 9, "V": 5, "F": 6, "Q": 13, ARTEFACT: 16}
_NOISE, _NOTE, _RHYTHM, _FLUTTER_ON, _FLUTTER_OFF = 14, 22, 28, 32, 33
_SKIP, _SUBTYPE, _TEXT = 59, 61, 63
# WFDB's names for the labels of episodes. It has none for a pause, a flatline or a tachycardia.
_RHYTHMS = {
    "VF": "VF",
    "VT": "VT",
    "pause": "PAUSE",
    "flatline": "FLAT",
    "AF": "AFIB",
    "SVT": "SVTA",
    "bradycardia": "SBR",
    "tachycardia": "TACH",
    "bigeminy": "B",
    "trigeminy": "T",
    "paced": "P",
    None: "N",
}
_FOREVER = 2**62
_SIGNED = "protoserve "  # wfdb never gets past a note of its own that starts with "## "


class Reference(NamedTuple):
    samples: Array
    labels: Array  # index into LABELS
    fibrillation: Array  # (stretch, 2): atrial fibrillation
    flutter: Array  # (stretch, 2): ventricular flutter, which ANSI/AAMI EC57 leaves out
    fs: float | None
    changes: Sequence[tuple[int, str]] = ()  # of rhythm, by the annotators' name, such as AFIB
    escapes: Sequence[int] = ()  # which of the beats are supraventricular escapes

    def during(self, *names: str) -> Array:
        """(stretch, 2): where the rhythm is any of these."""
        return _stretches([(at, name in names) for at, name in self.changes])


def _stretches(changes: list[tuple[int, bool]]) -> Array:
    edges: list[int] = []
    for sample, inside in changes:
        if inside != len(edges) % 2:
            edges.append(sample)
    return np.array(edges + [_FOREVER] * (len(edges) % 2), dtype=np.int64).reshape(-1, 2)


def within(samples: Array, stretches: Array) -> Array:
    return np.asarray(np.searchsorted(stretches.reshape(-1), samples, side="right") % 2 == 1)


def read_annotations(path: Path, fs: float | None = None) -> Reference:
    """With `fs`, its samples are at that rate, whatever the file's own time resolution."""
    with beyond_slim("Reading annotations"):
        import wfdb

    if not path.is_file():
        raise InputError(f"{path}: no such annotation file. Check the path.")
    try:
        found = wfdb.rdann(str(path.resolve().with_suffix("")), path.suffix[1:])
    except Exception as error:
        raise InputError(
            f"{path}: it is not a WFDB annotation file ({first_line(error)})."
        ) from None
    samples = found.sample * (fs / found.fs if fs and found.fs else 1)
    marks = list(
        zip(samples.round().astype(np.int64).tolist(), found.symbol, found.aux_note, strict=True)
    )
    beats = np.array([(at, _CLASSES[s]) for at, s, _ in marks if s in _CLASSES], np.int64).reshape(
        -1, 2
    )
    changes = [(at, note.strip("(\0 ")) for at, s, note in marks if s == "+"]
    brackets = [(at, s == "[") for at, s, _ in marks if s in ("[", "]")]
    if not any(name.startswith("VF") for _, name in changes):  # some sets mark it by these alone
        changes = sorted(changes + [(at, "VF" if opens else "N") for at, opens in brackets])
    return Reference(
        beats[:, 0],
        beats[:, 1],
        _stretches([(at, name == "AFIB") for at, name in changes]),
        _stretches(brackets),
        fs or found.fs,
        changes,
        [i for i, s in enumerate(s for _, s, _ in marks if s in _CLASSES) if s in _ESCAPES],
    )


def _word(code: int, value: int) -> bytes:
    return struct.pack("<H", code << 10 | value)


def _text(words: str) -> bytes:
    return _word(_TEXT, len(words)) + words.encode() + b"\0" * (len(words) % 2)


def _note(words: str) -> bytes:
    return _word(_NOTE, 0) + _text(words)


def _signature(body: bytes) -> bytes:
    return _note(_SIGNED + hashlib.sha256(body).hexdigest()[:16])


def _marks(
    samples: Array,
    labels: list[str],
    unreadable: list[tuple[int, int]],
    changes: list[tuple[int, str | None]],
    notes: Mapping[int, str],
) -> list[tuple[int, int, bytes]]:
    """Each one's sample, its code, and the words that follow it. A change comes before a beat."""
    gaps = np.array(unreadable, np.int64).reshape(-1, 2)
    # WFDB's bxb ends an unreadable stretch only if its closing mark is the very next annotation.
    marks = [
        mark
        for start, end in unreadable
        for mark in ((start, _NOISE, _word(_SUBTYPE, 0xFF)), (end, _NOISE, b""))
    ]
    moved = {}
    for at, label in changes:
        inside = gaps[(gaps[:, 0] <= at) & (at < gaps[:, 1])]
        moved[int(inside[:, 1].max(initial=at))] = label
    before = None
    for at, label in moved.items():
        marks += [(at, _FLUTTER_OFF, b"")] * (before == "VF")
        marks += [(at, _RHYTHM, _text(f"({_RHYTHMS[label]}"))]
        marks += [(at, _FLUTTER_ON, b"")] * (label == "VF")
        before = label
    for at, beat in compress(zip(samples.tolist(), labels, strict=True), ~within(samples, gaps)):
        marks.append((at, _CODES.get(beat, _CODES["Q"]), _text(notes[at]) if at in notes else b""))
    return sorted(marks, key=lambda mark: mark[0])


def encode_annotations(
    samples: Array,
    labels: list[str],
    unreadable: list[tuple[int, int]],
    changes: list[tuple[int, str | None]],
    fs: float,
    notes: Mapping[int, str],
) -> bytes:
    """Beats, `+` at changes of rhythm, and `~` at both ends of each unreadable stretch.

    `notes` go with beats, by sample.
    `wfdb.wrann` refuses an empty list and most file names, so the MIT format is packed here.
    """
    out, now = bytearray(), 0
    for at, code, more in _marks(samples, labels, unreadable, changes, notes):
        while at - now > 1023:
            skip = min(at - now, 2**31 - 1)
            out += _word(_SKIP, 0) + struct.pack("<HH", skip >> 16, skip & 0xFFFF)
            now += skip
        out += _word(code, at - now) + more
        now = at
    body = bytes(out + _word(0, 0))
    return _note(f"## time resolution: {fs:.12g}") + _signature(body) + body


def is_ours(content: bytes) -> bool:
    """Whether an annotation file is just as `encode_annotations` made it."""
    start = content.find(_SIGNED.encode(), 0, 100) - 4  # two words lead a note
    end = start + len(_signature(b""))
    return start > 0 and content[start:end] == _signature(content[end:])

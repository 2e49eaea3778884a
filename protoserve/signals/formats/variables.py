"""Telling the recordings among a file's arrays, and what the small ones beside them say."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from protoserve._core.arrays import Array
from protoserve.errors import InputError
from protoserve.signals.clock import Clock, unix_unit
from protoserve.signals.formats.binary import MOST_CHANNELS
from protoserve.signals.formats.channels import Sheet, names_a_clock
from protoserve.signals.formats.containers import Key
from protoserve.signals.formats.lead_names import names_an_ecg, names_another_signal
from protoserve.tables.numbers import number

_SHORTEST = 100  # samples
_MOST_TOLD = 512  # items in an array that says something about the signal
_MOST_UNNAMED_LEADS = 16  # more rows than that are recordings
_SIGNAL = re.compile(r"val|data|sig(nal)?s?|samples|x|tracings|waveforms?")
_FACTS = {
    "fs": re.compile(r"fs|sr|sfreq|freq(uency)?|s?rate|sampl(e|ing)(rate|freq(uency)?)(hz)?|hz"),
    "interval_ms": re.compile(r"isi"),  # as BIOPAC's export has it
    "unit": re.compile(r"units?|sigunits?"),
    "names": re.compile(r"leads?|labels?|channels?|(lead|channel|ch|sig(nal)?)(names?|labels?)"),
    "start": re.compile(r"start(date)?(time)?|basedatetime|datetime"),
}


@dataclass(frozen=True)
class _Column:
    array: Any
    where: tuple[int | None, ...]  # None on the axis of time

    def __len__(self) -> int:
        return int(self.array.shape[self.where.index(None)])

    def __getitem__(self, rows: slice) -> Array:
        return np.asarray(self.array[tuple(rows if at is None else at for at in self.where)])


def _columns(array: Any, named: int) -> list[list[_Column]]:
    """By recording, then by lead. Time is the longest axis, and leads the shortest."""
    axes = [int(axis) for axis in np.argsort(array.shape)[::-1] if array.shape[axis] > 1]
    sizes = [array.shape[axis] for axis in axes[1:]]
    if len(sizes) == 2 and sizes[1] <= _MOST_UNNAMED_LEADS:
        axes[1:] = sorted(axes[1:]) if sizes[0] <= _MOST_UNNAMED_LEADS else axes[1:]
    elif len(sizes) > 1:
        raise InputError(f"it holds an array of shape {array.shape}. Save samples by channels.")
    elif sizes and sizes[0] > max(_MOST_UNNAMED_LEADS, min(named, MOST_CHANNELS)):
        axes = [*sorted(axes, reverse=True), -1]  # a recording to a row
    time, (recordings, leads) = axes[0], [-1, -1, *axes[1:]][-2:]

    def column(recording: int, lead: int) -> _Column:
        places = {time: None, recordings: recording, leads: lead}
        return _Column(array, tuple(places.get(axis, 0) for axis in range(len(array.shape))))

    counts = [1 if axis < 0 else array.shape[axis] for axis in (recordings, leads)]
    return [[column(i, j) for j in range(counts[1])] for i in range(counts[0])]


def _can_tell(value: Array, fact: str) -> bool:
    if value.dtype.kind in "SUM":
        return value.size <= _MOST_TOLD
    if value.dtype.kind not in "fiu":
        return False
    if fact == "start":  # a small number is a place in the signal
        return value.size == 1 and unix_unit(value.item()) is not None
    return fact in ("fs", "interval_ms") and value.size <= _MOST_TOLD


def _facts(variables: dict[Key, Any]) -> dict[tuple[Key, str], list[str]]:
    """Under the folder that each is in, and under every folder above that has none of its own."""
    facts: dict[tuple[Key, str], list[str]] = {}
    for key, value in sorted(variables.items(), key=lambda item: len(item[0])):
        name = re.sub(r"[\W_]", "", key[-1].lower())
        for fact in (fact for fact, pattern in _FACTS.items() if pattern.fullmatch(name)):
            if isinstance(value, np.ndarray) and _can_tell(value, fact):
                items = (
                    v.decode(errors="replace") if isinstance(v, bytes) else v for v in value.flat
                )
                told = [str(item).strip() for item in items]
                for depth in range(len(key)):
                    facts.setdefault((key[:depth], fact), told)
    return facts


def _is_beside_the_signal(name: str) -> bool:
    return names_a_clock(name) or names_another_signal(name) or name.lower() in ("y", "labels")


def sheets_in(variables: dict[Key, Any]) -> list[Callable[[], Sheet]]:
    """Arrays of one folder and one length that are named as leads are one recording."""
    facts, folders = _facts(variables), dict[Key, dict[Key, Any]]()

    def fact(key: Key, name: str) -> list[str]:
        found = (facts.get((key[:depth], name)) for depth in range(len(key), -1, -1))
        return next(filter(None, found), [])

    def sheet(members: list[tuple[Key, list[_Column]]]) -> Sheet:
        names, key = [], members[0][0]
        for own, columns in members:
            given, units = fact(own, "names"), fact(own, "unit") or [""]
            if len(given) != len(columns) or len(members) > 1 == len(columns):
                said = own[-1] if names_an_ecg(own[-1]) or len(members) > 1 else ""
                given = (
                    [said] if len(columns) == 1 else [f"ECG {i + 1}" for i in range(len(columns))]
                )
            units = units if len(units) == len(given) else units[:1] * len(given)
            units = [""] * len(given) if own != key and names_a_clock(own[-1]) else units
            names += [f"{n} ({u})" if u else n for n, u in zip(given, units, strict=True)]
        rates = [number(text) or 0 for text in fact(key, "fs")[:1]]
        rates = rates or [1000 / (number(text) or np.nan) for text in fact(key, "interval_ms")]
        clock = Clock.stated("".join(fact(key, "start")[:1]))
        columns = [column for _, own in members for column in own]
        return Sheet.of(names, columns, [rate for rate in rates if rate > 0], clock)

    for key, array in variables.items():
        if (
            array.dtype.kind in "fiu"
            and max(array.shape, default=0) >= _SHORTEST
            and all(array.shape)
        ):
            folders.setdefault(key[:-1], {})[key] = array
    found: list[Callable[[], Sheet]] = []
    signals = [k for own in folders.values() for k in own if not _is_beside_the_signal(k[-1])]
    tiers = (
        [key for key in signals if any(map(names_an_ecg, key[-2:]))],
        [key for key in signals if _SIGNAL.fullmatch(key[-1].lower())],
    )
    signals, done = tiers[0] or tiers[1] or signals, set()
    chosen = set(signals)
    for key in (key for key in signals if key not in done):
        arrays = folders[key[:-1]]
        recordings = _columns(arrays[key], len(fact(key, "names")))
        alone = len(recordings) > 1 or not (names_an_ecg(key[-1]) or len(arrays) < 64)
        beside = [
            (other, _columns(array, 0)[0])
            for other, array in ({} if alone else arrays).items()
            if other != key
            and np.prod(array.shape) == len(recordings[0][0])
            and (other not in chosen or names_an_ecg(other[-1]))
            and (names_an_ecg(other[-1]) or names_a_clock(other[-1]))
        ]
        done |= {other for other, _ in beside}
        found += [partial(sheet, [(key, columns), *beside]) for columns in recordings]
    if not found:
        raise InputError(
            f"it holds no array of {_SHORTEST} numbers or more. Save the signal in it."
        )
    return found

"""Heartbeats as elements: ten 80 ms stretches of the wave, the beat's timing, the rhythm before.

Everything is relative to the patient's usual beat and rhythm, so units, gain and polarity drop out.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from protoserve._arrays import Array
from protoserve.errors import InputError
from protoserve.inputs.elements import Layout
from protoserve.inputs.series import numbers

FS = 125
WINDOW = 100  # samples
CENTRE = 45  # the sample that the QRS complex is centred on
STRETCH = 10  # samples to an element
STRETCHES = WINDOW // STRETCH
TIMING, EARLIER = STRETCHES, STRETCHES + 1  # the two rhythm elements
ELEMENTS, FEATURES = STRETCHES + 2, 2 * STRETCH + 2
HISTORY = 32  # intervals up to the beat
LONGEST_NEXT_S = 2.0  # a stream waits no longer for the next beat
NAMES = ("before the QRS", "QRS", "ST-T", "rhythm", "earlier rhythm")
_REGIONS = np.array([0, 0, 0, 0, 1, 1, 2, 2, 2, 2, 3, 4])
TYPICAL_SPREAD = 0.02


@dataclass(frozen=True)
class CutBeats:
    wave: Array  # (beat, WINDOW), in the recording's units, baseline removed
    usual: Array  # (beat, WINDOW): the patient's running median beat
    spread: Array  # (beat, STRETCHES): how far ordinary beats stray from `usual`, as RMS
    intervals: Array  # (beat, HISTORY + 1) seconds, ending with those before and after the beat
    usual_s: Array  # (beat, 2): the mean interval over the last 80 and 400 beats
    # (beat, 6) in the caller's samples: the window's start and its step, the fourth beat back,
    # the beat before, the beat after, and where the window or the recording ends.
    place: Array

    def __len__(self) -> int:
        return len(self.wave)

    @property
    def lengths(self) -> Array:
        return np.full(len(self), ELEMENTS)

    @property
    def truncated(self) -> Array:
        return np.zeros(len(self), dtype=bool)

    def take(self, rows: Array | slice) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> Self:
        if len(pieces) == 1:
            return pieces[0]
        return cls(*(np.concatenate([getattr(p, c.name) for p in pieces]) for c in fields(cls)))

    def scale(self) -> Array:
        """What to divide by, (beat, 1), for a usual beat of height 1 that points upwards."""
        qrs = self.usual[:, CENTRE - 12 : CENTRE + 13]
        high, low = qrs.max(axis=1, keepdims=True), qrs.min(axis=1, keepdims=True)
        height = np.maximum(high - low, np.float32(1e-20))
        return np.asarray(np.where(high >= -low, height, -height))

    def feed(self) -> dict[str, Array]:
        scale = self.scale()
        limit = 6 * np.abs(scale)
        wave = (self.wave.clip(-limit, limit) / scale).reshape(-1, STRETCHES, STRETCH)
        change = wave - (self.usual.clip(-limit, limit) / scale).reshape(wave.shape)
        spread = np.minimum(self.spread, limit) / np.abs(scale) + np.float32(0.004)
        distance = np.sqrt(np.einsum("bes,bes->be", change, change) / STRETCH)
        elements = np.zeros((len(self), ELEMENTS, FEATURES), dtype=np.float32)
        elements[:, :STRETCHES, :STRETCH] = _compress(wave)
        elements[:, :STRETCHES, STRETCH:-2] = _compress(change)
        elements[:, :STRETCHES, -2] = np.log1p(distance / spread)
        elements[:, :STRETCHES, -1] = np.log(spread / TYPICAL_SPREAD) / 2
        for element, features in zip((TIMING, EARLIER), self._rhythm(), strict=True):
            elements[:, element, : len(features)] = np.array(features).T.clip(-4, 4)
        return {"elements": elements}

    def _rhythm(self) -> tuple[list[Array], list[Array]]:
        logs = 3 * np.log(self.intervals)  # 3: an early beat then moves a feature by about 1
        recent, long = 3 * np.log(self.usual_s.T)
        past, before, after = logs[:, :-2], logs[:, -2], logs[:, -1]
        latest = np.sort(past[:, -7:], axis=1)
        # Bigeminy and trigeminy repeat after two or three beats; fibrillation never does.
        steps = [
            np.sort(np.abs(past[:, 3:] - past[:, 3 - lag : -lag]), axis=1) for lag in (1, 2, 3)
        ]
        unrest = [np.log(step[:, rank] / 0.1 + 0.2) / 2 for step in steps for rank in (7, 14, 21)]
        jitter = np.minimum(steps[0][:, 11], steps[1][:, 11]) + 0.05
        timing = [before - recent, before - long, after - recent, after - long, after - before]
        timing += [before - past[:, -1], before - latest[:, 3], before - latest[:, 5]]
        timing += [np.arcsinh((before - latest[:, 3]) / jitter) / 2, before / 2 + 0.3]
        earlier = [past[:, -k] - recent for k in (1, 2, 3)]
        earlier += [latest[:, k] - recent for k in (0, 3, 6)]
        return timing, [*earlier, recent - long, recent / 2 + 0.3, *unrest]

    def neutral(self) -> Array:
        """The patient's usual beat, on time, in a steady rhythm."""
        usual_s = self.usual_s[:, :1]
        steady = np.broadcast_to(usual_s, self.intervals.shape)
        calm = replace(self, wave=self.usual, intervals=steady, usual_s=usual_s.repeat(2, axis=1))
        return calm.feed()["elements"]

    def layout(self) -> Layout:
        start, step, earlier, previous, following, limit = self.place.T[..., None]
        edges = start + step * STRETCH * np.arange(STRETCHES + 1)
        edges = edges.clip(0, limit)
        starts = np.hstack([edges[:, :-1], previous, earlier])
        ends = np.hstack([edges[:, 1:], following, np.maximum(previous, earlier + 1)])
        regions = np.broadcast_to(_REGIONS, starts.shape)
        return Layout(
            starts.round().astype(np.int64), ends.round().astype(np.int64), regions, NAMES
        )

    def source(self, row: int) -> dict[str, list[float]]:
        return {name: getattr(self, name)[row].tolist() for name in SIZES}


SIZES = {
    "wave": (WINDOW, WINDOW),
    "usual": (WINDOW, WINDOW),
    "spread": (STRETCHES, STRETCHES),
    "intervals": (2, HISTORY + 1),
    "usual_s": (2, 2),
    "place": (6, 6),
}
# A beat that was cut by the caller has no neighbours to point at, so rhythm spans its window.
_OWN_WINDOW = np.array([0, 1, 0, 0, WINDOW, WINDOW], dtype=np.float64)


def _compress(values: Array) -> Array:
    """Give the P wave, a tenth of the QRS in height, room in the feature's range."""
    return np.asarray(values / (np.float32(0.15) + np.float32(0.35) * np.abs(values)))


def _parse_beat(beat: Any, row: int) -> list[Array]:
    if not isinstance(beat, dict) or not {"wave", "usual", "intervals"} <= beat.keys():
        raise InputError(
            "this model takes a cut beat: an object with wave, usual and intervals. "
            "For a raw signal, use ecg.score or POST /ecg/score.",
            row,
        )
    given = {}
    for name, value in beat.items():
        if name not in SIZES:
            raise InputError(f"a beat has no field {name!r}; it has {', '.join(SIZES)}.", row)
        given[name] = array = numbers(value, name, row)
        fewest, most = SIZES[name]
        if array.ndim != 1 or not fewest <= len(array) <= most:
            count = most if fewest == most else f"{fewest} to {most}"
            raise InputError(f"{name} must be a list of {count} numbers.", row)
        if name in ("intervals", "usual_s") and not 0.01 <= array.min() <= array.max() <= 600:
            raise InputError(f"{name} must be seconds, from 0.01 to 600.", row)
    intervals = given["intervals"]
    if "usual_s" not in given:
        given["usual_s"] = np.full(2, intervals.mean())
    if "spread" not in given:
        given["spread"] = np.full(STRETCHES, TYPICAL_SPREAD * np.ptp(given["usual"]))
    given["spread"] = np.abs(given["spread"])
    given["place"] = given.get("place", _OWN_WINDOW).clip(-1e13, 1e13)
    given["intervals"] = np.concatenate(
        [np.full(HISTORY + 1 - len(intervals), given["usual_s"][0]), intervals]
    )
    return [given[name] for name in SIZES]


def parse_beats(inputs: Sequence[Any]) -> CutBeats:
    beats = [_parse_beat(beat, row) for row, beat in enumerate(inputs)]
    return CutBeats(
        *(
            np.array([beat[i] for beat in beats], float if name == "place" else np.float32).reshape(
                -1, most
            )
            for i, (name, (_, most)) in enumerate(SIZES.items())
        )
    )

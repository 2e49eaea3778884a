"""Heartbeats as elements: ten 80 ms stretches of the wave, the beat's timing, the rhythm before.

Everything is relative to the patient's usual beat and rhythm, so units, gain and polarity drop out.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from protoserve._core.arrays import Array, delayed
from protoserve.errors import InputError
from protoserve.kinds._elements import Elements, Layout, Measure
from protoserve.kinds._spec import NUMBER, WORTH_TELLING, Cutter, Spec, json_list, listed, numbers

FS = 125
WINDOW = 100  # samples
CENTRE = 45  # the sample that the QRS complex is centred on
STRETCH = 10  # samples to an element
STRETCHES = WINDOW // STRETCH
TIMING, EARLIER = STRETCHES, STRETCHES + 1  # the two rhythm elements
ELEMENTS = STRETCHES + 2
HISTORY = 32  # intervals up to the beat
NAMES = ("before the QRS", "QRS", "ST-T", "rhythm", "earlier rhythm")
_REGIONS = np.array([0, 0, 0, 0, 1, 1, 2, 2, 2, 2, 3, 4])
_WORDS = {"before the QRS": "the stretch before the QRS", "ST-T": "the ST-T stretch"}
_CLASSES = {
    "N": "Normal",
    "S": "Supraventricular",
    "V": "Ventricular",
    "F": "Fusion",
    "Q": "Paced or unknown",
}
_NOISE = 0.01  # of a beat's height, when it is disturbed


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
        return {name: getattr(self, name) for name in SIZES if name != "place"}

    def blanked(self, where: Array) -> Self:
        """What says nothing is the patient's usual beat, on time, in a steady rhythm."""
        recent_s = self.usual_s[:, :1]
        steady = where[:, [EARLIER] * (HISTORY - 1) + [TIMING] * 2]
        return replace(
            self,
            wave=np.where(where[:, :STRETCHES].repeat(STRETCH, axis=1), self.usual, self.wave),
            intervals=np.where(steady, recent_s, self.intervals),
            usual_s=np.where(where[:, [EARLIER]], recent_s, self.usual_s),
        )

    def measures(self, masks: Array, rows: Array) -> dict[str, Measure]:
        figures = np.column_stack([self.intervals[:, -2:], self.usual_s[:, 0]])[rows]
        rhythmic = masks[:, TIMING] | masks[:, EARLIER]
        return {"rhythm": Measure(("interval_s", "next_s", "usual_s"), figures, rhythmic)}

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


def _parse_beat(beat: Any, row: int, typical_spread: float) -> list[Array]:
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
        given["spread"] = np.full(STRETCHES, typical_spread * np.ptp(given["usual"]))
    given["spread"] = np.abs(given["spread"])
    given["place"] = given.get("place", _OWN_WINDOW).clip(-1e13, 1e13)
    given["intervals"] = np.concatenate(
        [np.full(HISTORY + 1 - len(intervals), given["usual_s"][0]), intervals]
    )
    return [given[name] for name in SIZES]


def _parse_beats(inputs: Sequence[Any], typical_spread: float) -> CutBeats:
    beats = [_parse_beat(beat, row, typical_spread) for row, beat in enumerate(inputs)]
    return CutBeats(
        *(
            np.array([beat[i] for beat in beats], float if name == "place" else np.float32).reshape(
                -1, most
            )
            for i, (name, (_, most)) in enumerate(SIZES.items())
        )
    )


NO_CUT_BEATS = _parse_beats([], 0)


class BeatSpec(Spec, frozen=True):
    """A cut beat. Its sizes are stated so that a bundle made for others is refused."""

    kind: Literal["beat"] = "beat"
    fs: Literal[125] = 125
    window: Literal[100] = 100
    centre: Literal[45] = 45
    history: Literal[32] = 32
    typical_spread: float = 0.02  # of the usual beat's height, where the true spread is unknown

    noun = "one heartbeat of a single-lead ECG"
    positions = ELEMENTS
    portions = {"the_wave": slice(STRETCHES)}
    truncates = False

    def cutting(self, tokenizer: str | None) -> Callable[[Sequence[Any]], Elements]:
        return partial(_parse_beats, typical_spread=self.typical_spread)

    def example(self) -> Any:
        wave = np.exp(-(((np.arange(WINDOW) - CENTRE) / 2) ** 2)).round(3).tolist()
        return {"wave": wave, "usual": wave, "intervals": [0.8, 0.8]}

    def json_form(self, longest_text: int) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": {name: json_list(NUMBER, *size) for name, size in SIZES.items()},
            "required": ["wave", "usual", "intervals"],
            "additionalProperties": False,
        }

    def subject(self, evidence: dict[str, Any], source: Any) -> str:
        names = dict.fromkeys(span["name"] for span in evidence["spans"])
        words = {name: _WORDS.get(name, f"the {name}") for name in names}
        if "rhythm" in names:
            timing = "its timing ({interval_s:.2f} s, usually {usual_s:.2f} s)"
            words["rhythm"] = timing.format(**evidence["rhythm"])
        return listed(list(words.values()), 5)

    def pooled(self, evidence: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Heads share a beat's few regions, so the case for and the case against are one each."""
        least = WORTH_TELLING * max((abs(piece["support"]) for piece in evidence), default=0)
        sides = ([one for one in evidence if sign * one["support"] > least] for sign in (1, -1))
        return [
            {
                "support": sum(piece["support"] for piece in side),
                "spans": sorted(
                    (span for piece in side for span in piece["spans"]),
                    key=lambda span: NAMES.index(span["name"]),
                ),
                "prototypes": [],
                "rhythm": next((piece["rhythm"] for piece in side if "rhythm" in piece), None),
            }
            for side in sides
            if side
        ]

    def class_names(self, label: str, rival: str) -> tuple[str, str]:
        return _CLASSES.get(label, label), _CLASSES.get(rival, rival).lower()

    def disturbed(
        self, elements: Elements, cut: Cutter, rng: np.random.Generator
    ) -> dict[str, Elements]:
        assert isinstance(elements, CutBeats)
        noise = (rng.normal(0, _NOISE, elements.wave.shape) * elements.scale()).astype(np.float32)
        return {
            "noise": replace(elements, wave=elements.wave + noise),
            "shift": replace(elements, wave=delayed(elements.wave), usual=delayed(elements.usual)),
        }


SPEC = BeatSpec

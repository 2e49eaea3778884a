"""Heartbeats as elements: ten 80 ms stretches of the wave, the beat's timing, the rhythm before.

Everything is relative to the patient's usual beat and rhythm, so units, gain and polarity drop out.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Literal, Self, cast

import numpy as np

from protoserve._core.arrays import Array, delayed
from protoserve.errors import InputError
from protoserve.kinds._arrays import Arrays, check_fields, lead_name, sized
from protoserve.kinds._beat_words import CLASSES, NAMES, pooled, subject
from protoserve.kinds._calipers import measured
from protoserve.kinds._elements import Elements, Layout, Measure, Views
from protoserve.kinds._spec import NUMBER, WORTH_TELLING, Cutter, Spec, json_list

FS = 125
WINDOW = 100  # samples
CENTRE = 45  # the sample that the QRS complex is centred on
STRETCH = 10  # samples to an element
STRETCHES = WINDOW // STRETCH
TIMING, EARLIER = STRETCHES, STRETCHES + 1  # the two rhythm elements
ELEMENTS = STRETCHES + 2
HISTORY = 32  # intervals up to the beat
_REGIONS = np.array([0, 0, 0, 0, 1, 1, 2, 2, 2, 2, 3, 4])
_TIMING = ("interval_s", "next_s", "usual_s", "interval_measured", "next_measured")
_CLIPPED_S = (3, 2)  # where a beat that states no `measured_s` may have had its intervals cut
_NOISE = 0.01  # of a beat's height, when it is disturbed


@dataclass(frozen=True)
class CutBeats(Arrays):
    """In one lead."""

    wave: Array  # (beat, WINDOW), in the recording's units, baseline removed
    usual: Array  # (beat, WINDOW): the patient's running median beat
    spread: Array  # (beat, STRETCHES): how far ordinary beats stray from `usual`, as RMS
    intervals: Array  # (beat, HISTORY + 1) seconds, ending with those before and after the beat
    usual_s: Array  # (beat, 2): the mean interval over the last 80 and 400 beats
    # (beat, 6) in the caller's samples: the window's start and its step, the fourth beat back,
    # the beat before, the beat after, and where the window or the recording ends.
    place: Array
    # (beat, 2), from 0 to 1: how sure the other networks are of VT, and of AF, around the beat.
    rhythms: Array
    # (beat, 2): the true intervals before and after it. `intervals` has them clipped, or filled in
    # where they are unknown, which is 0 here.
    measured_s: Array
    lead: Array  # a name, or ""

    elements = ELEMENTS

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> Self:
        if any(isinstance(piece, TwoLeads) for piece in pieces):
            return cast(Self, TwoLeads.join(pieces))
        return super().join(pieces)

    def scale(self) -> Array:
        """What to divide by, (beat, 1), for a usual beat of height 1 that points upwards."""
        qrs = self.usual[:, CENTRE - 12 : CENTRE + 13]
        high, low = qrs.max(axis=1, keepdims=True), qrs.min(axis=1, keepdims=True)
        height = np.maximum(high - low, np.float32(1e-20))
        return np.asarray(np.where(high >= -low, height, -height))

    def feed(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in _FED}

    def blanked(self, where: Array) -> Self:
        """What says nothing is the patient's usual beat, on time, in a steady rhythm."""
        recent_s = self.usual_s[:, :1]
        steady = where[:, [EARLIER] * (HISTORY - 1) + [TIMING] * 2]
        return replace(
            self,
            wave=np.where(where[:, :STRETCHES].repeat(STRETCH, axis=1), self.usual, self.wave),
            intervals=np.where(steady, recent_s, self.intervals),
            usual_s=np.where(where[:, [EARLIER]], recent_s, self.usual_s),
            rhythms=np.where(where[:, [EARLIER]], np.float32(0), self.rhythms),
        )

    def measures(self, masks: Array, rows: Array) -> dict[str, Measure]:
        p_waves, complexes = (masks @ (region == _REGIONS) for region in (0, 1))
        known = self.measured_s > 0
        intervals_s = np.where(known, self.measured_s, self.intervals[:, -2:])
        timing = np.column_stack([intervals_s, self.usual_s[:, 0], known])[rows]
        widths_ms, present = np.stack([measured(self.wave), measured(self.usual)], axis=2)[:, rows]
        around = self.rhythms[rows]
        return {
            "rhythm": Measure(_TIMING, timing, masks[:, TIMING] | masks[:, EARLIER]),
            "around": Measure(("VT", "AF"), around, masks[:, EARLIER] & (around.max(axis=1) > 0.5)),
            "qrs": Measure(("width_ms", "usual_width_ms"), widths_ms, complexes),
            "p_wave": Measure(("present", "usually_present"), present, p_waves),
        }

    def views(self) -> Views:
        return Views([self], np.ones((len(self), 1), np.float32), self.lead[:, None])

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

    def source(self, row: int) -> dict[str, Any]:
        source = {name: getattr(self, name)[row].tolist() for name in SIZES}
        return source | ({"lead": str(self.lead[row])} if self.lead[row] else {})


@dataclass(frozen=True)
class TwoLeads(CutBeats):
    """Beats in a first lead, with the same beats in a second."""

    second: CutBeats
    share: Array  # of the evidence that the second gives: a half, unless one is unreadable

    @classmethod
    def of(cls, first: CutBeats, second: CutBeats, share: Array) -> Self:
        columns = {column.name: getattr(first, column.name) for column in fields(CutBeats)}
        return cls(**columns, second=second, share=share)

    @property
    def first(self) -> CutBeats:
        return CutBeats(*(getattr(self, column.name) for column in fields(CutBeats)))

    def take(self, rows: Array | slice) -> Self:
        return self.of(self.first.take(rows), self.second.take(rows), self.share[rows])

    @classmethod
    def join(cls, pieces: Sequence[CutBeats]) -> Self:
        pairs = [
            one if isinstance(one, TwoLeads) else cls.of(one, one, np.zeros(len(one), np.float32))
            for one in pieces
        ]
        return cls.of(
            CutBeats.join([pair.first for pair in pairs]),
            CutBeats.join([pair.second for pair in pairs]),
            np.concatenate([pair.share for pair in pairs]),
        )

    def blanked(self, where: Array) -> Self:
        return self.of(self.first.blanked(where), self.second.blanked(where), self.share)

    def views(self) -> Views:
        shares = np.column_stack([1 - self.share, self.share])
        return Views(
            [self.first, self.second], shares, np.column_stack([self.lead, self.second.lead])
        )

    def source(self, row: int) -> dict[str, Any]:
        second = {**self.second.source(row), "share": float(self.share[row])}
        return {**self.first.source(row), "second": second}


def each_lead(beats: CutBeats, change: Callable[[CutBeats], CutBeats]) -> CutBeats:
    if isinstance(beats, TwoLeads):
        return beats.of(change(beats.first), change(beats.second), beats.share)
    return change(beats)


SIZES = {
    "wave": (WINDOW, WINDOW),
    "usual": (WINDOW, WINDOW),
    "spread": (STRETCHES, STRETCHES),
    "intervals": (2, HISTORY + 1),
    "usual_s": (2, 2),
    "place": (6, 6),
    "rhythms": (2, 2),
    "measured_s": (2, 2),
}
_FED = ("wave", "usual", "spread", "intervals", "usual_s", "rhythms")
_NEEDED = ("wave", "usual", "intervals")
# A beat that was cut by the caller has no neighbours to point at, so rhythm spans its window.
_OWN_WINDOW = np.array([0, 1, 0, 0, WINDOW, WINDOW], dtype=np.float64)


def _parse_lead(beat: Any, other: str, row: int, typical_spread: float) -> CutBeats:
    """`other` is the one further field that this lead may have."""
    check_fields(beat, set(_NEEDED), [*SIZES, "lead", other], "a cut beat", row)
    given = {name: sized(beat[name], name, SIZES[name], row) for name in SIZES if name in beat}
    for name in given.keys() & {"intervals", "usual_s"}:
        if not 0.01 <= given[name].min() <= given[name].max() <= 600:
            raise InputError(f"{name} must be seconds, from 0.01 to 600.", row)
    intervals = given["intervals"]
    usual_s = given.get("usual_s", np.full(2, intervals.mean()))
    spread = given.get("spread", np.full(STRETCHES, typical_spread * np.ptp(given["usual"])))
    columns = {
        **given,
        "spread": np.abs(spread),
        "intervals": np.append(np.full(HISTORY + 1 - len(intervals), usual_s[0]), intervals),
        "usual_s": usual_s,
        "rhythms": given.get("rhythms", np.zeros(2)).clip(0, 1),
        "measured_s": given.get("measured_s", intervals[-2:] * (intervals[-2:] != _CLIPPED_S)).clip(
            0, 1e6
        ),
    }
    single = {name: values[None].astype(np.float32) for name, values in columns.items()}
    single["place"] = given.get("place", _OWN_WINDOW).clip(-1e13, 1e13)[None]
    return CutBeats(**single, lead=np.array([lead_name(beat, row)]))


def _parse_beat(beat: Any, row: int, typical_spread: float) -> CutBeats:
    first = _parse_lead(beat, "second", row, typical_spread)
    if "second" not in beat:
        return first
    second = _parse_lead(beat["second"], "share", row, typical_spread)
    share = sized([beat["second"].get("share", 0.5)], "share", (1, 1), row)
    return TwoLeads.of(first, second, share.clip(0, 1).astype(np.float32))


def _parse_beats(inputs: Sequence[Any], typical_spread: float) -> CutBeats:
    beats = [_parse_beat(beat, row, typical_spread) for row, beat in enumerate(inputs)]
    return CutBeats.join(beats or [NO_CUT_BEATS])


NO_CUT_BEATS = CutBeats(
    **{
        name: np.zeros((0, most), float if name == "place" else np.float32)
        for name, (_, most) in SIZES.items()
    },
    lead=np.zeros(0, str),
)


class BeatSpec(Spec, frozen=True):
    """A cut beat. Its sizes are stated so that a bundle made for others is refused."""

    kind: Literal["beat"] = "beat"
    fs: Literal[125] = 125
    window: Literal[100] = 100
    centre: Literal[45] = 45
    history: Literal[32] = 32
    typical_spread: float = 0.02  # of the usual beat's height, where the true spread is unknown
    hears_rhythms: bool = True  # whether the graph heeds `rhythms`, and how a fast rate began
    plain_words: bool = False  # sentences that only name the regions, as format 1 has them

    noun = "one heartbeat of a single-lead ECG"
    positions = ELEMENTS
    portions = {"the_wave": slice(STRETCHES)}
    truncates = False
    medical = True
    worth_telling = WORTH_TELLING

    def cutting(self, tokenizer: str | None) -> Callable[[Sequence[Any]], Elements]:
        return partial(_parse_beats, typical_spread=self.typical_spread)

    def example(self) -> Any:
        wave = np.exp(-(((np.arange(WINDOW) - CENTRE) / 2) ** 2)).round(3).tolist()
        return {"wave": wave, "usual": wave, "intervals": [0.8, 0.8]}

    def json_form(self, longest_text: int) -> dict[str, Any]:
        def form(**others: dict[str, Any]) -> dict[str, Any]:
            lists = {name: json_list(NUMBER, *size) for name, size in SIZES.items()}
            return {
                "type": "object",
                "properties": {**lists, "lead": {"type": "string", "maxLength": 200}, **others},
                "required": list(_NEEDED),
                "additionalProperties": False,
            }

        return form(second=form(share=NUMBER))

    def subject(self, evidence: dict[str, Any], source: Any) -> str:
        return subject(evidence, self.plain_words)

    def pooled(self, evidence: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return pooled(evidence, self.plain_words)

    def class_names(self, label: str, rival: str) -> tuple[str, str]:
        return CLASSES.get(label, label), CLASSES.get(rival, rival).lower()

    def disturbed(
        self, elements: Elements, cut: Cutter, rng: np.random.Generator
    ) -> dict[str, Elements]:
        assert isinstance(elements, CutBeats)

        def noisy(beats: CutBeats) -> CutBeats:
            noise = rng.normal(0, _NOISE, beats.wave.shape) * beats.scale()
            return replace(beats, wave=beats.wave + noise.astype(np.float32))

        def shifted(beats: CutBeats) -> CutBeats:
            return replace(beats, wave=delayed(beats.wave), usual=delayed(beats.usual))

        return {"noise": each_lead(elements, noisy), "shift": each_lead(elements, shifted)}


SPEC = BeatSpec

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
from protoserve.kinds._arrays import Arrays, check_fields, lead_name, sized
from protoserve.kinds._beat_reasons import REGIONS, gathered_supports, wave_changes
from protoserve.kinds._beat_words import CLASSES, NAMES, reasons_words
from protoserve.kinds._elements import Elements, Layout, Measure, Views
from protoserve.kinds._spec import NUMBER, Cutter, Spec, json_list
from protoserve.kinds.calipers import Calipers, Readings

FS = 125
WINDOW = 100  # samples
CENTRE = 45  # the sample that the QRS complex is centred on
STRETCH = 10  # samples to an element
STRETCHES = WINDOW // STRETCH
TIMING, EARLIER = STRETCHES, STRETCHES + 1  # the two rhythm elements
ELEMENTS = STRETCHES + 2
HISTORY = 32  # intervals up to the beat
_TIMING = ("interval_s", "next_s", "usual_s", "interval_measured", "next_measured")
_CLIPPED_S = (3, 2)  # where a beat that states no `measured_s` may have had its intervals cut
_NOISE = 0.01  # of a beat's height, when it is disturbed


@dataclass(frozen=True)
class CutBeats(Arrays):
    """Every array is (beat, lead, ...). The network reads one lead at a time."""

    wave: Array  # WINDOW samples, in the recording's units, baseline removed
    usual: Array  # WINDOW samples: the patient's running median beat
    spread: Array  # STRETCHES: how far ordinary beats stray from `usual`, as RMS
    intervals: Array  # HISTORY + 1 seconds, ending with those before and after the beat
    usual_s: Array  # 2: the mean interval over the last 80 and 400 beats
    # 6, in the caller's samples: the window's start and its step, the fourth beat back, the beat
    # before, the beat after, and where the window or the recording ends.
    place: Array
    # 2, from 0 to 1: how sure the other networks are of VT, and of AF, around the beat.
    rhythms: Array
    # 2: the true intervals before and after it. `intervals` has them clipped, or filled in where
    # they are unknown, which is 0 here.
    measured_s: Array
    lead: Array  # a name, or ""
    share: Array  # of the evidence that the lead gives: an equal one, unless a lead is unreadable

    elements = ELEMENTS

    @property
    def lead_count(self) -> int:
        return int(self.share.shape[1])

    def in_leads(self, leads: Array | slice, share: Array) -> Self:
        columns = {column.name: getattr(self, column.name)[:, leads] for column in fields(self)}
        return type(self)(**columns | {"share": share})

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> Self:
        """Beats with fewer leads than others repeat their last, with no share."""
        leads = np.arange(max(piece.lead_count for piece in pieces))

        def widened(piece: Self) -> Self:
            if piece.lead_count == len(leads):
                return piece
            share = np.pad(piece.share, ((0, 0), (0, len(leads) - piece.lead_count)))
            return piece.in_leads(leads.clip(max=piece.lead_count - 1), share)

        return super().join([widened(piece) for piece in pieces])

    def scale(self) -> Array:
        """What to divide by, (beat, lead, 1), for a usual beat of height 1 that points upwards."""
        qrs = self.usual[..., CENTRE - 12 : CENTRE + 13]
        high = qrs.max(axis=2, keepdims=True)
        low = qrs.min(axis=2, keepdims=True)
        height = np.maximum(high - low, np.float32(1e-20))
        return np.asarray(np.where(high >= -low, height, -height))

    def feed(self) -> dict[str, Array]:
        return {name: getattr(self, name)[:, 0] for name in _FED}

    def blanked(self, where: Array) -> Self:
        """What says nothing is the patient's usual beat, on time, in a steady rhythm."""
        where = where[:, None]
        recent_s = self.usual_s[..., :1]
        steady = where[..., [EARLIER] * (HISTORY - 1) + [TIMING] * 2]
        return replace(
            self,
            wave=np.where(where[..., :STRETCHES].repeat(STRETCH, axis=2), self.usual, self.wave),
            intervals=np.where(steady, recent_s, self.intervals),
            usual_s=np.where(where[..., [EARLIER]], recent_s, self.usual_s),
            rhythms=np.where(where[..., [EARLIER]], np.float32(0), self.rhythms),
        )

    def measures(self, masks: Array, rows: Array, readings: Readings | None) -> dict[str, Measure]:
        assert readings is not None
        p_waves, complexes = (masks @ (region == REGIONS) for region in (0, 1))
        known = self.measured_s[:, 0] > 0
        intervals_s = np.where(known, self.measured_s[:, 0], self.intervals[:, 0, -2:])
        timing = np.column_stack([intervals_s, self.usual_s[:, 0, 0], known])[rows]
        widths_ms = np.column_stack([readings.qrs_ms, readings.usual_qrs_ms])[rows]
        present = np.column_stack([readings.p_wave, readings.usual_p_wave])[rows]
        around = self.rhythms[rows, 0]
        is_heard = np.maximum(*around.T) > 0.5
        return {
            "rhythm": Measure(_TIMING, timing, masks[:, TIMING] | masks[:, EARLIER]),
            "around": Measure(("VT", "AF"), around, masks[:, EARLIER] & is_heard),
            "qrs": Measure(("width_ms", "usual_width_ms"), widths_ms, complexes),
            "p_wave": Measure(("present", "usually_present"), present, p_waves),
        }

    def reader_measures(self, readings: Readings) -> dict[str, Array]:
        """Of two leads, the wider QRS counts, the clearer P wave, and the greater change.

        `readings` are of all the beats in one lead, and then in the other.
        """
        shape = self.lead_count, len(self)
        by_lead = {name: values.reshape(shape) for name, values in readings._asdict().items()}
        by_lead |= wave_changes(self.wave.swapaxes(0, 1), self.usual.swapaxes(0, 1))
        is_read = self.share.T > 0
        waves = {name: (values * is_read).max(axis=0) for name, values in by_lead.items()}
        return waves | {
            "interval_s": self.measured_s[:, 0, 0],
            "next_s": self.measured_s[:, 0, 1],
            "previous_s": self.intervals[:, 0, -3],
            "usual_s": self.usual_s[:, 0, 0],
            "VT": self.rhythms[:, 0, 0],
            "AF": self.rhythms[:, 0, 1],
        }

    def views(self) -> Views:
        whole = np.ones((len(self), 1), np.float32)
        each = [self.in_leads(slice(lead, lead + 1), whole) for lead in range(self.lead_count)]
        return Views(each, self.share, self.lead)

    def layout(self) -> Layout:
        start, step, earlier, previous, following, limit = self.place[:, 0].T[..., None]
        edges = start + step * STRETCH * np.arange(STRETCHES + 1)
        edges = edges.clip(0, limit)
        starts = np.hstack([edges[:, :-1], previous, earlier])
        ends = np.hstack([edges[:, 1:], following, np.maximum(previous, earlier + 1)])
        regions = np.broadcast_to(REGIONS, starts.shape)
        return Layout(
            starts.round().astype(np.int64), ends.round().astype(np.int64), regions, NAMES
        )

    def source(self, row: int) -> dict[str, Any]:
        def in_lead(lead: int) -> dict[str, Any]:
            source = {name: getattr(self, name)[row, lead].tolist() for name in SIZES}
            return source | ({"lead": str(self.lead[row, lead])} if self.lead[row, lead] else {})

        if self.lead_count == 1:
            return in_lead(0)
        return in_lead(0) | {"second": in_lead(1) | {"share": float(self.share[row, 1])}}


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


def _parse_lead(beat: Any, other: str, row: int, typical_spread: float) -> dict[str, Array]:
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
    single = {name: values.astype(np.float32) for name, values in columns.items()}
    single["place"] = given.get("place", _OWN_WINDOW).clip(-1e13, 1e13)
    return single | {"lead": np.array(lead_name(beat, row))}


def _parse_beat(beat: Any, row: int, typical_spread: float) -> CutBeats:
    leads = [_parse_lead(beat, "second", row, typical_spread)]
    share = np.ones(1, np.float32)
    if "second" in beat:
        leads.append(_parse_lead(beat["second"], "share", row, typical_spread))
        second = sized([beat["second"].get("share", 0.5)], "share", (1, 1), row)
        second = second.clip(0, 1).astype(np.float32)
        share = np.append(1 - second, second)
    columns = {name: np.stack([lead[name] for lead in leads])[None] for name in leads[0]}
    return CutBeats(**columns, share=share[None])


def _parse_beats(inputs: Sequence[Any], typical_spread: float) -> CutBeats:
    beats = [_parse_beat(beat, row, typical_spread) for row, beat in enumerate(inputs)]
    return CutBeats.join(beats or [no_cut_beats(1)])


def no_cut_beats(leads: int) -> CutBeats:
    columns = {
        name: np.zeros((0, leads, most), float if name == "place" else np.float32)
        for name, (_, most) in SIZES.items()
    }
    names = np.zeros((0, leads), str)
    return CutBeats(**columns, lead=names, share=np.zeros((0, leads), np.float32))


class BeatSpec(Spec, frozen=True):
    """A cut beat. Its sizes are stated so that a bundle made for others is refused."""

    kind: Literal["beat"] = "beat"
    fs: Literal[125] = 125
    window: Literal[100] = 100
    centre: Literal[45] = 45
    history: Literal[32] = 32
    typical_spread: float = 0.02  # of the usual beat's height, where the true spread is unknown
    hears_rhythms: bool = True  # whether the graph heeds `rhythms`, and how a fast rate began

    noun = "one heartbeat of a single-lead ECG"
    positions = ELEMENTS
    portions = {"the_wave": slice(STRETCHES)}
    truncates = False
    medical = True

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

    def readings(self, elements: Elements, calipers: Calipers | None) -> Readings:
        assert isinstance(elements, CutBeats)
        assert calipers is not None
        return calipers.read(elements.wave[:, 0], elements.usual[:, 0])

    def gathered(
        self, elements: Elements, masks: Array, supports: Array, readings: Readings | None
    ) -> dict[str, Measure]:
        assert isinstance(elements, CutBeats)
        assert readings is not None
        reasons = gathered_supports(masks, supports)
        figures = elements.reader_measures(readings)
        values = np.column_stack(list(figures.values())).astype(float).round(3)
        return {"reasons": reasons, "measures": Measure(list(figures), values, reasons.present)}

    def reasons_words(self, row: dict[str, Any], label: str, rival: str) -> str:
        return reasons_words(row, label, rival)

    def class_names(self, label: str, rival: str) -> tuple[str, str]:
        return CLASSES.get(label, label), CLASSES.get(rival, rival).lower()

    def disturbed(
        self, elements: Elements, cut: Cutter, rng: np.random.Generator
    ) -> dict[str, Elements]:
        assert isinstance(elements, CutBeats)
        noise = rng.normal(0, _NOISE, elements.wave.shape) * elements.scale()
        return {
            "noise": replace(elements, wave=elements.wave + noise.astype(np.float32)),
            "shift": replace(elements, wave=delayed(elements.wave), usual=delayed(elements.usual)),
        }


SPEC = BeatSpec

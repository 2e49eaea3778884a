"""Up to 40 heartbeats in a row, about half a minute. Each beat is an element."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from protoserve._core.arrays import Array, delayed
from protoserve.errors import InputError
from protoserve.kinds._arrays import Arrays, check_fields, lead_name, short, sized
from protoserve.kinds._elements import Elements, Layout, Measure, Views
from protoserve.kinds._spec import NUMBER, Cutter, Spec, json_list, numbers
from protoserve.kinds.calipers import Readings

LABELS = ("sinus", "AF", "other", "noise")  # a bundle may lack the last
SINUS, AF, OTHER, NOISE = range(len(LABELS))
BEATS = 40
WAVE, CENTRE = 64, 40  # samples of each beat at 125 Hz, and the one that its QRS is centred on
_FS = 125
_FIELDS = ("waves", "usual", "intervals", "places", "step", "lead")
_WORDS = {"sinus": "sinus rhythm", "AF": "atrial fibrillation", "other": "another rhythm"}
_NOISE = 0.01  # of the usual beat's height, when a passage is disturbed


@dataclass(frozen=True)
class Passages(Arrays):
    waves: Array  # (passage, BEATS, WAVE): the P wave's stretch and the QRS, baseline removed
    usual: Array  # (passage, WAVE): the patient's usual beat
    intervals: Array  # (passage, BEATS): seconds before each beat; 0 unknown, -1 no beat
    places: Array  # (passage, BEATS): each beat's centre, in the caller's samples
    step: Array  # the caller's samples to one of a wave
    lead: Array  # a name, or ""

    elements = BEATS

    def feed(self) -> dict[str, Array]:
        return {"waves": self.waves, "usual": self.usual, "intervals": self.intervals}

    def blanked(self, where: Array) -> Self:
        """What says nothing is the usual beat, after the passage's mean interval."""
        known = self.intervals > 0
        total_s = np.where(known, self.intervals, 0).sum(axis=1, keepdims=True)
        mean_s = (total_s / known.sum(axis=1, keepdims=True).clip(1)).astype(np.float32)
        return replace(
            self,
            waves=np.where(where[..., None], self.usual[:, None], self.waves),
            intervals=np.where(where & known, mean_s, self.intervals),
        )

    def measures(self, masks: Array, rows: Array, readings: Readings | None) -> dict[str, Measure]:
        intervals = self.intervals[rows]
        known = masks & (intervals > 0)
        shortest = np.where(known, intervals, np.inf).min(axis=1)
        longest = np.where(known, intervals, 0).max(axis=1)
        figures = np.column_stack([masks.sum(axis=1), np.minimum(shortest, longest), longest])
        names = ("count", "shortest_s", "longest_s")
        return {"beats": Measure(names, figures.astype(np.float32), figures[:, 0] > 0)}

    def views(self) -> Views:
        return Views([self], np.ones((len(self), 1), np.float32), self.lead[:, None])

    def layout(self) -> Layout:
        starts, ends = (
            (self.places + offset * self.step[:, None]).round().clip(0).astype(np.int64)
            for offset in (-CENTRE, WAVE - CENTRE)
        )
        return Layout(starts, ends, np.zeros_like(starts), (None,))

    def source(self, row: int) -> dict[str, Any]:
        present = self.intervals[row] >= 0
        return {
            "waves": short(self.waves[row, present]),
            "usual": short(self.usual[row]),
            "intervals": short(self.intervals[row, present]),
            "places": self.places[row, present].round(1).tolist(),
            "step": float(self.step[row]),
        } | ({"lead": str(self.lead[row])} if self.lead[row] else {})


def _parse_one(passage: Any, row: int) -> Passages:
    check_fields(passage, {"waves", "usual", "intervals"}, _FIELDS, "a passage", row)
    intervals = sized(passage["intervals"], "intervals", (1, BEATS), row)
    if not 0 <= intervals.min() <= intervals.max() <= 600:
        raise InputError("intervals must be seconds up to 600, or 0 where unknown.", row)
    count, waves = len(intervals), numbers(passage["waves"], "waves", row)
    if waves.shape != (count, WAVE):
        raise InputError(f"waves must be {count} lists of {WAVE} numbers, one for each beat.", row)
    laid_out = CENTRE + _FS * np.cumsum(np.append(0, np.where(intervals, intervals, 1)[1:]))
    places = sized(passage.get("places", laid_out), "places", (count, count), row)
    spare = (0, BEATS - count)
    return Passages(
        np.pad(waves.clip(-1e15, 1e15), (spare, (0, 0)))[None].astype(np.float32),
        sized(passage["usual"], "usual", (WAVE, WAVE), row)[None].astype(np.float32),
        np.pad(intervals, spare, constant_values=-1)[None].astype(np.float32),
        np.pad(places.clip(-1e13, 1e13), spare)[None],
        sized([passage.get("step", 1)], "step", (1, 1), row).clip(-1e6, 1e6),
        np.array([lead_name(passage, row)]),
    )


class PassageSpec(Spec, frozen=True):
    """Its sizes are stated so that a bundle made for others is refused."""

    kind: Literal["passage"] = "passage"
    fs: Literal[125] = 125
    beats: Literal[40] = 40
    wave: Literal[64] = 64

    noun = "up to 40 heartbeats in a row"
    id_prefix = "passage-"
    truncates = False
    medical = True

    def prepared(self, passages: Passages) -> Passages:
        """As this kind's graph takes them."""
        return passages

    def cutting(self, tokenizer: str | None) -> Callable[[Sequence[Any]], Elements]:
        def parse(inputs: Sequence[Any]) -> Passages:
            passages = [_parse_one(passage, row) for row, passage in enumerate(inputs)]
            passages = passages or [_parse_one(self.example(), 0).take(slice(0))]
            return self.prepared(Passages.join(passages))

        return parse

    def example(self) -> Any:
        wave = np.exp(-(((np.arange(WAVE) - CENTRE) / 2) ** 2)).round(3).tolist()
        return {"waves": [wave] * 3, "usual": wave, "intervals": [0, 0.8, 0.8]}

    def json_form(self, longest_text: int) -> dict[str, Any]:
        wave, each = json_list(NUMBER, WAVE, WAVE), json_list(NUMBER, 1, BEATS)
        forms = (json_list(wave, 1, BEATS), wave, each, each, NUMBER, {"type": "string"})
        return {
            "type": "object",
            "properties": dict(zip(_FIELDS, forms, strict=True)),
            "required": ["waves", "usual", "intervals"],
            "additionalProperties": False,
        }

    def subject(self, evidence: dict[str, Any], source: Any) -> str:
        beats = evidence["beats"]
        what = f"{beats['count']:.0f} beats" if beats["count"] > 1 else "one beat"
        shortest, longest = (f"{beats[name]:.2f}" for name in ("shortest_s", "longest_s"))
        timing = longest if shortest == longest else f"{shortest} to {longest}"
        return f"{what} (after {timing} s)" if beats["longest_s"] else what

    def class_names(self, label: str, rival: str) -> tuple[str, str]:
        return _WORDS.get(label, label).capitalize(), _WORDS.get(rival, rival)

    def disturbed(
        self, elements: Elements, cut: Cutter, rng: np.random.Generator
    ) -> dict[str, Elements]:
        assert isinstance(elements, Passages)
        waves, height = elements.waves, np.ptp(elements.usual, axis=1)[:, None, None]
        noise = (rng.normal(0, _NOISE, waves.shape) * height).astype(np.float32)
        shifted = replace(elements, waves=delayed(waves), usual=delayed(elements.usual))
        return {
            "noise": self.prepared(replace(elements, waves=waves + noise)),
            "shift": self.prepared(shifted),
        }


SPEC = PassageSpec

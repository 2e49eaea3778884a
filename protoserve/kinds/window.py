"""Four seconds of raw ECG at 125 Hz, as eight elements of half a second."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from protoserve._core.arrays import Array, delayed
from protoserve.kinds._arrays import Arrays, check_fields, lead_name, short, sized
from protoserve.kinds._elements import Elements, Layout, Views
from protoserve.kinds._spec import NUMBER, Cutter, Spec, json_list, listed

LABELS = ("organised", "VT", "VF", "noise")
ORGANISED, VT, VF, NOISE = range(len(LABELS))
ELEMENTS, STRETCH = 8, 64
SAMPLES = ELEMENTS * STRETCH
_FS = 125
_WORDS = {
    "organised": "an organised rhythm",
    "VT": "ventricular tachycardia",
    "VF": "ventricular fibrillation or flutter",
}
_NOISE = 0.01  # of a window's range, when it is disturbed


@dataclass(frozen=True)
class Windows(Arrays):
    samples: Array  # (window, SAMPLES), in any unit
    place: Array  # (window, 2) in the caller's samples: the start, and the step
    lead: Array  # a name, or ""

    elements = ELEMENTS

    def feed(self) -> dict[str, Array]:
        return {"samples": self.samples}

    def blanked(self, where: Array) -> Self:
        """What says nothing is a flat line."""
        level = self.samples.mean(axis=1, keepdims=True)
        return replace(self, samples=np.where(where.repeat(STRETCH, axis=1), level, self.samples))

    def views(self) -> Views:
        return Views([self], np.ones((len(self), 1), np.float32), self.lead[:, None])

    def layout(self) -> Layout:
        start, step = self.place.T[..., None]
        edges = (start + step * STRETCH * np.arange(ELEMENTS + 1)).round().clip(0).astype(np.int64)
        return Layout(edges[:, :-1], edges[:, 1:], np.zeros_like(edges[:, 1:]), (None,))

    def source(self, row: int) -> dict[str, Any]:
        source = {"samples": short(self.samples[row]), "place": self.place[row].tolist()}
        return source | ({"lead": str(self.lead[row])} if self.lead[row] else {})

    def rates(self) -> Array:
        """Waves a minute in each: the strongest frequency from 90 to 600."""
        slopes = np.diff(self.samples) * np.hanning(SAMPLES - 1)
        per_minute = np.fft.rfftfreq(8 * SAMPLES, 1 / _FS) * 60
        heard = (per_minute >= 90) & (per_minute <= 600)
        strength = np.abs(np.fft.rfft(slopes, 8 * SAMPLES))[:, heard] / per_minute[heard]
        return np.asarray(per_minute[heard][strength.argmax(axis=1)])


def _parse(inputs: Sequence[Any]) -> Windows:
    samples, places = np.zeros((len(inputs), SAMPLES)), np.zeros((len(inputs), 2))
    for row, window in enumerate(inputs):
        check_fields(window, {"samples"}, ("samples", "place", "lead"), "a window", row)
        samples[row] = sized(window["samples"], "samples", (SAMPLES, SAMPLES), row)
        places[row] = sized(window.get("place", [0, 1]), "place", (2, 2), row).clip(-1e13, 1e13)
    leads = np.array([lead_name(window, row) for row, window in enumerate(inputs)], dtype=str)
    return Windows(samples.clip(-1e15, 1e15).astype(np.float32), places, leads)


class WindowSpec(Spec, frozen=True):
    """Its sizes are stated so that a bundle made for others is refused."""

    kind: Literal["window"] = "window"
    fs: Literal[125] = 125
    samples: Literal[512] = 512

    noun = "four seconds of a single-lead ECG"
    id_prefix = "window-"
    truncates = False
    medical = True

    def prepared(self, windows: Windows) -> Windows:
        """As this kind's graph takes them."""
        return windows

    def cutting(self, tokenizer: str | None) -> Callable[[Sequence[Any]], Elements]:
        return lambda inputs: self.prepared(_parse(inputs))

    def example(self) -> Any:
        return {"samples": np.exp(-(((np.arange(SAMPLES) % 100 - 50) / 2) ** 2)).round(3).tolist()}

    def json_form(self, longest_text: int) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": {
                "samples": json_list(NUMBER, SAMPLES, SAMPLES),
                "place": json_list(NUMBER, 2, 2),
                "lead": {"type": "string", "maxLength": 200},
            },
            "required": ["samples"],
            "additionalProperties": False,
        }

    def subject(self, evidence: dict[str, Any], source: Any) -> str:
        ranges = [f"{span['start']}–{span['end'] - 1}" for span in evidence["spans"]]
        return f"the signal at samples {listed(ranges, 2)}"

    def class_names(self, label: str, rival: str) -> tuple[str, str]:
        name = _WORDS.get(label, label)
        return name[0].upper() + name[1:], _WORDS.get(rival, rival)

    def disturbed(
        self, elements: Elements, cut: Cutter, rng: np.random.Generator
    ) -> dict[str, Elements]:
        assert isinstance(elements, Windows)
        samples = elements.samples
        noise = rng.normal(0, _NOISE, samples.shape) * np.ptp(samples, axis=1, keepdims=True)
        changed = {"noise": samples + noise.astype(np.float32), "shift": delayed(samples)}
        return {
            name: self.prepared(replace(elements, samples=one)) for name, one in changed.items()
        }


SPEC = WindowSpec

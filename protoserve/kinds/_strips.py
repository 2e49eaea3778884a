"""Seven seconds of one ECG lead, whose elements are named traits that the ECG network measured.

Each trait is a row of numbers that only one head reads. A last row only weighs the others.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from protoserve._core.arrays import Array
from protoserve.kinds._arrays import Arrays, check_fields, lead_name, short, sized
from protoserve.kinds._elements import Elements, Layout, Measure, Views
from protoserve.kinds._spec import NUMBER, Cutter, Spec, json_list
from protoserve.kinds.calipers import Calipers

SAMPLES, MOST_P_WAVES = 7 * 125, 24
_NOISE = 0.01  # of a feature, when it is disturbed


class Trait(NamedTuple):
    field: str  # of its evidence in JSON, if it has any figures:
    figures: Sequence[str]
    words: Callable[[Mapping[str, float]], str]


@dataclass(frozen=True)
class Strips(Arrays):
    traits: Array  # (strip, trait + 1, feature)
    figures: Array  # (strip, figure): those of `named`
    samples: Array  # (strip, SAMPLES), in any unit
    place: Array  # (strip, 2) in the caller's samples: the start, and the step
    p_waves: Array  # (strip, MOST_P_WAVES): places in `samples`; negative if blocked, 0 for none
    lead: Array  # a name, or ""

    named: ClassVar[Mapping[str, Trait]]
    reach: ClassVar[int] = SAMPLES  # from its end, that its traits are of

    def feed(self) -> dict[str, Array]:
        return {"traits": self.traits}

    def blanked(self, where: Array) -> Self:
        blank = np.pad(where, ((0, 0), (0, 1)))[..., None]
        return replace(self, traits=np.where(blank, np.float32(0), self.traits))

    def views(self) -> Views:
        return Views([self], np.ones((len(self), 1), np.float32), self.lead[:, None])

    def measures(self, masks: Array, rows: Array, calipers: Calipers | None) -> dict[str, Measure]:
        traits = self.named.values()
        edges = np.cumsum([len(trait.figures) for trait in traits])
        figures = np.split(self.figures[rows], edges[:-1], axis=1)
        columns = zip(traits, figures, masks.T, strict=True)
        return {
            one.field: Measure(one.figures, own, held) for one, own, held in columns if one.field
        }

    def layout(self) -> Layout:
        start, step = self.place.T[..., None]
        regions = np.tile(np.arange(self.elements), (len(self), 1))
        edges = (
            (start + step * count).round().astype(np.int64)
            for count in (SAMPLES - self.reach, SAMPLES)
        )
        starts, ends = (np.broadcast_to(edge.clip(0), regions.shape) for edge in edges)
        return Layout(starts, ends, regions, tuple(self.named))

    def source(self, row: int) -> dict[str, Any]:
        source = {
            "samples": short(self.samples[row]),
            "place": self.place[row].tolist(),
            "p_waves": self.p_waves[row].tolist(),
            "traits": self.traits[row].astype(float).round(4).ravel().tolist(),
            "figures": self.figures[row].astype(float).round(4).tolist(),
        }
        return source | ({"lead": str(self.lead[row])} if self.lead[row] else {})


class StripSpec(Spec, frozen=True):
    strips: ClassVar[type[Strips]]
    classes: ClassVar[Mapping[str, str]]  # in words, by label

    noun = "a strip of ECG with its traits"
    truncates = False
    medical = True

    def _sizes(self) -> dict[str, int]:
        return {
            "traits": (self.strips.elements + 1) * self.features,
            "figures": sum(len(trait.figures) for trait in self.strips.named.values()),
            "samples": SAMPLES,
            "place": 2,
            "p_waves": MOST_P_WAVES,
        }

    def _parse(self, inputs: Sequence[Any]) -> Strips:
        sizes = self._sizes()
        columns = {name: np.zeros((len(inputs), size)) for name, size in sizes.items()}
        for row, strip in enumerate(inputs):
            check_fields(strip, set(sizes), [*sizes, "lead"], "an episode's strip", row)
            for name, size in sizes.items():
                columns[name][row] = sized(strip[name], name, (size, size), row).clip(-1e13, 1e13)
        traits = columns["traits"].reshape(len(inputs), self.strips.elements + 1, self.features)
        return self.strips(
            traits.astype(np.float32),
            columns["figures"].astype(np.float32),
            columns["samples"].astype(np.float32),
            columns["place"],
            columns["p_waves"].clip(-SAMPLES, SAMPLES).astype(np.int64),
            np.array([lead_name(strip, row) for row, strip in enumerate(inputs)], dtype=str),
        )

    def cutting(self, tokenizer: str | None) -> Callable[[Sequence[Any]], Elements]:
        return self._parse

    def example(self) -> Any:
        return {name: [0] * size for name, size in self._sizes().items()} | {"place": [0, 1]}

    def json_form(self, longest_text: int) -> dict[str, Any]:
        lists = {name: json_list(NUMBER, size, size) for name, size in self._sizes().items()}
        return {
            "type": "object",
            "properties": {**lists, "lead": {"type": "string", "maxLength": 200}},
            "required": list(lists),
            "additionalProperties": False,
        }

    def subject(self, evidence: dict[str, Any], source: Any) -> str:
        trait = self.strips.named[evidence["spans"][0]["name"]]
        return trait.words(evidence.get(trait.field, {}))

    def class_names(self, label: str, rival: str) -> tuple[str, str]:
        name = self.classes[label]
        return name[0].upper() + name[1:], self.classes[rival]

    def disturbed(
        self, elements: Elements, cut: Cutter, rng: np.random.Generator
    ) -> dict[str, Elements]:
        assert isinstance(elements, Strips)
        noise = rng.normal(0, _NOISE, elements.traits.shape).astype(np.float32)
        return {"noise": replace(elements, traits=elements.traits + noise)}

"""Four seconds of raw ECG at 125 Hz, as the five traits by which a reader tells VT and VF."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from protoserve._core.arrays import Array
from protoserve.kinds._elements import Layout, Measure
from protoserve.kinds._named_traits import Trait, trait_layout, trait_measures, trait_words
from protoserve.kinds._window_measures import measure_windows
from protoserve.kinds.calipers import Calipers
from protoserve.kinds.window import Windows, WindowSpec

TRAITS = {
    "rate": Trait("rate", ["per_minute"], "its rate (about {per_minute:.0f} waves a minute)"),
    "width": Trait("width", ["stroke_ms"], "its waves' width ({stroke_ms:.0f} ms a stroke)"),
    "baseline": Trait("baseline", ["at_rest"], "its baseline (at rest {at_rest:.0%} of the time)"),
    "regularity": Trait("regularity", ["likeness"], "how alike its waves are ({likeness:.0%})"),
    "noise": Trait("noise", ["sway"], "how much hiss and sway it has"),
}


@dataclass(frozen=True)
class WindowTraits(Windows):
    traits: Array  # (window, trait, feature)
    figures: Array  # (window, figure): those of `TRAITS`

    elements = len(TRAITS)

    def feed(self) -> dict[str, Array]:
        return {"traits": self.traits}

    def blanked(self, where: Array) -> Self:
        return replace(self, traits=np.where(where[..., None], np.float32(0), self.traits))

    def measures(self, masks: Array, rows: Array, calipers: Calipers | None) -> dict[str, Measure]:
        return trait_measures(TRAITS, self.figures[rows], masks)

    def layout(self) -> Layout:
        stretches = super().layout()
        return trait_layout(TRAITS, stretches.starts[:, 0], stretches.ends[:, -1])


class WindowTraitsSpec(WindowSpec, frozen=True):
    kind: Literal["window_traits"] = "window_traits"  # type: ignore[assignment]

    positions = len(TRAITS)

    def prepared(self, windows: Windows) -> Windows:
        measured = measure_windows(windows.samples)
        return WindowTraits(windows.samples, windows.place, windows.lead, *measured)

    def subject(self, evidence: dict[str, Any], source: Any) -> str:
        return trait_words(TRAITS, evidence)


SPEC = WindowTraitsSpec

"""Four seconds of raw ECG at 125 Hz, as the five traits by which a reader tells VT and VF."""

from dataclasses import dataclass
from typing import Any, Literal

from protoserve.kinds._elements import Layout
from protoserve.kinds._named_traits import Trait, Traited, trait_layout, trait_words
from protoserve.kinds._window_measures import measure_windows
from protoserve.kinds.window import Windows, WindowSpec

TRAITS = {
    "rate": Trait("rate", ["per_minute"], "its rate (about {per_minute:.0f} waves a minute)"),
    "width": Trait("width", ["stroke_ms"], "its waves' width ({stroke_ms:.0f} ms a stroke)"),
    "baseline": Trait("baseline", ["at_rest"], "its baseline (at rest {at_rest:.0%} of the time)"),
    "regularity": Trait("regularity", ["likeness"], "how alike its waves are ({likeness:.0%})"),
    "noise": Trait("noise", ["sway"], "how much hiss and sway it has"),
}


@dataclass(frozen=True)
class WindowTraits(Traited, Windows):
    named = TRAITS
    elements = len(TRAITS)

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

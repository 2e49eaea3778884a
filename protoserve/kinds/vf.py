"""A strip of ECG as the three traits by which a reader tells ventricular fibrillation."""

from dataclasses import dataclass
from typing import Literal

from protoserve.kinds._strips import Strips, StripSpec, Trait

LABELS = ("organised", "VT", "VF")
ORGANISED, VT, VF = range(len(LABELS))
TRAITS = {
    "waves": Trait("", [], lambda _: "the shape of its waves"),
    "rate": Trait(
        "rate", ["per_minute"], "its rate (about {per_minute:.0f} waves a minute)".format_map
    ),
    "baseline": Trait(
        "baseline", ["at_rest"], "its baseline (at rest {at_rest:.0%} of the time)".format_map
    ),
}


@dataclass(frozen=True)
class VfStrips(Strips):
    named = TRAITS
    elements = len(TRAITS)
    reach = 512


class VfSpec(StripSpec, frozen=True):
    kind: Literal["vf"] = "vf"

    strips = VfStrips
    features = 24
    positions = len(TRAITS)
    id_prefix = "vf-"
    classes = {
        "organised": "an organised rhythm",
        "VT": "ventricular tachycardia",
        "VF": "ventricular fibrillation or flutter",
    }


SPEC = VfSpec

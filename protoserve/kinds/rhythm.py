"""A strip of ECG as the four traits by which a reader tells the rhythm at one of its beats."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from protoserve.kinds._strips import Strips, StripSpec, Trait

LABELS = ("sinus", "AF", "other", "noise", "AV block", "VT")
SINUS, AF, OTHER, NOISE, BLOCK, VT = range(len(LABELS))
# Of AF, and then of block.
KINDS = ("fibrillation", "flutter", "wenckebach", "mobitz_2", "two_to_one", "complete")
_IRREGULAR = 0.06
_LIKELY = 0.5
_WIDE_MS = 120


def _intervals(figures: Mapping[str, float]) -> str:
    if figures["change"] < _IRREGULAR:
        return "the pattern of its intervals"
    return f"irregular intervals (typically {figures['change']:.0%} from one to the next)"


def _atria(figures: Mapping[str, float]) -> str:
    if figures["blocked"] > _LIKELY:
        return "a P wave that no QRS follows"
    if figures["present"] < _LIKELY:
        return "no clearly repeating P wave before its beats"
    return "what lies between its beats"


def _complexes(figures: Mapping[str, float]) -> str:
    kind = "wide complexes" if figures["qrs_ms"] >= _WIDE_MS else "the shape of its complexes"
    return f"{kind} ({figures['qrs_ms']:.0f} ms)"


TRAITS = {
    "intervals": Trait("intervals", ["change"], _intervals),
    "atria": Trait("p_waves", ["present", "blocked", *KINDS], _atria),
    "complexes": Trait("width", ["qrs_ms"], _complexes),
    "rate": Trait("rate", ["per_minute"], "its rate ({per_minute:.0f} a minute)".format_map),
}
FIGURES = [figure for trait in TRAITS.values() for figure in trait.figures]


@dataclass(frozen=True)
class RhythmStrips(Strips):
    named = TRAITS
    elements = len(TRAITS)


class RhythmSpec(StripSpec, frozen=True):
    kind: Literal["rhythm"] = "rhythm"

    strips = RhythmStrips
    features = 48
    positions = len(TRAITS)
    id_prefix = "rhythm-"
    classes = {
        "sinus": "sinus rhythm",
        "AF": "atrial fibrillation or flutter",
        "other": "another rhythm",
        "noise": "noise",
        "AV block": "AV block",
        "VT": "ventricular tachycardia",
    }


SPEC = RhythmSpec

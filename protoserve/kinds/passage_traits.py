"""Up to 40 heartbeats in a row, as the six traits by which a reader tells AF."""

from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np

from protoserve.kinds._elements import Layout
from protoserve.kinds._named_traits import Trait, Traited, trait_layout, trait_words
from protoserve.kinds._passage_measures import measure_passages
from protoserve.kinds.passage import Passages, PassageSpec

_REPEATS = 0.8  # the correlation from which a sentence says that a P wave repeats
_IRREGULAR = 0.06  # the change from one interval to the next from which it calls them irregular
TRAITS = {
    "intervals": Trait(
        "intervals", ["change"], "intervals (typically {change:.0%} from one to the next)"
    ),
    "P wave": Trait("p_waves", ["likeness"], "P wave (a correlation of {likeness:.2f})"),
    "ectopy": Trait(
        "ectopy", ["foreign", "beats"], "{foreign:.0f} of {beats:.0f} beats having another shape"
    ),
    "rate": Trait("rate", ["per_minute"], "its rate ({per_minute:.0f} a minute)"),
    "usual QRS": Trait("usual_qrs", ["stroke_ms"], "the shape of its usual QRS"),
    "noise": Trait("noise", ["lost"], "how far its beats stray from the usual one"),
}


@dataclass(frozen=True)
class PassageTraits(Traited, Passages):
    named = TRAITS
    elements = len(TRAITS)

    def layout(self) -> Layout:
        beats = super().layout()
        ends = np.where(self.intervals >= 0, beats.ends, 0).max(axis=1)
        return trait_layout(TRAITS, beats.starts[:, 0], ends)


class PassageTraitsSpec(PassageSpec, frozen=True):
    kind: Literal["passage_traits"] = "passage_traits"  # type: ignore[assignment]

    positions = len(TRAITS)

    def prepared(self, passages: Passages) -> Passages:
        own = {column.name: getattr(passages, column.name) for column in fields(Passages)}
        traits, figures = measure_passages(passages)
        return PassageTraits(**own, traits=traits, figures=figures)

    def subject(self, evidence: dict[str, Any], source: Any) -> str:
        words = trait_words(TRAITS, evidence)
        if intervals := evidence.get("intervals"):
            return f"{'irregular' if intervals['change'] >= _IRREGULAR else 'mostly even'} {words}"
        if p_waves := evidence.get("p_waves"):
            return f"{'a' if p_waves['likeness'] >= _REPEATS else 'no clearly'} repeating {words}"
        return words


SPEC = PassageTraitsSpec

"""Heartbeats as five named parts: before the QRS, the QRS, the ST-T, timing and earlier rhythm.

Each is a cut beat, with what the ECG network has gathered from the beats before it.
"""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from protoserve._core.arrays import Array
from protoserve.kinds._beat_reasons import REASONS, Widths
from protoserve.kinds.beat import WINDOW, BeatSpec, CutBeats
from protoserve.kinds.calipers import Calipers

EDGES = 0, 35, 60, WINDOW  # of the first three parts, in samples
CONTEXT = 20  # numbers for each of `_IN_CONTEXT`, and as many for the parts' weights
EARLIER_BEATS = 4  # that the span of the earlier rhythm covers
FIGURES = ("qrs_ms", "p_wave", "usual_qrs_ms", "usual_p_wave", "pr_ms", "qt_ms")
_IN_CONTEXT = [REASONS.index(name) for name in ("p_wave", "qrs", "rhythm")]


@dataclass(frozen=True)
class BeatParts(CutBeats):
    """The second of `usual_s` is the mean interval before the usual beats."""

    context: Array  # zeros say nothing
    figures: Array  # FIGURES, for its sentence. Zeros where nothing was measured

    elements = len(REASONS)
    edges = np.array(EDGES)
    regions = np.arange(len(REASONS))
    sizes = CutBeats.sizes | {
        "context": (CONTEXT * (len(_IN_CONTEXT) + 1),) * 2,
        "figures": (len(FIGURES),) * 2,
    }
    fed = (*CutBeats.fed, "context")

    def blanked(self, where: Array) -> Self:
        blank = np.pad(where[:, _IN_CONTEXT], ((0, 0), (0, 1))).repeat(CONTEXT, axis=1)
        context = np.where(blank[:, None], np.float32(0), self.context)
        return replace(super().blanked(where), context=context)

    def widths(self, lead: int, calipers: Calipers | None) -> Widths:
        qrs_ms, p_wave, usual_qrs_ms, usual_p_wave = self.figures[:, lead, :4].T
        return Widths(qrs_ms.round(), usual_qrs_ms.round(), p_wave, usual_p_wave)

    def reader_measures(self, calipers: Calipers | None) -> dict[str, Array]:
        """PR and QT are those of the lead with the greater share."""
        leading = self.figures[np.arange(len(self)), self.share.argmax(axis=1)]
        own = dict(zip(FIGURES, leading.T, strict=True))
        spans_ms = {"pr_ms": own["pr_ms"] * own["p_wave"].round(), "qt_ms": own["qt_ms"]}
        return super().reader_measures(calipers) | {k: v.round() for k, v in spans_ms.items()}


class BeatPartsSpec(BeatSpec, frozen=True):
    kind: Literal["beat_parts"] = "beat_parts"  # type: ignore[assignment]

    beats = BeatParts
    features = 104
    positions = BeatParts.elements
    portions = {"the_wave": slice(len(EDGES) - 1)}


SPEC = BeatPartsSpec

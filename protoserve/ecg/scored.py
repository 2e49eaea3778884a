"""Explained beats, with what is known about the signal that they came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from protoserve._core.arrays import Array
from protoserve.bundle.manifest import Manifest
from protoserve.ecg.rhythm.episodes import Episode
from protoserve.ecg.signal.unreadable import Unreadable
from protoserve.ecg.summary.figures import summarise
from protoserve.ecg.summary.stretches import Stretch, episodes_in, merged
from protoserve.kinds.beat import CutBeats
from protoserve.results import Results
from protoserve.results.evidence import Outputs

_AROUND_S = 2.6  # of the neighbours, on each side of a beat's picture


def summary_of(stretches: Sequence[Stretch], manifest: Manifest) -> dict[str, Any]:
    assert manifest.ecg is not None
    return summarise(merged(stretches), manifest.labels, manifest.ecg)


@dataclass(frozen=True, eq=False, repr=False)
class Beats(Results):
    stretches: Sequence[Stretch] = field(kw_only=True)

    @property
    def samples(self) -> Array:
        return self.leading["sample"]

    @property
    def times(self) -> Array:
        return self.leading["time"]

    @property
    def unreadable(self) -> list[Unreadable]:
        """A stream reports a stretch once, when it has ended."""
        return [span for stretch in self.stretches for span in stretch.unreadable]

    @cached_property
    def episodes(self) -> list[Episode]:
        """In order of time. A stream's beats have those that began or grew since its last."""
        return episodes_in(self.stretches)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Of the recording that `score` read, whichever rows have been picked since."""
        return summary_of(self.stretches, self.bundle.manifest)

    def abnormal(self) -> "Beats":
        return self[np.flatnonzero(self.labels != "N")]

    def _drawn_input(self, row: int) -> Any:
        beat = self.elements.source(row)
        fs, _, _, step = self.stretches[0][:4]
        first, last = (int((self.samples[row] + side * _AROUND_S * fs) / step) for side in (-1, 1))
        near = [s for s in self.stretches if s.start < last and s.start + s.trace.shape[1] > first]
        if near:
            traces = np.hstack([s.trace[:, max(first - s.start, 0) : last - s.start] for s in near])
            start = max(first, near[0].start) * step
            for lead, values in zip([beat, beat.get("second")], traces, strict=False):
                lead["trace"] = {"start": start, "step": step, "values": values}
        return beat


def selected(beats: Beats, abnormal: bool, top: int | None) -> Beats:
    """What a caller asked to be shown."""
    return (beats.abnormal() if abnormal else beats).top(top)


def join(pieces: Sequence[Beats]) -> Beats:
    if len(pieces) == 1:
        return pieces[0]
    return replace(
        pieces[0],
        elements=CutBeats.join([p.elements for p in pieces if isinstance(p.elements, CutBeats)]),
        outputs=Outputs.join([piece.outputs for piece in pieces]),
        leading={
            name: np.concatenate([p.leading[name] for p in pieces]) for name in ("sample", "time")
        },
        stretches=[stretch for piece in pieces for stretch in piece.stretches],
    )

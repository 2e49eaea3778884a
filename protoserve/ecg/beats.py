"""Explained beats, with what is known about the signal that they came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from protoserve._arrays import Array
from protoserve.ecg.finder import Unreadable
from protoserve.ecg.summary import summarise
from protoserve.evidence import Outputs
from protoserve.inputs.beats import CutBeats
from protoserve.results import Results

_AROUND_S = 2.6  # of the neighbours, on each side of a beat's picture


class Stretch(NamedTuple):
    """The part of a recording that one call got through."""

    fs: float
    lead: str | None
    received: int  # samples so far
    step: float  # samples to one of the trace
    start: int  # where the trace starts, in its own samples
    trace: Array  # the signal at about 125 Hz
    unreadable: list[Unreadable]
    # The beats finished here, as they were before any selection of rows.
    samples: Array
    labels: Array
    before_s: Array

    def without_trace(self) -> "Stretch":
        return self._replace(trace=self.trace[:0].copy())


def merged(stretches: Sequence[Stretch]) -> Stretch:
    """Consecutive stretches as one, less the trace."""
    return (
        stretches[-1]
        .without_trace()
        ._replace(
            unreadable=[span for stretch in stretches for span in stretch.unreadable],
            samples=np.concatenate([stretch.samples for stretch in stretches]),
            labels=np.concatenate([stretch.labels for stretch in stretches]),
            before_s=np.concatenate([stretch.before_s for stretch in stretches]),
        )
    )


def summary_of(stretches: Sequence[Stretch], classes: list[str]) -> dict[str, Any]:
    whole = merged(stretches)
    columns = (whole.samples, whole.labels, whole.before_s, whole.unreadable)
    return summarise(*columns, classes=classes, length=whole.received, fs=whole.fs, lead=whole.lead)


@dataclass(frozen=True, eq=False, repr=False)
class Beats(Results):
    _stretches: Sequence[Stretch] = field(kw_only=True)

    @property
    def samples(self) -> Array:
        return self._leading["sample"]

    @property
    def times(self) -> Array:
        return self._leading["time"]

    @property
    def unreadable(self) -> list[Unreadable]:
        """A stream reports a stretch once, when it has ended."""
        return [span for stretch in self._stretches for span in stretch.unreadable]

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Of the recording that `score` read, whichever rows have been picked since."""
        return summary_of(self._stretches, self.classes)

    def abnormal(self) -> "Beats":
        return self[np.flatnonzero(self.labels != "N")]

    def _drawn_input(self, row: int) -> Any:
        beat = self._elements.source(row)
        fs, _, _, step = self._stretches[0][:4]
        first, last = (int((self.samples[row] + side * _AROUND_S * fs) / step) for side in (-1, 1))
        near = [s for s in self._stretches if s.start < last and s.start + len(s.trace) > first]
        if near:
            values = np.concatenate(
                [s.trace[max(first - s.start, 0) : last - s.start] for s in near]
            )
            beat["trace"] = {
                "start": max(first, near[0].start) * step,
                "step": step,
                "values": values,
            }
        return beat


def join(pieces: Sequence[Beats]) -> Beats:
    if len(pieces) == 1:
        return pieces[0]
    return replace(
        pieces[0],
        _elements=CutBeats.join([p._elements for p in pieces if isinstance(p._elements, CutBeats)]),
        _outputs=Outputs.join([piece._outputs for piece in pieces]),
        _leading={
            name: np.concatenate([p._leading[name] for p in pieces]) for name in ("sample", "time")
        },
        _stretches=[stretch for piece in pieces for stretch in piece._stretches],
    )

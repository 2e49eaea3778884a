"""Several channels of one recording, read side by side."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.signals.formats import Recording


class Leads(NamedTuple):
    """Of one recording, and at one rate."""

    each: Sequence[Recording]

    @property
    def fs(self) -> float:
        return self.each[0].fs

    @property
    def names(self) -> list[str]:
        """Two of the same name are told apart."""
        names = [recording.lead or "" for recording in self.each]
        return [names[0], f"{names[1]} (2)"] if names[1:] == names[:1] else names

    @property
    def notes(self) -> list[str]:
        notes = (note for one in self.each for note in [one.clock.note, *one.notes] if note)
        return list(dict.fromkeys(notes))

    def blocks(self) -> Iterator[Array]:
        """(sample, lead). Where one lead ends before the other, it is missing."""
        coming = [filter(len, recording.blocks()) for recording in self.each]
        held = [np.zeros(0)] * len(coming)
        while True:
            held = [
                one if len(one) else next(rest, one) for one, rest in zip(held, coming, strict=True)
            ]
            if not (count := min(filter(None, map(len, held)), default=0)):
                return
            yield np.stack([one[:count] if len(one) else np.full(count, np.nan) for one in held]).T
            held = [one[count:] for one in held]

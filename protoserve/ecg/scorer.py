"""The stages of scoring, which may each have a thread: locating, cutting and explaining beats."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from protoserve._core.arrays import Array
from protoserve.ecg.extraction import START, Extractor, Origin, Piece
from protoserve.ecg.review.fingerprint import Fingerprint
from protoserve.ecg.rhythm.tracker import Labelled, Tracker
from protoserve.ecg.scored import Beats
from protoserve.ecg.signal.finder import Located
from protoserve.ecg.signal.stages import stages_of
from protoserve.ecg.summary.stretches import About, Stretch
from protoserve.errors import InputError
from protoserve.model import Model
from protoserve.results import Results


def _positions(beats: ArrayLike) -> Array:
    array = np.asarray(beats)
    sound = array.dtype.kind in "fiu" and array.ndim == 1
    if not (sound and ((array >= 0) & (array < 2**53) & (array == array.round())).all()):
        raise InputError("beat positions must be whole sample numbers from 0, not seconds.")
    return np.unique(array.astype(np.int64))


class Scorer:
    def __init__(
        self,
        fs: float,
        model: Model,
        beats: ArrayLike | None,
        leads: Sequence[str],
        about: About | None = None,
        origin: Origin = START,
    ) -> None:
        stages = stages_of(model)
        self._model, self._fs, self.leads = model, float(fs), leads
        self._given = None if beats is None else _positions(beats)
        self._extractor = Extractor(fs, stages, leads, self._given, origin)
        self._tracker = Tracker(stages.settings.rules, self._fs)
        self._about, self._fingerprint = about or About(), Fingerprint(len(leads))
        self._traced = round(origin.sample / self._extractor.step)

    @property
    def received(self) -> int:
        return self._extractor.received

    def locate(self, samples: Array, live: bool) -> Iterator[Located]:
        """`samples` is (sample, lead)."""
        self._fingerprint.push(samples)
        return self._extractor.locate(samples, live)

    def piece(self, located: Located) -> Piece:
        return self._extractor.piece(located)

    def cut(self, samples: Array) -> Iterator[Piece]:
        return map(self.piece, self.locate(samples, live=True))

    def last(
        self, notes: Sequence[str] = (), clock_changes: Sequence[tuple[float, float]] = ()
    ) -> Piece:
        if self._given is not None and (past := (self._given >= self.received).sum()):
            raise InputError(
                f"{past} beat positions lie past the recording's {self.received:,} samples. Give "
                "sample numbers at the recording's own rate."
            )
        self._about = self._about._replace(
            fingerprint=str(self._fingerprint), notes=notes, clock_changes=clock_changes
        )
        return self._extractor.close()

    def nothing(self) -> Piece:
        return self._extractor.nothing()

    def explain(self, piece: Piece) -> Beats:
        cut, samples, before_s, *_ = piece.beats
        plain = self._model.network.explain(cut)
        leading = {"sample": samples, "time": (samples / self._fs).round(3)}
        columns = plain.bundle, plain.bias, cut, plain.outputs, leading
        labelled, now_s = Labelled.of(Results(*columns), before_s), piece.received / self._fs
        episodes = self._tracker.push(labelled, piece.findings, piece.silences, now_s)
        stretch = Stretch(
            self._fs,
            self.leads,
            piece.received,
            self._extractor.step,
            self._traced,
            piece.trace,
            piece.unreadable,
            samples,
            labelled.labels,
            before_s,
            episodes,
            piece.votes,
            piece.silences,
            self._about,
        )
        self._traced += piece.trace.shape[1]
        return Beats(*columns, stretches=[stretch])

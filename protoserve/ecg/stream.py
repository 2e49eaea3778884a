"""Scoring an ECG. A file is a stream whose chunks come from disk."""

import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from protoserve._core.arrays import Array
from protoserve.ecg.beats.context import NO_BEATS
from protoserve.ecg.beats.extraction import Extractor, Piece
from protoserve.ecg.formats import Recording, open_recording
from protoserve.ecg.scored import Beats, join
from protoserve.ecg.signal.stages import stages_of
from protoserve.ecg.summary.stretches import Stretch
from protoserve.errors import InputError, InputWarning, UsageError
from protoserve.model import Model, load

Source = str | PathLike[str] | ArrayLike
ModelSource = Model | str | PathLike[str]
_Item = TypeVar("_Item")


@cache
def _shipped() -> Model:
    return load("ecg")


def _loaded(model: ModelSource | None) -> Model:
    if isinstance(model, Model):
        return model
    if not isinstance(model, str | PathLike | None):
        raise UsageError('model must be what `load` returns, the folder of a bundle, or "ecg".')
    return _shipped() if model is None or model == "ecg" else load(Path(model))


def _one_lead(samples: ArrayLike) -> Array:
    try:
        array = np.asarray(samples)
        if array.dtype.kind == "O":  # None marks a missing sample
            array = array.astype(np.float64)
    except (TypeError, ValueError):
        raise InputError("the signal must be a flat list of numbers.") from None
    if array.dtype.kind not in "fiu":
        raise InputError(f"the signal must be numbers, not {array.dtype.name}.")
    if sum(size > 1 for size in array.shape) > 1:
        raise InputError(
            f"the signal has shape {array.shape}. Pass one lead, such as signal[:, 0]."
        )
    if np.ma.isMaskedArray(samples):
        array = np.where(np.ma.getmaskarray(samples), np.nan, array)
    return array.reshape(-1)


def _positions(beats: ArrayLike) -> Array:
    array = np.asarray(beats)
    sound = array.dtype.kind in "fiu" and array.ndim == 1
    if not (sound and ((array >= 0) & (array < 2**53) & (array == array.round())).all()):
        raise InputError("beat positions must be whole sample numbers from 0, not seconds.")
    return np.unique(array.astype(np.int64))


class _Scorer:
    """The two halves of the work, which may run on two threads: cutting beats, explaining them."""

    def __init__(
        self, fs: float, model: Model, beats: ArrayLike | None, lead: str | None = None
    ) -> None:
        self._model, self._fs, self._lead = model, float(fs), lead
        self._given = None if beats is None else _positions(beats)
        self._extractor = Extractor(fs, stages_of(model), self._given)
        self._traced = 0

    def cut(self, samples: Array) -> Iterator[Piece]:
        return self._extractor.push(samples)

    def last(self) -> Piece:
        received = self._extractor.received
        if self._given is not None and (past := (self._given >= received).sum()):
            raise InputError(
                f"{past} beat positions lie past the recording's {received:,} samples. Give "
                "sample numbers at the recording's own rate."
            )
        return self._extractor.close()

    def nothing(self) -> Piece:
        return Piece(NO_BEATS, [], np.zeros(0, np.float32), self._extractor.received)

    def explain(self, piece: Piece) -> Beats:
        cut, samples, before_s = piece.beats
        results = self._model.network.explain(cut)
        stretch = Stretch(
            self._fs,
            self._lead,
            piece.received,
            self._extractor.step,
            self._traced,
            piece.trace,
            piece.unreadable,
            samples,
            results.labels,
            before_s,
        )
        self._traced += len(piece.trace)
        leading = {"sample": samples, "time": (samples / self._fs).round(3)}
        return Beats(
            results.bundle, results.bias, cut, results.outputs, leading, stretches=[stretch]
        )


class Stream:
    """Scores one lead as it arrives, in constant memory.

    After the first ten seconds, each beat comes out within five seconds of signal. How the
    samples are chunked makes no difference. NaN marks a missing sample.
    """

    def __init__(
        self, fs: float, *, model: ModelSource | None = None, beats: ArrayLike | None = None
    ) -> None:
        self._scorer = _Scorer(fs, _loaded(model), beats)
        self._closed = False

    def push(self, samples: ArrayLike) -> Beats:
        """Add samples, and return the beats that are now finished."""
        if self._closed:
            raise UsageError("the stream is closed. Open a new Stream.")
        scored = list(map(self._scorer.explain, self._scorer.cut(_one_lead(samples))))
        return join(scored or [self._scorer.explain(self._scorer.nothing())])

    def close(self) -> Beats:
        """End the stream, and return the last beats."""
        again, self._closed = self._closed, True
        return self._scorer.explain(self._scorer.nothing() if again else self._scorer.last())


def score_chunks(
    chunks: Iterable[ArrayLike], fs: float, model: Model, beats: ArrayLike | None = None
) -> Iterator[Beats]:
    stream = Stream(fs, model=model, beats=beats)
    yield from map(stream.push, chunks)
    yield stream.close()


def _ahead(items: Iterator[_Item]) -> Iterator[_Item]:
    """Make each item on another thread while the one before is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def score_recording(recording: Recording, model: Model, beats: ArrayLike | None) -> Iterator[Beats]:
    """With cores to spare, reading, finding beats and explaining them overlap."""
    scorer = _Scorer(recording.fs, model, beats, recording.lead)
    overlap = model.threads > 1
    blocks = _ahead(recording.blocks()) if overlap else recording.blocks()
    pieces = (piece for block in blocks for piece in scorer.cut(block))
    yield from map(scorer.explain, _ahead(pieces) if overlap else pieces)
    yield scorer.explain(scorer.last())


def score_blocks(
    source: Source,
    fs: float | None = None,
    *,
    lead: str | int | None = None,
    model: ModelSource | None = None,
    beats: ArrayLike | None = None,
) -> Iterator[Beats]:
    """Like `score`, a block of beats at a time, so that any length fits in memory."""
    if isinstance(source, str | PathLike):
        recording = open_recording(Path(source), fs, None if lead is None else str(lead))
        return score_recording(recording, _loaded(model), beats)
    if fs is None:
        raise UsageError("a signal needs its sampling rate. Pass fs.")
    return score_chunks([source], fs, _loaded(model), beats)


def score(
    source: Source,
    fs: float | None = None,
    *,
    lead: str | int | None = None,
    model: ModelSource | None = None,
    beats: ArrayLike | None = None,
) -> Beats:
    """Find, classify and explain every beat of a signal or a file.

    `fs` is needed for a signal, and for a file that does not state its rate. `lead` picks a file's
    channel, by name or by number from 1. `model` is a loaded bundle, or what `load` takes. `beats`
    are sample numbers to use in place of the detector.
    """
    scored = join(list(score_blocks(source, fs, lead=lead, model=model, beats=beats)))
    for message in scored.summary["warnings"]:
        warnings.warn(message, InputWarning, stacklevel=2)
    return scored

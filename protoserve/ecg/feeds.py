"""Recordings whose samples are fed to the engine as they come, many at a time."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from protoserve._core.arrays import Array
from protoserve._core.states import Packed, pack, unpack
from protoserve.ecg import engine
from protoserve.ecg.findings import positions
from protoserve.ecg.networks import EcgModel
from protoserve.ecg.qrs.frames import FRAME, Framer
from protoserve.ecg.review.fingerprint import Fingerprint
from protoserve.ecg.rhythm.limits import RateLimits
from protoserve.ecg.scored import Beats, join
from protoserve.ecg.summary.stretches import About, Stretch
from protoserve.errors import InputError
from protoserve.kinds.beat import no_cut_beats
from protoserve.signals import scheduler
from protoserve.signals.resample import Samples


def given_beats(beats: ArrayLike | None) -> Array | None:
    if beats is None:
        return None
    array = np.asarray(beats)
    are_numbers = array.dtype.kind in "fiu" and array.ndim == 1
    if not (are_numbers and ((array >= 0) & (array < 2**53) & (array == array.round())).all()):
        raise InputError("beat positions must be whole sample numbers from 0, not seconds.")
    return np.unique(array.astype(np.int64))


def check_within(given: Array | None, received: int) -> None:
    if given is not None and (past := (given >= received).sum()):
        raise InputError(
            f"{past} beat positions lie past the recording's {received:,} samples. Give "
            "sample numbers at the recording's own rate."
        )


def described(beats: Beats, about: About) -> Beats:
    return replace(beats, stretches=[one._replace(about=about) for one in beats.stretches])


def beats_by_stream(output: engine.Output, sources: engine.Sources) -> list[Beats]:
    frames = output.frames
    every = output.beats
    silences: dict[int, list[tuple[int, float]]] = {}
    for silence in output.silences:
        silences.setdefault(silence.stream, []).append((silence.sample, silence.until))
    received = frames.received.tolist()
    starts = (frames.first * FRAME).tolist()
    parts = []
    for stream, (rows, trace) in enumerate(zip(output.rows.slices(), frames.traces(), strict=True)):
        leading = {name: column[rows] for name, column in every.leading.items()}
        stretch = Stretch(
            frames.fs,
            sources.leads[stream],
            received[stream],
            frames.step,
            starts[stream],
            trace,
            output.unreadable.get(stream, []),
            leading["sample"],
            output.labelled.labels[rows],
            output.labelled.rr_previous_s[rows],
            output.labelled.sure[rows],
            output.episodes.get(stream, []),
            output.votes[stream],
            silences.get(stream, []),
            rate_limits=sources.rate_limits[stream],
        )
        columns = every.elements.take(rows), every.outputs.take(rows), leading
        parts.append(Beats(every.bundle, every.bias, *columns, stretches=[stretch]))
    return parts


class Feed:
    def __init__(self, model: EcgModel, state: engine.State, waiting: Array | None = None) -> None:
        """`state` is of this stream alone."""
        self.model = model
        self.sources = state.sources
        (self.fs,), (self.leads,), (self.given,), (self.rate_limits,) = state.sources
        (self.packed,) = pack(state)
        self.stepped = int(state.signal.framer.resampler.received[0])  # samples
        # (sample, lead): too few to decide another frame, so no step has had them.
        self.waiting = np.zeros((0, len(self.leads))) if waiting is None else waiting
        self.fingerprint = Fingerprint(len(self.leads))
        # Feeds for which this is equal can take a step together.
        self.company = (
            id(model.beat),
            self.fs,
            self.rate_limits,
            state.beats.timeline.beats.valid.shape,
        )
        self._framer = Framer(model.settings, self.fs)

    @classmethod
    def new(
        cls,
        model: EcgModel,
        fs: float,
        leads: Sequence[str],
        given: Array | None = None,
        rate_limits: RateLimits | None = None,
    ) -> Self:
        return cls(model, engine.start(model, fs, tuple(leads), given, rate_limits))

    @property
    def state(self) -> engine.State:
        return unpack([self.packed])

    @property
    def received(self) -> int:
        return self.stepped + len(self.waiting)

    def is_due(self, count: int) -> bool:
        """Whether so many more samples decide another frame."""
        return self.received + count >= self._framer.next_due(self.stepped)

    def nothing(self) -> Beats:
        assert self.model.beat is not None
        none = self.model.beat.explain(no_cut_beats(len(self.leads)))
        samples = np.zeros(0, np.int64)
        stretch = Stretch(
            self.fs,
            self.leads,
            self.received,
            self._framer.step,
            self._framer.decided(self.stepped) * FRAME,
            np.zeros((len(self.leads), 0), np.float32),
            [],
            samples,
            none.labels,
            np.zeros(0),
            np.zeros(0, np.uint8),
            rate_limits=self.rate_limits,
        )
        columns = none.elements, none.outputs, positions(samples, self.fs)
        return Beats(none.bundle, none.bias, *columns, stretches=[stretch])


def _step(
    model: EcgModel, state: engine.State, samples: Samples
) -> tuple[engine.State, list[Beats]]:
    state, output = engine.step(model, state, samples)
    return state, beats_by_stream(output, state.sources)


def advance(feeds: Sequence[Feed], chunks: Sequence[Array], closing: Sequence[bool]) -> list[Beats]:
    """The beats that each feed's chunk, (sample, lead), finishes. On an error no feed has moved."""
    companies: dict[Hashable, dict[int, scheduler.Turn[engine.State]]] = {}
    for i, (feed, chunk, closes) in enumerate(zip(feeds, chunks, closing, strict=True)):
        if closes:
            check_within(feed.given, feed.received + len(chunk))
        if closes or feed.is_due(len(chunk)):
            samples = np.concatenate([feed.waiting, chunk]) if len(feed.waiting) else chunk
            turn = scheduler.Turn(feed.packed, samples, closes)
            companies.setdefault(feed.company, {})[i] = turn

    moved: dict[int, tuple[Packed[engine.State], list[Beats]]] = {}
    for turns in companies.values():
        first = feeds[next(iter(turns))]
        step = partial(_step, first.model)
        results = scheduler.advance(
            step, list(turns.values()), first.fs, first.model.detector.device
        )
        moved.update(zip(turns, results, strict=True))

    answers = []
    for i, (feed, chunk, closes) in enumerate(zip(feeds, chunks, closing, strict=True)):
        feed.fingerprint.push(chunk)
        if i in moved:
            feed.packed, pieces = moved[i]
            feed.stepped = feed.received + len(chunk)
            feed.waiting = np.zeros((0, len(feed.leads)))
            beats = join(pieces)
        else:
            feed.waiting = np.concatenate([feed.waiting, chunk])
            beats = feed.nothing()
        answers.append(
            described(beats, About(fingerprint=str(feed.fingerprint))) if closes else beats
        )
    return answers

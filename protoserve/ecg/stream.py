"""Scoring an ECG. A file is a stream whose chunks come from disk."""

import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from os import PathLike
from pathlib import Path

from numpy.typing import ArrayLike

from protoserve._core.arrays import Array
from protoserve._core.threads import ahead
from protoserve.ecg.choice import MOST_LEADS, LeadChoice, named_leads, open_leads
from protoserve.ecg.extraction import Piece
from protoserve.ecg.rhythm.episodes import Episode, Log
from protoserve.ecg.scored import Beats, join
from protoserve.ecg.scorer import Scorer
from protoserve.ecg.signal.stages import stages_of
from protoserve.ecg.summary.stretches import About
from protoserve.errors import InputError, InputWarning, UsageError
from protoserve.model import Model
from protoserve.signals.leads import Leads
from protoserve.signals.sources import ModelSource, Source, loaded, samples_of

PAIR = ("1", "2")  # the names of two leads that have no others


def by_lead(array: Array, leads: int) -> Array:
    """(sample, lead)"""
    one_pair = array.shape == (1, MOST_LEADS)
    flat = sum(size > 1 for size in array.shape) <= 1 and not one_pair
    if not array.size or (flat if leads == 1 else array.shape[1:] == (leads,)):
        return array.reshape(-1, leads)
    wanted = "one lead, such as signal[:, 0]" if leads == 1 else "both leads, a column for each"
    if leads == 1 and array.ndim == 2:
        wanted += ", or two from the start as the columns of signal[:, :2]"
    raise InputError(f"the signal has shape {array.shape}. Pass {wanted}.")


class Stream:
    """Scores one lead or two as they arrive. Only its list of episodes grows.

    After the first ten seconds, each beat comes out within five seconds of signal. How the
    samples are chunked makes no difference. NaN marks a missing sample. Two leads are the columns
    of each chunk; `lead` names them.
    """

    def __init__(
        self,
        fs: float,
        *,
        model: ModelSource | None = None,
        beats: ArrayLike | None = None,
        lead: LeadChoice = None,
    ) -> None:
        self._start = partial(Scorer, fs, loaded(model), beats)
        self._scorer = self._start(named_leads(lead) or [""])
        self._log, self._closed = Log(), False

    @property
    def episodes(self) -> list[Episode]:
        """Those so far, in order of time. The last of each label may still grow."""
        return self._log.in_order()

    def push(self, samples: ArrayLike) -> Beats:
        """Add samples, and return the beats that are now finished."""
        if self._closed:
            raise UsageError("the stream is closed. Open a new Stream.")
        array = samples_of(samples)
        paired = array.shape[1:] == (MOST_LEADS,) and len(array) > 0
        if paired and not self._scorer.received and self._scorer.leads == [""]:
            self._scorer = self._start(PAIR)
        pieces = self._scorer.cut(by_lead(array, len(self._scorer.leads)))
        return join(list(map(self._explain, pieces)) or [self._explain(self._scorer.nothing())])

    def close(self) -> Beats:
        """End the stream, and return the last beats."""
        again, self._closed = self._closed, True
        return self._explain(self._scorer.nothing() if again else self._scorer.last())

    def _explain(self, piece: Piece) -> Beats:
        beats = self._scorer.explain(piece)
        self._log.add(beats.episodes)
        return beats


def score_chunks(
    chunks: Iterable[ArrayLike],
    fs: float,
    model: Model,
    beats: ArrayLike | None = None,
    lead: LeadChoice = None,
) -> Iterator[Beats]:
    stream = Stream(fs, model=model, beats=beats, lead=lead)
    yield from map(stream.push, chunks)
    yield stream.close()


def score_leads(
    leads: Leads, model: Model, beats: ArrayLike | None, live: bool = False
) -> Iterator[Beats]:
    """With cores to spare, the stages overlap. `live` leads are answered as soon as they can be."""
    about = About(leads.each[0].start, [lead.millivolts for lead in leads.each])
    scorer = Scorer(leads.fs, model, beats, leads.names, about)
    staged = ahead if model.threads > 1 and not live else iter
    located = (one for block in leads.blocks() for one in scorer.locate(block, live))
    yield from staged(map(scorer.explain, staged(map(scorer.piece, staged(located)))))
    yield scorer.explain(scorer.last(leads.notes, leads.each[0].clock_changes))


def score_blocks(
    source: Source,
    fs: float | None = None,
    *,
    lead: LeadChoice = None,
    model: ModelSource | None = None,
    beats: ArrayLike | None = None,
    encoding: str | None = None,
) -> Iterator[Beats]:
    """Like `score`, a block of beats at a time, so that any length fits in memory."""
    if isinstance(source, str | PathLike):
        model = loaded(model)
        leads = open_leads(Path(source), fs, lead, stages_of(model), encoding)
        return score_leads(leads, model, beats)
    if fs is None:
        raise UsageError("a signal needs its sampling rate. Pass fs.")
    return score_chunks(
        [source], fs, loaded(model), beats, lead if len(named_leads(lead)) > 1 else None
    )


def score(
    source: Source,
    fs: float | None = None,
    *,
    lead: LeadChoice = None,
    model: ModelSource | None = None,
    beats: ArrayLike | None = None,
    encoding: str | None = None,
) -> Beats:
    """Find, classify and explain every beat of a signal or a file.

    `fs` is needed for a signal, and for a file that does not state its rate. A signal is one lead,
    or two as columns. `lead` picks one or two of a file's channels, by name or by number from 1;
    left out, the best two are read. `model` is a loaded bundle, or what `load` takes. `beats` are
    sample numbers to use in place of the detector. `encoding` is that of a text file.
    """
    blocks = score_blocks(source, fs, lead=lead, model=model, beats=beats, encoding=encoding)
    scored = join(list(blocks))
    for message in scored.summary["warnings"]:
        warnings.warn(message, InputWarning, stacklevel=2)
    return scored

"""Scoring an ECG as it arrives."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from protoserve._core.arrays import Array
from protoserve.ecg import snapshots
from protoserve.ecg.choice import MOST_LEADS, LeadChoice, named_leads
from protoserve.ecg.feeds import Feed, advance, given_beats
from protoserve.ecg.networks import ecg_model
from protoserve.ecg.rhythm.episodes import Episode, Log
from protoserve.ecg.rhythm.limits import checked_limits
from protoserve.ecg.scored import Beats
from protoserve.errors import InputError, UsageError, prefixed
from protoserve.signals.sources import ModelSource, loaded, samples_of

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


def is_paired(array: Array) -> bool:
    return array.shape[1:] == (MOST_LEADS,) and len(array) > 0


class Stream:
    """Scores one lead or two as they arrive. Only its list of episodes grows.

    After the first ten seconds, each beat comes out within five seconds of signal. How the
    samples are chunked makes no difference. NaN marks a missing sample. Two leads are the columns
    of each chunk; `lead` names them. The other arguments are those of `score`.
    """

    def __init__(
        self,
        fs: float,
        *,
        model: ModelSource | None = None,
        beats: ArrayLike | None = None,
        lead: LeadChoice = None,
        rate_limits: tuple[float, float] | None = None,
    ) -> None:
        leads = named_leads(lead) or [""]
        limits = checked_limits(rate_limits)
        self._feed = Feed.new(ecg_model(loaded(model)), fs, leads, given_beats(beats), limits)
        self._log = Log()
        self._closed = False

    @property
    def episodes(self) -> list[Episode]:
        """Those so far, in order of time. The last of each label may still grow."""
        return self._log.in_order()

    def push(self, samples: ArrayLike) -> Beats:
        """Add samples, and return the beats that are now finished."""
        return self._advance([self], [self._prepared(samples)], closing=False)[0]

    def close(self) -> Beats:
        """End the stream, and return the last beats."""
        if self._closed:
            return self._feed.nothing()
        return self._advance([self], [self._prepared(np.zeros(0))], closing=True)[0]

    def snapshot(self) -> bytes:
        """All that `restore` needs to go on from here. It holds about a minute of heartbeats."""
        self._check_open()
        return snapshots.snapshot(self._feed, self.episodes)

    @classmethod
    def restore(cls, data: bytes, model: ModelSource | None = None) -> Self:
        """The stream that `snapshot` saved. `model` must be the one that it had."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise UsageError("restore takes the bytes that `snapshot` gave.")
        model = loaded(model)
        feed, episodes = snapshots.restore(bytes(data), ecg_model(model))
        stream = cls(feed.fs, model=model)
        stream._feed = feed
        stream._log = Log(episodes)
        return stream

    @staticmethod
    def push_many(streams: Iterable["Stream"], chunks: Iterable[ArrayLike]) -> list[Beats]:
        """Like `push` for each stream with its chunk, but together, which is far quicker.

        Streams may differ in rate, leads and model, and chunks in length. If a chunk is refused,
        no stream has moved.
        """
        streams = list(streams)
        chunks = list(chunks)
        if len(streams) != len(chunks):
            raise UsageError(f"{len(streams)} streams got {len(chunks)} chunks. Give one for each.")
        if not all(isinstance(stream, Stream) for stream in streams):
            raise UsageError("push_many takes streams that `protoserve.ecg.Stream` made.")
        if len(set(streams)) < len(streams):
            raise UsageError("a stream is listed twice. Join its chunks, and list it once.")
        prepared = []
        for number, (stream, chunk) in enumerate(zip(streams, chunks, strict=True)):
            with prefixed(f"stream {number}"):
                prepared.append(Stream._prepared(stream, chunk))
        return Stream._advance(streams, prepared, closing=False)

    def _check_open(self) -> None:
        if self._closed:
            raise UsageError("the stream is closed. Open a new Stream.")

    def _prepared(self, samples: ArrayLike) -> tuple[Feed, Array]:
        """A stream whose leads have no names has two, if its first samples are pairs."""
        self._check_open()
        array = samples_of(samples)
        feed = self._feed
        if is_paired(array) and not feed.received and feed.leads == ("",):
            feed = Feed.new(feed.model, feed.fs, PAIR, feed.given, feed.rate_limits)
        return feed, by_lead(array, len(feed.leads))

    @staticmethod
    def _advance(
        streams: list["Stream"], prepared: list[tuple[Feed, Array]], closing: bool
    ) -> list[Beats]:
        feeds = [feed for feed, _ in prepared]
        answers = advance(feeds, [chunk for _, chunk in prepared], [closing] * len(feeds))
        for stream, feed, beats in zip(streams, feeds, answers, strict=True):
            Stream._moved(stream, feed, beats, closing)
        return answers

    def _moved(self, feed: Feed, beats: Beats, closed: bool) -> None:
        self._feed = feed
        self._closed = closed
        for stretch in beats.stretches:
            self._log.add(stretch.episodes)


push_many = Stream.push_many

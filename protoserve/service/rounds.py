"""Scoring all of a worker's live streams together, a round at a time, off the event loop."""

import asyncio
import logging
import time
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context
from typing import NamedTuple

from protoserve._core.arrays import Array
from protoserve.ecg.feeds import advance
from protoserve.ecg.scored import Beats, join
from protoserve.service.messages import Refusal
from protoserve.service.metrics import Metrics, observed
from protoserve.service.replies import Ending, LiveStream, Row, rows_of

_PERIOD_S = 0.2  # from one round's start to the next, so that each has many streams
_BACKLOG_S = 2  # a stream that brings this much signal does not wait for that
_log = logging.getLogger("bentoml.protoserve")
Answer = list[str] | Refusal


class Turn(NamedTuple):
    stream: LiveStream
    samples: Array  # (sample, lead): no more than the stream has room for
    ending: Ending | None


def _failure() -> Refusal:
    _log.exception("A stream could not be scored")
    return Refusal(500, "this stream could not be scored. Open a new one.")


def _scored(turns: Sequence[Turn]) -> Sequence[Beats | Refusal]:
    """If the streams fail together, each is tried alone, so that one spoils no other."""
    try:
        feeds = [turn.stream.feed for turn in turns]
        return advance(feeds, [one.samples for one in turns], [bool(one.ending) for one in turns])
    except Exception:
        return [_failure()] if len(turns) == 1 else [_scored([turn])[0] for turn in turns]


def _rows(turns: Sequence[Turn], news: dict[int, Beats], metrics: Metrics) -> dict[int, list[Row]]:
    """By turn. Rows of one form are made together."""
    forms: dict[Hashable, list[int]] = {}
    for i, beats in news.items():
        if len(beats):
            stream = turns[i].stream
            form = stream.name, stream.options.leads, stream.options.top, stream.options.with_input
            forms.setdefault(form, []).append(i)
    rows: dict[int, list[Row]] = {}
    for alike in forms.values():
        streams = [turns[i].stream for i in alike]
        parts = [news[i] for i in alike]
        every = join(parts)
        metrics.record(streams[0].name, every.classes, observed(every))
        rows.update(zip(alike, rows_of(every, streams, parts), strict=True))
    return rows


def answer_round(turns: Sequence[Turn], metrics: Metrics) -> list[Answer]:
    caught_up = [turn.stream.unanswered >= 0 for turn in turns]
    scored = _scored(turns)
    news = {i: one for i, one in enumerate(scored) if caught_up[i] and isinstance(one, Beats)}
    rows = _rows(turns, news, metrics)
    return [
        outcome
        if isinstance(outcome, Refusal)
        else turn.stream.replies(news.get(i), rows.get(i, []), turn.ending)
        for i, (turn, outcome) in enumerate(zip(turns, scored, strict=True))
    ]


class Rounds:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._thread = ThreadPoolExecutor(1, "streams")
        self._waiting: list[tuple[Turn, asyncio.Future[Answer]]] = []
        self._hurry = asyncio.Event()
        self._running: asyncio.Task[None] | None = None

    async def take(self, turn: Turn) -> list[str]:
        """The replies for a stream's next samples. It takes one turn at a time."""
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.append((turn, answer))
        if len(turn.samples) >= _BACKLOG_S * turn.stream.options.fs or turn.stream.unanswered < 0:
            self._hurry.set()
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._run(), context=Context())
        if isinstance(replies := await answer, Refusal):
            raise replies
        return replies

    async def _run(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            began = time.monotonic()
            turns, futures = zip(*self._waiting, strict=True)
            self._waiting = []
            self._hurry.clear()
            try:
                answers = await loop.run_in_executor(
                    self._thread, answer_round, turns, self._metrics
                )
            except Exception:
                answers = [_failure()] * len(turns)
            for future, answer in zip(futures, answers, strict=True):
                if not future.done():
                    future.set_result(answer)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), began + _PERIOD_S - time.monotonic())

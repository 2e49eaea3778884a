"""Scoring all of a worker's live streams together, a round at a time, off the event loop."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import NamedTuple, TypeVar

from protoserve._core.arrays import Array
from protoserve.ecg.feeds import advance
from protoserve.ecg.scored import Beats, join
from protoserve.service.messages import Refusal
from protoserve.service.metrics import Metrics, observed
from protoserve.service.replies import Ending, LiveStream, Row, explain_episodes, rows_of

_PERIOD_S = 0.2  # from one round's start to the next, so that each has many streams
_FULL_ROUND = 300  # streams. With more, the first would wait long for the last
_log = logging.getLogger("bentoml.protoserve")
Answer = list[str] | Refusal
Item = TypeVar("Item")
Made = TypeVar("Made")


class Turn(NamedTuple):
    stream: LiveStream
    samples: Array  # (sample, lead): no more than the stream has room for
    ending: Ending | None


def _failure() -> Refusal:
    _log.exception("A stream could not be scored")
    return Refusal(500, "this stream could not be scored. Open a new one.")


def _spoiling_no_other(
    work: Callable[[Sequence[Item]], Sequence[Made]], items: Sequence[Item]
) -> Sequence[Made | Refusal]:
    """If the items fail together, each is tried alone."""
    try:
        return work(items)
    except Exception:
        if len(items) == 1:
            return [_failure()]
    return [_spoiling_no_other(work, [item])[0] for item in items]


def _scored(turns: Sequence[Turn]) -> Sequence[Beats]:
    feeds = [turn.stream.feed for turn in turns]
    return advance(feeds, [one.samples for one in turns], [bool(one.ending) for one in turns])


def _rows(metrics: Metrics, news: Sequence[tuple[LiveStream, Beats]]) -> list[list[Row]]:
    """Rows of one form are made together. Nothing is counted until all are made."""
    explain_episodes(news)
    forms: dict[Hashable, list[int]] = {}
    for i, (stream, beats) in enumerate(news):
        if len(beats):
            forms.setdefault(stream.form, []).append(i)
    rows: dict[int, list[Row]] = {}
    counted = []
    for alike in forms.values():
        streams, parts = zip(*(news[i] for i in alike), strict=True)
        every = join(parts)
        rows.update(zip(alike, rows_of(every, streams, parts), strict=True))
        counted.append((streams[0].name, every.classes, observed(every)))
    for figures in counted:
        metrics.record(*figures)
    for stream, beats in news:
        for label in stream.begun(beats):
            metrics.episodes.labels(stream.name, label).inc()
    return [rows.get(i, []) for i in range(len(news))]


def _answer(turn: Turn, beats: Beats | None, rows: list[Row] | Refusal) -> Answer:
    if isinstance(rows, Refusal):
        return rows
    try:
        return turn.stream.replies(beats, rows, turn.ending)
    except Exception:
        return _failure()


def answer_round(turns: Sequence[Turn], metrics: Metrics) -> list[Answer]:
    caught_up = [turn.stream.unanswered >= 0 for turn in turns]
    scored = _spoiling_no_other(_scored, turns)
    news = {i: one for i, one in enumerate(scored) if caught_up[i] and isinstance(one, Beats)}
    made = _spoiling_no_other(partial(_rows, metrics), [(turns[i].stream, news[i]) for i in news])
    rows = dict(zip(news, made, strict=True))
    return [
        outcome if isinstance(outcome, Refusal) else _answer(turn, news.get(i), rows.get(i, []))
        for i, (turn, outcome) in enumerate(zip(turns, scored, strict=True))
    ]


class Rounds:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._thread = ThreadPoolExecutor(1, "streams")
        self._waiting = deque[tuple[Callable[[], Turn], asyncio.Future[Answer]]]()
        self._hurry = asyncio.Event()
        self._running: asyncio.Task[None] | None = None

    async def take(self, turn: Callable[[], Turn], hurry: bool) -> list[str]:
        """A stream's next replies. `turn` is called as its round starts, for all that has come."""
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.append((turn, answer))
        if hurry or len(self._waiting) >= _FULL_ROUND:
            self._hurry.set()
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._run(), context=Context())
        if isinstance(replies := await answer, Refusal):
            raise replies
        return replies

    async def _run(self) -> None:
        while self._waiting:
            began = time.monotonic()
            first = [self._waiting.popleft() for _ in range(min(len(self._waiting), _FULL_ROUND))]
            if not self._waiting:
                self._hurry.clear()
            answers = await self._answers([turn() for turn, _ in first])
            for (_, future), answer in zip(first, answers, strict=True):
                if not future.done():
                    future.set_result(answer)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), began + _PERIOD_S - time.monotonic())

    async def _answers(self, turns: list[Turn]) -> Sequence[Answer]:
        loop = asyncio.get_running_loop()
        try:
            return await loop.run_in_executor(self._thread, answer_round, turns, self._metrics)
        except Exception:
            return [_failure()] * len(turns)

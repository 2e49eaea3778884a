"""Adaptive batching: whatever arrives while the model is busy becomes the next batch.

BentoML's own batcher takes requests before they are checked against the bundle, and one bad
request then fails the whole batch. Only inputs that are already cut into elements enter this one.
"""

import asyncio
from typing import Any, NamedTuple

from protoserve.kinds import Elements
from protoserve.model import Model
from protoserve.service.metrics import Metrics, observed

Rows = list[dict[str, Any]]
_GATHER_S = 0.003  # the wait for company, once there has been some


class Shown(NamedTuple):
    top: int | None
    top_classes: int | None
    against: int | None = None
    flip: bool = False


class _Waiting(NamedTuple):
    elements: Elements
    shown: Shown
    answer: "asyncio.Future[Rows]"


class Batcher:
    def __init__(self, name: str, model: Model, metrics: Metrics, files: dict[str, bytes]) -> None:
        """`files` are the bundle's, for the processes that score long recordings with it."""
        self.files = files
        self.name, self.model, self._metrics = name, model, metrics
        self._waiting: list[_Waiting] = []
        self._running: asyncio.Task[None] | None = None
        self._crowded = False

    async def explain(self, elements: Elements, shown: Shown) -> Rows:
        """A large request queues a slice at a time, so that small ones get their turn."""
        size = max(2 * self.model.network.budget // int(elements.lengths.max()), 1)
        size = 1 if shown.flip else size  # it runs the model a hundred times or so
        rows: Rows = []
        for start in range(0, len(elements), size):
            piece = elements if len(elements) <= size else elements.take(slice(start, start + size))
            self._waiting.append(
                waiting := _Waiting(piece, shown, asyncio.get_running_loop().create_future())
            )
            if self._running is None or self._running.done():
                self._running = asyncio.create_task(self._drain())
            rows += await waiting.answer
        return rows

    async def _drain(self) -> None:
        while self._waiting:
            await asyncio.sleep(_GATHER_S if self._crowded else 0)
            shown = self._waiting[0].shown
            batch = [waiting for waiting in self._waiting if waiting.shown == shown]
            self._waiting = [waiting for waiting in self._waiting if waiting.shown != shown]
            self._crowded = len(batch) > 1
            try:
                rows = await asyncio.to_thread(
                    self._run, [waiting.elements for waiting in batch], shown
                )
            except Exception as error:
                for waiting in batch:
                    if not waiting.answer.done():
                        waiting.answer.set_exception(error)
                continue
            for elements, _, answer in batch:
                mine, rows = rows[: len(elements)], rows[len(elements) :]
                if not answer.done():
                    answer.set_result(mine)

    def _run(self, pieces: list[Elements], shown: Shown) -> Rows:
        results = self.model.network.explain(
            type(pieces[0]).join(pieces), shown.against, shown.flip
        )
        self._metrics.batch_size.labels(self.name).observe(len(results))
        self._metrics.record(self.name, results.classes, observed(results))
        return results.top(shown.top, shown.top_classes).to_dicts()

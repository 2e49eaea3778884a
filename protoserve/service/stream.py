"""The WebSocket at /ecg/stream.

Only a few messages are read ahead of the answers, which is the back-pressure. Those that wait are
scored together, so a busy worker catches up by doing less work for each.
"""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import orjson
from starlette.websockets import WebSocket, WebSocketDisconnect

from protoserve._core.arrays import Array
from protoserve.ecg.resuming import Resumable, Step
from protoserve.ecg.stream import PAIR
from protoserve.errors import InputError
from protoserve.service.messages import Refusal, StreamMessage, StreamOptions, checked, decoded
from protoserve.service.metrics import observed
from protoserve.service.replies import bookmark_in, replies
from protoserve.service.worker import Worker

_LARGEST_MESSAGE_BYTES = 4 << 20
_READ_AHEAD = 8  # messages
_INLINE_SAMPLES = 10_000
_CLOSE_CODES = {408: 1001, 413: 1009, 429: 1013, 503: 1012}
_FLUSHING = (408, 503)  # when idle, and when the server stops
_QUIET_S = 120
# Samples, and then None for a proper end or the reason for another.
Inbox = asyncio.Queue[Array | Exception | None]


async def _receive(socket: WebSocket, idle_s: float) -> bytes | str:
    try:
        async with asyncio.timeout(idle_s):
            message = await socket.receive()
    except TimeoutError:
        raise Refusal(408, f"nothing arrived for {idle_s:g} s. Reconnect, and resume.") from None
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    content: bytes | str = message["bytes"] if message.get("bytes") is not None else message["text"]
    if len(content) > _LARGEST_MESSAGE_BYTES:
        raise Refusal(413, "samples: the limit is 4 MB to a message. Send smaller ones.", "samples")
    return content


def _samples(content: bytes | str, leads: int) -> tuple[Array, bool]:
    """The samples, (sample, lead), and whether they are the last."""
    if isinstance(content, bytes):
        if len(content) % (4 * leads):
            whole = "whole little-endian float32s" + ", in pairs" * (leads > 1)
            raise Refusal(422, f"samples: a binary message must be {whole}.", "samples")
        return np.frombuffer(content, "<f4").reshape(-1, leads), False
    values = decoded(content)
    message = checked(StreamMessage, {"samples": values} if isinstance(values, list) else values)
    samples = np.array(message.samples, dtype=np.float64)
    if samples.size != leads * len(samples):
        cure = "Send pairs" if leads > 1 else "For pairs, open it with leads=2"
        raise Refusal(422, f"samples: this stream has {leads} lead(s). {cure}.", "samples")
    return samples.reshape(-1, leads), message.done


async def _read(socket: WebSocket, idle_s: float, leads: int, inbox: Inbox) -> None:
    done = False
    try:
        while not done:
            samples, done = _samples(await _receive(socket, idle_s), leads)
            await inbox.put(samples)
        await inbox.put(None)
    except (Refusal, WebSocketDisconnect) as end:
        await inbox.put(end)  # what did arrive is still answered


class _Scoring:
    def __init__(self, worker: Worker, options: StreamOptions) -> None:
        self._worker, self._options, bookmark = worker, options, bookmark_in(options.resume)
        self._served, self._told = worker.served(options.model, ecg=True), bookmark.received
        leads = PAIR if options.leads > 1 else [""]
        try:
            self._stream = Resumable(options.fs, self._served.model, leads, bookmark)
        except InputError as error:
            raise Refusal(422, f"resume: {error}", "resume") from None

    def _replies(self, step: Step, ending: str | None = None) -> Iterator[str]:
        # Even with no news the bookmark moves on, so that a client can let old samples go.
        due = step.bookmark.received - self._told > _QUIET_S * self._options.fs
        if len(step.beats) or step.unreadable or step.episodes or ending or due:
            self._told, served = step.bookmark.received, self._served
            self._worker.metrics.record(served.name, step.beats.classes, observed(step.beats))
            yield from replies(step, self._options, served.model.version, ending)

    def answer(self, samples: Array, ending: str | None) -> Iterator[str]:
        for step in self._stream.push(samples):
            yield from self._replies(step)
        if ending:
            yield from self._replies(self._stream.close(), ending)


async def _converse(worker: Worker, socket: WebSocket) -> None:
    idle_s, query = worker.settings.idle_s, dict(socket.query_params)
    if "fs" not in query:
        first = decoded(await _receive(socket, idle_s))
        query |= first if isinstance(first, dict) else {}
    options = checked(StreamOptions, query)
    scoring, inbox = _Scoring(worker, options), Inbox(_READ_AHEAD)

    async def stop() -> None:
        await worker.stopping.wait()
        await inbox.put(Refusal(503, "the server is stopping. Reconnect, and resume."))

    tasks = list(map(asyncio.create_task, [_read(socket, idle_s, options.leads, inbox), stop()]))
    try:
        ends: list[Exception | None] = []
        while not ends:
            waiting = [await inbox.get(), *(inbox.get_nowait() for _ in range(inbox.qsize()))]
            ends = [one for one in waiting if not isinstance(one, np.ndarray)]
            if ends and isinstance(ends[0], WebSocketDisconnect):
                raise ends[0]
            arrived = [one for one in waiting if isinstance(one, np.ndarray)]
            samples = np.concatenate([np.zeros((0, options.leads), np.float32), *arrived])
            ending = "done" if None in ends else None
            if ends and not ending and getattr(ends[0], "status", 0) in _FLUSHING:
                ending = "flushed"
            coming, short = scoring.answer(samples, ending), len(samples) <= _INLINE_SAMPLES
            while reply := next(coming, "") if short else await asyncio.to_thread(next, coming, ""):
                async with asyncio.timeout(idle_s):  # a client that stops reading is idle too
                    await socket.send_text(reply)
            await asyncio.sleep(0)  # one client's backlog must not starve the rest
        if None not in ends and ends[0]:
            raise ends[0]
    finally:
        for task in tasks:
            task.cancel()


async def stream(worker: Worker, socket: WebSocket) -> None:
    await socket.accept(
        "protoserve" if "protoserve" in socket.scope.get("subprotocols", []) else None
    )
    worker.streams += 1
    with (
        suppress(WebSocketDisconnect, TimeoutError, ConnectionError),
        worker.metrics.open_streams.track_inprogress(),
    ):
        try:
            if worker.streams > worker.settings.max_streams:
                raise Refusal(429, "the server is at its limit of open streams. Try again shortly.")
            await _converse(worker, socket)
            await socket.close()
        except Refusal as refusal:
            await socket.send_text(orjson.dumps(refusal.body).decode())
            await socket.close(_CLOSE_CODES.get(refusal.status, 1008))
        finally:
            worker.streams -= 1

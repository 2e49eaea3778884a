"""The WebSocket at /ecg/stream.

Only so much is read ahead of the answers, which is the back-pressure. Samples that wait are scored
together, so a busy worker catches up by doing less work for each.
"""

import asyncio
from contextlib import suppress
from functools import partial

import numpy as np
import orjson
from starlette.websockets import WebSocket, WebSocketDisconnect

from protoserve._core.arrays import Array
from protoserve.service.messages import Refusal, StreamMessage, StreamOptions, checked, decoded
from protoserve.service.replies import Ending, LiveStream
from protoserve.service.resuming import version_in
from protoserve.service.rounds import Turn
from protoserve.service.worker import Worker

_LARGEST_MESSAGE_BYTES = 4 << 20
_READ_AHEAD = 1 << 16  # samples
_BACKLOG_S = 2  # a stream with this much signal waiting is scored without delay
_CLOSE_CODES = {408: 1001, 413: 1009, 429: 1013, 500: 1011, 503: 1012}
_FLUSHING = (408, 503)  # when idle, and when the server stops


class Inbox:
    """The samples that have arrived and not been scored, and why no more will."""

    def __init__(self, leads: int) -> None:
        self._none = np.zeros((0, leads), np.float32)
        self._chunks: list[Array] = []
        self.count = 0
        self.done = False  # the client said so
        self.error: Refusal | WebSocketDisconnect | None = None
        self.arrived = asyncio.Event()
        self.taken = asyncio.Event()

    @property
    def ended(self) -> bool:
        return self.done or self.error is not None

    @property
    def ending(self) -> Ending | None:
        if self.done:
            return "done"
        return "flushed" if getattr(self.error, "status", 0) in _FLUSHING else None

    def put(self, samples: Array, done: bool) -> None:
        if not self.ended:
            self._chunks += [samples] * bool(len(samples))
            self.count += len(samples)
            self.done = done
            self.arrived.set()

    def fail(self, error: Refusal | WebSocketDisconnect) -> None:
        """What did arrive is still answered."""
        if not self.ended:
            self.error = error
            self.arrived.set()

    def take(self, most: int) -> Array:
        chunks = self._chunks
        samples = chunks[0] if len(chunks) == 1 else np.concatenate([self._none, *chunks])
        self._chunks = [samples[most:]] if len(samples) > most else []
        self.count = max(len(samples) - most, 0)
        self.taken.set()
        return samples[:most]


def _idle(idle_s: float) -> Refusal:
    return Refusal(408, f"nothing arrived for {idle_s:g} s. Reconnect, and resume.")


async def _receive(socket: WebSocket) -> bytes | str:
    message = await socket.receive()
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


async def _read(socket: WebSocket, leads: int, inbox: Inbox) -> None:
    try:
        while not inbox.ended:
            inbox.put(*_samples(await _receive(socket), leads))
            while inbox.count > _READ_AHEAD:
                inbox.taken.clear()
                await inbox.taken.wait()
    except (Refusal, WebSocketDisconnect) as error:
        inbox.fail(error)


async def _options(socket: WebSocket, idle_s: float) -> StreamOptions:
    query: dict[str, object] = dict(socket.query_params)
    if "rate_limits" in query:
        query["rate_limits"] = socket.query_params.getlist("rate_limits")
    if "fs" not in query:
        try:
            first = decoded(await asyncio.wait_for(_receive(socket), idle_s))
        except TimeoutError:
            raise _idle(idle_s) from None
        query |= first if isinstance(first, dict) else {}
    return checked(StreamOptions, query)


def _turn(live: LiveStream, inbox: Inbox) -> Turn:
    """A stream that is catching up with its answers ends only in a later turn."""
    samples = inbox.take(live.room)
    more = inbox.count or (len(samples) and live.unanswered < 0)
    return Turn(live, samples, None if more else inbox.ending)


async def _answer(worker: Worker, socket: WebSocket, live: LiveStream, inbox: Inbox) -> None:
    idle_s = worker.settings.idle_s
    while not live.ended and not isinstance(inbox.error, WebSocketDisconnect):
        if inbox.count or inbox.ending:
            behind = inbox.count >= _BACKLOG_S * live.options.fs
            for reply in await worker.rounds.take(partial(_turn, live, inbox), hurry=behind):
                async with asyncio.timeout(idle_s):  # a client that stops reading is idle too
                    await socket.send_text(reply)
        elif inbox.ended:
            return
        else:
            inbox.arrived.clear()
            timer = asyncio.get_running_loop().call_later(idle_s, lambda: inbox.fail(_idle(idle_s)))
            await inbox.arrived.wait()
            timer.cancel()


async def _converse(worker: Worker, socket: WebSocket) -> None:
    options = await _options(socket, worker.settings.idle_s)
    served = worker.served(options.model, ecg=True)
    model = await asyncio.to_thread(worker.model_of, served, version_in(options.resume or ""))
    live = await asyncio.to_thread(LiveStream, served.name, model, options)
    inbox = Inbox(options.leads)

    async def stop() -> None:
        await worker.stopping.wait()
        inbox.fail(Refusal(503, "the server is stopping. Reconnect, and resume."))

    tasks = list(map(asyncio.create_task, [_read(socket, options.leads, inbox), stop()]))
    try:
        await _answer(worker, socket, live, inbox)
    finally:
        for task in tasks:
            task.cancel()
    if inbox.error:
        raise inbox.error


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

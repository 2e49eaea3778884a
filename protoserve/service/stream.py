"""The WebSocket at /ecg/stream.

Only a few messages are read ahead of the answers, which is the back-pressure. Those that wait are
scored together, so a busy worker catches up by doing less work for each.
"""

import asyncio
from contextlib import suppress

import numpy as np
import orjson
from starlette.websockets import WebSocket, WebSocketDisconnect

from protoserve._core.arrays import Array
from protoserve.service.messages import Refusal, StreamMessage, StreamOptions, checked, decoded
from protoserve.service.replies import Ending, LiveStream
from protoserve.service.rounds import Turn
from protoserve.service.worker import Worker

_LARGEST_MESSAGE_BYTES = 4 << 20
_READ_AHEAD = 8  # messages
_CLOSE_CODES = {408: 1001, 413: 1009, 429: 1013, 500: 1011, 503: 1012}
_FLUSHING = (408, 503)  # when idle, and when the server stops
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


async def _answer(
    worker: Worker, socket: WebSocket, live: LiveStream, samples: Array, ending: Ending | None
) -> None:
    """An ending gets a turn of its own if the stream has yet to catch up with its answers."""
    while len(samples) or ending:
        piece, samples = np.split(samples, [live.room])
        ends_now = not len(samples) and not (len(piece) and live.unanswered < 0)
        for reply in await worker.rounds.take(Turn(live, piece, ending if ends_now else None)):
            async with asyncio.timeout(worker.settings.idle_s):  # not reading is idling too
                await socket.send_text(reply)
        if ends_now:
            return


async def _converse(worker: Worker, socket: WebSocket) -> None:
    idle_s, query = worker.settings.idle_s, dict(socket.query_params)
    if "fs" not in query:
        first = decoded(await _receive(socket, idle_s))
        query |= first if isinstance(first, dict) else {}
    options = checked(StreamOptions, query)
    served = worker.served(options.model, ecg=True)
    live = await asyncio.to_thread(LiveStream, served.name, served.model, options)
    inbox = Inbox(_READ_AHEAD)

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
            ending: Ending | None = "done" if None in ends else None
            if ends and not ending and getattr(ends[0], "status", 0) in _FLUSHING:
                ending = "flushed"
            await _answer(worker, socket, live, samples, ending)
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

"""The WebSocket at /ecg/stream.

A message is read only when the one before has been answered, which is the back-pressure.
"""

import asyncio
from contextlib import suppress
from typing import Any

import numpy as np
import orjson
from starlette.websockets import WebSocket, WebSocketDisconnect

from protoserve._arrays import Array
from protoserve.ecg.beats import join
from protoserve.ecg.stream import Stream
from protoserve.service.messages import Refusal, StreamMessage, StreamOptions, checked, decoded
from protoserve.service.metrics import observed
from protoserve.service.worker import Worker

_LARGEST_MESSAGE_BYTES = 4 << 20
_INLINE_SAMPLES = 10_000
_CLOSE_CODES = {408: 1001, 413: 1009, 429: 1013}


async def _receive(socket: WebSocket, idle_s: float) -> bytes | str:
    try:
        async with asyncio.timeout(idle_s):
            message = await socket.receive()
    except TimeoutError:
        raise Refusal(408, f"nothing arrived for {idle_s:g} s. Open a new stream.") from None
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    content: bytes | str = message["bytes"] if message.get("bytes") is not None else message["text"]
    if len(content) > _LARGEST_MESSAGE_BYTES:
        raise Refusal(413, "samples: the limit is 4 MB to a message. Send smaller ones.", "samples")
    return content


def _samples(content: bytes | str) -> tuple[Array, bool]:
    """The samples, and whether they are the last."""
    if isinstance(content, bytes):
        if len(content) % 4:
            raise Refusal(
                422, "samples: a binary message must be whole little-endian float32s.", "samples"
            )
        return np.frombuffer(content, "<f4"), False
    values = decoded(content)
    message = checked(StreamMessage, {"samples": values} if isinstance(values, list) else values)
    return np.array(message.samples, dtype=np.float64), message.done


async def _converse(worker: Worker, socket: WebSocket) -> None:
    idle_s, query = worker.settings.idle_s, dict(socket.query_params)
    if "fs" not in query:
        first = decoded(await _receive(socket, idle_s))
        query |= first if isinstance(first, dict) else {}
    options = checked(StreamOptions, query)
    served = worker.served(options.model, ecg=True)
    stream = Stream(options.fs, model=served.model)

    def answer(samples: Array, done: bool) -> dict[str, Any] | None:
        beats = join([stream.push(samples), stream.close()]) if done else stream.push(samples)
        if not (len(beats) or beats.unreadable or done):
            return None
        worker.metrics.record(served.name, beats.classes, observed(beats))
        shown = (beats.abnormal() if options.abnormal else beats).top(options.top)
        return {
            "beats": shown.to_dicts(inputs=options.with_input),
            "unreadable": [span._asdict() for span in beats.unreadable],
            "received": beats._stretches[-1].received,
            "version": served.model.version,
            "done": done,
        }

    done = False
    while not done:
        samples, done = _samples(await _receive(socket, idle_s))
        short = len(samples) <= _INLINE_SAMPLES
        reply = answer(samples, done) if short else await asyncio.to_thread(answer, samples, done)
        if reply:
            async with asyncio.timeout(idle_s):  # a client that stops reading is idle too
                await socket.send_text(orjson.dumps(reply).decode())
        await asyncio.sleep(0)  # one client's backlog must not starve the rest


async def stream(worker: Worker, socket: WebSocket) -> None:
    await socket.accept(
        "protoserve" if "protoserve" in socket.scope.get("subprotocols", []) else None
    )
    worker.streams += 1
    with (
        suppress(WebSocketDisconnect, TimeoutError),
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

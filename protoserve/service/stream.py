"""The WebSocket at /ecg/stream.

Only a few messages are read ahead of the answers, which is the back-pressure. Those that wait are
scored together, so a busy worker catches up by doing less work for each.
"""

import asyncio
from contextlib import suppress
from typing import Any

import numpy as np
import orjson
from starlette.websockets import WebSocket, WebSocketDisconnect

from protoserve._core.arrays import Array
from protoserve.ecg.scored import join, selected
from protoserve.ecg.stream import PAIR, Stream
from protoserve.service.messages import Refusal, StreamMessage, StreamOptions, checked, decoded
from protoserve.service.metrics import observed
from protoserve.service.worker import Worker

_LARGEST_MESSAGE_BYTES = 4 << 20
_READ_AHEAD = 8  # messages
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


async def _read(
    socket: WebSocket, idle_s: float, leads: int, inbox: "asyncio.Queue[tuple[Array, bool]]"
) -> None:
    done = False
    try:
        while not done:
            samples, done = _samples(await _receive(socket, idle_s), leads)
            await inbox.put((samples, done))
    except (Refusal, WebSocketDisconnect):
        await inbox.put((np.zeros((0, leads)), True))  # what did arrive is still answered
        raise


async def _converse(worker: Worker, socket: WebSocket) -> None:
    idle_s, query = worker.settings.idle_s, dict(socket.query_params)
    if "fs" not in query:
        first = decoded(await _receive(socket, idle_s))
        query |= first if isinstance(first, dict) else {}
    options = checked(StreamOptions, query)
    served = worker.served(options.model, ecg=True)
    stream = Stream(options.fs, model=served.model, lead=PAIR if options.leads > 1 else None)

    def answer(samples: Array, done: bool) -> dict[str, Any] | None:
        beats = join([stream.push(samples), stream.close()]) if done else stream.push(samples)
        if not (len(beats) or beats.unreadable or beats.episodes or done):
            return None
        worker.metrics.record(served.name, beats.classes, observed(beats))
        shown = selected(beats, options.abnormal, options.top)
        return {
            "beats": shown.to_dicts(inputs=options.with_input),
            "unreadable": [span._asdict() for span in beats.unreadable],
            "episodes": [
                episode.to_dict(inputs=options.with_input, top=options.top)
                for episode in beats.episodes
            ],
            "received": beats.stretches[-1].received,
            "version": served.model.version,
            "done": done,
        }

    inbox: asyncio.Queue[tuple[Array, bool]] = asyncio.Queue(_READ_AHEAD)
    reader, done = asyncio.create_task(_read(socket, idle_s, options.leads, inbox)), False
    try:
        while not done:
            waiting = [await inbox.get(), *(inbox.get_nowait() for _ in range(inbox.qsize()))]
            samples, done = np.concatenate([samples for samples, _ in waiting]), waiting[-1][1]
            failure = reader.exception() if done else None
            if isinstance(failure, WebSocketDisconnect):
                raise failure
            ending, short = done and not failure, len(samples) <= _INLINE_SAMPLES
            reply = (
                answer(samples, ending)
                if short
                else await asyncio.to_thread(answer, samples, ending)
            )
            if reply:
                async with asyncio.timeout(idle_s):  # a client that stops reading is idle too
                    await socket.send_text(orjson.dumps(reply).decode())
            await asyncio.sleep(0)  # one client's backlog must not starve the rest
        await reader
    finally:
        reader.cancel()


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

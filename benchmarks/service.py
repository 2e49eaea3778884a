"""Load on a real server on loopback. The clients share the machine's cores with it.

python benchmarks/service.py [rate] [streams] [--streams 600 1500]
"""

import argparse
import asyncio
import gc
import sys
import time
from itertools import product
from pathlib import Path

import aiohttp
import numpy as np
import orjson
from published import of_shipped_bundle, publish
from scipy.signal import resample_poly
from sleepecg import get_toy_ecg
from timing import row

import protoserve

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import BIN, Server, serving

Socket = aiohttp.ClientWebSocketResponse
CLIENTS, STREAM_S, PACKET_S = 32, 30, 0.5
EARLIER = 61 * 250  # samples. A stream that has had so many has been sent a snapshot
SIGNAL = resample_poly(get_toy_ecg()[0], 25, 36).astype(np.float32)  # 250 Hz


async def _hammer(server: Server, seconds: float) -> tuple[float, int]:
    """Single-beat requests a second, and how many failed."""
    beat = protoserve.ecg.score(SIGNAL[:5000], 250).to_dicts(inputs=True)[9]["input"]
    body = orjson.dumps(
        {"inputs": [{name: np.round(values, 3).tolist() for name, values in beat.items()}]}
    )
    statuses: list[int] = []
    start = time.perf_counter()

    async def client(session: aiohttp.ClientSession) -> None:
        while time.perf_counter() < start + seconds:
            async with session.post(f"{server.url}/explain", data=body) as response:
                await response.read()
                statuses.append(response.status)

    async with aiohttp.ClientSession(headers={"content-type": "application/json"}) as session:
        await asyncio.gather(*(client(session) for _ in range(CLIENTS)))
    return statuses.count(200) / (time.perf_counter() - start), len(statuses) - statuses.count(200)


def rate() -> None:
    with (
        serving() as ours,
        serving([BIN / "bentoml", "serve", "empty_service:Empty"], Path(__file__).parent) as empty,
    ):
        rates = np.array(
            [[asyncio.run(_hammer(server, 4))[0] for server in (ours, empty)] for _ in range(6)]
        )
    ours, theirs = rates[1:].T
    rows = [row("Single-beat requests a second", ours, "An empty endpoint", theirs, "≥ 0.7")]
    publish("speed/requests", [of_shipped_bundle()], rows, timed=True)


def _packets(earlier: int) -> list[bytes]:
    packets = np.split(SIGNAL[earlier:][: 250 * STREAM_S], int(STREAM_S / PACKET_S))
    return [packet.tobytes() for packet in packets]


def _due_s(earlier: int) -> dict[int, float]:
    """By sample, when an idle server has the packet that finishes each beat."""
    stream = protoserve.ecg.Stream(250)
    stream.push(SIGNAL[:earlier])
    return {
        sample: number * PACKET_S
        for number, packet in enumerate(_packets(earlier), 1)
        for sample in stream.push(np.frombuffer(packet, np.float32)).samples.tolist()
    }


async def _opened(session: aiohttp.ClientSession, url: str, earlier: int) -> Socket:
    socket = await session.ws_connect(url)
    if earlier:
        await socket.send_bytes(SIGNAL[:earlier].tobytes())
        await socket.receive()
    return socket


async def _live(socket: Socket, start: float, packets: list[bytes], due_s: dict) -> list[float]:
    """How late each beat came."""

    async def send() -> None:
        for number, packet in enumerate(packets, 1):
            await asyncio.sleep(start + number * PACKET_S - time.perf_counter())
            await socket.send_bytes(packet)
        await socket.send_str('{"done": true}')

    lags, reply, sending = [], {"done": False}, asyncio.create_task(send())
    async for message in socket:
        reply, now_s = orjson.loads(message.data), time.perf_counter() - start
        lags += [now_s - due_s[b["sample"]] for b in reply["beats"] if b["sample"] in due_s]
    await sending
    if not reply["done"]:
        raise RuntimeError(f"a stream ended early, with the code {socket.close_code}")
    return lags


async def _lateness(url: str, count: int, earlier: int) -> np.ndarray:
    """The streams start over five seconds, once all have been sent their `earlier` samples."""
    packets, due_s = _packets(earlier), _due_s(earlier)
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        sockets = await asyncio.gather(*(_opened(session, url, earlier) for _ in range(count)))
        starts = time.perf_counter() + 2 + np.linspace(0, 5, count)
        each = (_live(*own, packets, due_s) for own in zip(sockets, starts, strict=True))
        return np.concatenate(await asyncio.gather(*each))


def streams(counts: list[int]) -> None:
    kinds = {"new streams": 0, "in their second minute": EARLIER}
    figures = []
    gc.disable()  # these clients' pauses would count as the server's
    for workers in (1, 2):  # the first is the default
        with serving(PROTOSERVE_WORKERS=workers) as server:
            time.sleep(5)  # /readyz speaks for one worker only
            for count, (kind, earlier) in product(counts, kinds.items()):
                lags = asyncio.run(_lateness(f"{server.stream_url}?fs=250", count, earlier))
                middle, most = np.quantile(lags, [0.5, 0.99])
                load = {"workers": workers, "streams": count, "kind": kind}
                figures.append(load | {"median": middle, "99 %": most})
                print(figures[-1], flush=True)
    publish("streams", [of_shipped_bundle()], figures, timed=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["rate", "streams"])
    parser.add_argument("--streams", type=int, nargs="+", default=[1500])
    options = parser.parse_args()
    for part in options.parts:
        {"rate": rate, "streams": lambda: streams(options.streams)}[part]()

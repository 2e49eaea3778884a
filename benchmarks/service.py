"""Load on a real server on loopback. The clients share the machine's cores with it.

python benchmarks/service.py [rate] [streams] [soak] [--minutes 10]
"""

import argparse
import asyncio
import sys
import time
from pathlib import Path

import aiohttp
import numpy as np
import orjson
from scipy.signal import resample_poly
from sleepecg import get_toy_ecg
from timing import row

import protoserve

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import BIN, Server, serving

CLIENTS, STREAMS, STREAM_S, PACKET_S = 32, 200, 60, 0.5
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
    row("Single-beat requests a second", rates[1:, 0], "An empty endpoint", rates[1:, 1], "≥ 0.7")


async def _live(session: aiohttp.ClientSession, url: str, offset_s: float) -> list[float]:
    """How long after its samples were due each reply came."""
    await asyncio.sleep(offset_s)
    size, lags = int(250 * PACKET_S), []
    async with session.ws_connect(f"{url}?fs=250") as socket:
        start = time.perf_counter()

        async def send() -> None:
            for packet in range(int(STREAM_S / PACKET_S)):
                await asyncio.sleep(start + (packet + 1) * PACKET_S - time.perf_counter())
                await socket.send_bytes(SIGNAL[packet * size : (packet + 1) * size].tobytes())
            await socket.send_str('{"done": true}')

        sending = asyncio.create_task(send())
        async for message in socket:
            reply = orjson.loads(message.data)
            lags.append(time.perf_counter() - start - reply["received"] / 250)
        await sending
    if not reply["done"]:
        raise RuntimeError("a stream ended early")
    return lags


def streams() -> None:
    async def all_streams(url: str) -> list[list[float]]:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            return await asyncio.gather(
                *(_live(session, url, 5 * i / STREAMS) for i in range(STREAMS))
            )

    with serving(PROTOSERVE_WORKERS=2) as server:
        time.sleep(5)  # /readyz speaks for one worker only
        lags = np.concatenate(asyncio.run(all_streams(server.stream_url)))
    print(
        f"{STREAMS} streams for {STREAM_S} s: replies lag by {np.median(lags):.3f} s "
        f"(median), {lags.max():.3f} s at worst"
    )


def soak(minutes: int) -> None:
    with serving() as server:
        (worker,) = server.workers()
        for minute in range(minutes):
            per_second, failed = asyncio.run(_hammer(server, 60))
            print(
                f"Minute {minute + 1}: {per_second:.0f} a second, {failed} failed, "
                f"{worker.memory_info().rss / 1e6:.1f} MB",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["rate", "streams", "soak"])
    parser.add_argument("--minutes", type=int, default=10)
    options = parser.parse_args()
    for part in options.parts:
        {"rate": rate, "streams": streams, "soak": lambda: soak(options.minutes)}[part]()

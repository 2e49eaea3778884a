"""Load on a real server on loopback. The clients share the machine's cores with it.

python benchmarks/service.py [rate] [streams] [--streams 200 1000]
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

CLIENTS, STREAM_S, PACKET_S = 32, 30, 0.5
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


def _due_s() -> dict[int, float]:
    """By sample, when an idle server has the packet that finishes each beat."""
    stream, size = protoserve.ecg.Stream(250), int(250 * PACKET_S)
    return {
        sample: (packet + 1) * PACKET_S
        for packet in range(int(STREAM_S / PACKET_S))
        for sample in stream.push(SIGNAL[packet * size : (packet + 1) * size]).samples.tolist()
    }


async def _live(
    session: aiohttp.ClientSession, url: str, offset_s: float, due_s: dict[int, float]
) -> list[float]:
    """How late each beat came."""
    await asyncio.sleep(offset_s)
    size, lags, reply = int(250 * PACKET_S), [], {"done": False}
    async with session.ws_connect(f"{url}?fs=250") as socket:
        start = time.perf_counter()

        async def send() -> None:
            for packet in range(int(STREAM_S / PACKET_S)):
                await asyncio.sleep(start + (packet + 1) * PACKET_S - time.perf_counter())
                await socket.send_bytes(SIGNAL[packet * size : (packet + 1) * size].tobytes())
            await socket.send_str('{"done": true}')

        sending = asyncio.create_task(send())
        async for message in socket:
            reply, now_s = orjson.loads(message.data), time.perf_counter() - start
            lags += [now_s - due_s[b["sample"]] for b in reply["beats"] if b["sample"] in due_s]
        await sending
    if not reply["done"]:
        raise RuntimeError(f"a stream ended early, with the code {socket.close_code}")
    return lags


def streams(counts: list[int]) -> None:
    async def all_streams(url: str, count: int) -> list[list[float]]:
        due_s = _due_s()
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            return await asyncio.gather(
                *(_live(session, url, 5 * i / count, due_s) for i in range(count))
            )

    with serving(PROTOSERVE_WORKERS=2) as server:
        time.sleep(5)  # /readyz speaks for one worker only
        for count in counts:
            lags = np.concatenate(asyncio.run(all_streams(server.stream_url, count)))
            middle, most = np.quantile(lags, [0.5, 0.99])
            print(
                f"{count} streams: beats are {middle:.2f} s late, and 99 % under {most:.2f} s",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["rate", "streams"])
    parser.add_argument("--streams", type=int, nargs="+", default=[100, 125, 200, 1000])
    options = parser.parse_args()
    for part in options.parts:
        {"rate": rate, "streams": lambda: streams(options.streams)}[part]()

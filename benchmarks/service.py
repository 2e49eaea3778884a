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
EARLIER = (
    61 * 250
)  # samples: each stream resumes after so many, so that its replies have a snapshot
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


def _packets() -> list[np.ndarray]:
    return np.split(SIGNAL[EARLIER:][: 250 * STREAM_S], int(STREAM_S / PACKET_S))


def _due_s() -> dict[int, float]:
    """By sample, when an idle server has the packet that finishes each beat."""
    stream = protoserve.ecg.Stream(250)
    stream.push(SIGNAL[:EARLIER])
    return {
        sample: number * PACKET_S
        for number, packet in enumerate(_packets(), 1)
        for sample in stream.push(packet).samples.tolist()
    }


async def _resume_token(session: aiohttp.ClientSession, url: str) -> str:
    async with session.ws_connect(f"{url}?fs=250") as socket:
        await socket.send_bytes(SIGNAL[:EARLIER].tobytes())
        while (reply := await socket.receive_json())["received"] < EARLIER:
            pass
    return reply["resume"]


async def _live(
    session: aiohttp.ClientSession, url: str, options: dict, offset_s: float, due_s: dict
) -> list[float]:
    """How late each beat came."""
    await asyncio.sleep(offset_s)
    lags, reply = [], {"done": False}
    async with session.ws_connect(url) as socket:
        await socket.send_json(options)
        await socket.send_bytes(SIGNAL[EARLIER - 250 : EARLIER].tobytes())
        start = time.perf_counter()

        async def send() -> None:
            for number, packet in enumerate(_packets(), 1):
                await asyncio.sleep(start + number * PACKET_S - time.perf_counter())
                await socket.send_bytes(packet.tobytes())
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
    async def all_streams(url: str, count: int, repeat: bool) -> list[list[float]]:
        due_s = _due_s()
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            resume = await _resume_token(session, url)
            options = {"fs": 250, "resume": resume, "repeat_snapshot": repeat}
            return await asyncio.gather(
                *(_live(session, url, options, 10 * i / count, due_s) for i in range(count))
            )

    with serving(PROTOSERVE_WORKERS=2) as server:
        time.sleep(5)  # /readyz speaks for one worker only
        for count in counts:
            for repeat in (True, False):
                lags = np.concatenate(asyncio.run(all_streams(server.stream_url, count, repeat)))
                middle, most = np.quantile(lags, [0.5, 0.99])
                print(
                    f"{count} streams, repeat_snapshot {repeat}: beats are {middle:.2f} s late, "
                    f"and 99 % under {most:.2f} s",
                    flush=True,
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["rate", "streams"])
    parser.add_argument("--streams", type=int, nargs="+", default=[500, 1000])
    options = parser.parse_args()
    for part in options.parts:
        {"rate": rate, "streams": lambda: streams(options.streams)}[part]()

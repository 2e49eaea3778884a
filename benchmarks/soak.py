"""Streams, uploads and small requests together on loopback, while workers are killed and the
server restarts: `python benchmarks/soak.py --data DATA [--minutes 10]`.

It fails unless every stream has its file's beats, logits and episodes, no answer is a 500, and
memory is flat.
"""

import argparse
import io
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
from published import of_shipped_bundle, publish

import protoserve
from protoserve.ecg.rhythm.episodes import FIELDS
from protoserve.signals.formats import open_recording

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import Server, free_port, serving

STREAMS, PACKET_S, PACE = 12, 0.5, 3  # they run at three times the speed of life
MOST_GROWTH = 1.15
MOST_TIPPED = 0.001  # of the beats: rounding can tip a head's mask, and so move the logits


def _stream(url: str, signal: np.ndarray) -> bool:
    size, began, beats = int(360 * PACKET_S * PACE), time.monotonic(), []
    with protoserve.Client(url).stream(360, top=1) as stream:
        for packet, first in enumerate(range(0, len(signal), size)):
            time.sleep(max(began + packet * PACKET_S - time.monotonic(), 0))
            beats += stream.push(signal[first : first + size]).beats
        beats += stream.close().beats
    whole = protoserve.ecg.score(signal, 360)
    episodes = [{name: one[name] for name in FIELDS} for one in stream.episodes]
    if [(b.sample, b.label) for b in beats] != list(zip(whole.samples, whole.labels, strict=True)):
        print("A stream's beats or labels differ from its file's.")
        return False
    apart = np.abs([list(b.logits.values()) for b in beats] - whole.logits).max(axis=1)
    others = set(map(str, episodes)) ^ set(map(str, whole.summary["episodes"]))
    if (tipped := np.flatnonzero(apart > 2e-3)).size or others:
        print(f"Of {len(beats)} beats, {tipped} have other logits. Other episodes: {others or 0}")
    return len(tipped) <= MOST_TIPPED * len(beats) and not others


def _requests(url: str, until: float, pause_s: float, **body: object) -> Counter[str]:
    statuses = Counter[str]()
    with httpx.Client(timeout=120) as http:
        while time.monotonic() < until:
            try:
                statuses[str(http.post(url, **body).status_code)] += 1
            except httpx.TransportError:
                statuses["no answer"] += 1
                time.sleep(0.5)
            time.sleep(pause_s)
    return statuses


def _watched(server: Server, seconds: float) -> list[float]:
    """One worker is killed twice. Return the other's megabytes, at each tenth of the time."""
    (kept, _), sizes = server.workers(), []
    for tenth in range(10):
        time.sleep(seconds / 10)
        sizes.append(kept.memory_info().rss / 1e6)
        if tenth in (2, 6):
            next(worker for worker in server.workers() if worker != kept).kill()
    return sizes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=10)
    options, port = parser.parse_args(), free_port()
    seconds, url = 60 * options.minutes, f"http://127.0.0.1:{port}"
    headers = sorted(options.data.glob("mitdb/*.hea"))[::4][:STREAMS]
    signals = [
        open_recording(h).whole()[: int(seconds * PACE * 360)].astype("<f4") for h in headers
    ]
    np.save(upload := io.BytesIO(), signals[0])
    small = {"json": {"inputs": [protoserve.load().manifest.example]}}
    large = {"files": {"file": ("a.npy", upload.getvalue())}, "data": {"fs": 360}}
    growth, until = [], time.monotonic() + seconds
    with ThreadPoolExecutor(STREAMS + 3) as pool:
        streams = [pool.submit(_stream, url, signal) for signal in signals]
        loads = [pool.submit(_requests, f"{url}/explain", until, 0.05, **small) for _ in range(2)]
        loads.append(pool.submit(_requests, f"{url}/ecg/score", until, 8, **large))
        for last in (False, True):
            with serving(port=port, PROTOSERVE_WORKERS=2) as server:
                sizes = _watched(server, (until - time.monotonic()) / (2 - last))
                growth.append(sizes[-1] / sizes[3])
                print("A worker's MB:", *(f"{size:.0f}" for size in sizes), flush=True)
                if last:
                    equal = sum(stream.result() for stream in streams)
                server.process.terminate()
                server.process.wait(60)
    statuses = sum((load.result() for load in loads), Counter())
    print(f"{equal} of {len(streams)} streams equal their files. Requests: {dict(statuses)}")
    figures = {"minutes": options.minutes, "streams": len(streams), "equal": equal}
    figures |= {"requests": statuses, "growth": max(growth)}
    publish("soak", [of_shipped_bundle()], figures)
    sys.exit(equal < len(streams) or "500" in statuses or max(growth) > MOST_GROWTH)


if __name__ == "__main__":
    main()

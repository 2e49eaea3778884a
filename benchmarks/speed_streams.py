"""Many live streams in one process, against the same signal as a file."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy.signal import resample_poly
from timing import Row, race, row

import protoserve
from protoserve.signals.formats import open_recording

FS, PACKET_S = 250, 0.5


def in_packets(model: protoserve.Model, signals: np.ndarray) -> None:
    """`signals` is (stream, sample)."""
    streams = [protoserve.ecg.Stream(FS, model=model) for _ in signals]
    size = int(FS * PACKET_S)
    for start in range(0, signals.shape[1], size):
        protoserve.ecg.push_many(streams, signals[:, start : start + size])


def rivals(model: protoserve.Model, signals: np.ndarray) -> dict[str, Callable[[], object]]:
    return {
        "packets": partial(in_packets, model, signals),
        "file": partial(protoserve.ecg.score, signals.ravel(), FS, model=model),
    }


def packets(data: Path, work: Path) -> Iterator[Row]:
    """On one thread, so that time is CPU time. Each stream has two minutes of MIT-BIH."""
    headers = sorted((data / "mitdb").glob("*.hea"))
    records = [resample_poly(open_recording(one).whole(), 25, 36) for one in headers]
    signals = np.vstack([one[: 7 * 120 * FS].reshape(7, -1) for one in records])[:300]
    seconds = race(rivals(protoserve.load(device="cpu", threads=1), signals), rounds=3)
    work_name = "Seconds for 300 streams in half-second packets"
    yield row(work_name, seconds["packets"], "The same signal as a file", seconds["file"], "≤ 8")

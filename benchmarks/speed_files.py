"""Whole processes, from a file on disk to results on disk."""

import compileall
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
from scorecard.peer import Peer
from timing import Row, race, row

import protoserve
from protoserve._core.device import core_count
from protoserve.signals.formats import open_recording

_SCORE = "-m", "protoserve", "score", "--device", "cpu"
# Its first argument is the number of processes. A single record is split between them.
_PEER = """
import sys, multiprocessing, wfdb, sleepecg
def beats(job):
    name, start, end = job
    record = wfdb.rdrecord(name, start, end, [0], physical=False, return_res=16)
    return sleepecg.detect_heartbeats(record.d_signal[:, 0], record.fs)
count, names = int(sys.argv[1]), sys.argv[2:]
parts = count if len(names) == 1 else 1
lengths = [(name, wfdb.rdheader(name).sig_len) for name in names]
jobs = [(name, i * n // parts, (i + 1) * n // parts) for name, n in lengths for i in range(parts)]
multiprocessing.get_context("fork").Pool(count).map(beats, jobs, 1)
"""
_PEER_NAME = "wfdb and sleepecg, finding beats only"
_LIBRARIES = "import chardet, onnxruntime, pyarrow.compute, pyarrow.parquet, pydantic.main, typer"
_SHORT_FILES = 2000


def _process(*command: object) -> tuple[float, float]:
    """Seconds, and peak resident megabytes."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen([sys.executable, *map(str, command)], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start, peak / 1e6


def day_of(data: Path) -> np.ndarray:
    """MIT-BIH's 48 half hours end to end, as (sample, lead)."""
    headers = sorted((data / "mitdb").glob("*.hea"))
    leads = [[open_recording(h, lead=lead).whole()[:648_000] for h in headers] for lead in "12"]
    return (np.column_stack(list(map(np.concatenate, leads))) * 200).round().astype("<i2")


def write_record(path: Path, samples: np.ndarray, repeats: int = 1) -> Path:
    with path.with_suffix(".dat").open("wb") as file:
        for _ in range(repeats):
            file.write(samples.tobytes())
    names = ["II", "V1"][: samples.shape[1]]
    lines = [f"{path.name} {len(names)} 360 {len(samples) * repeats}"]
    lines += [f"{path.name}.dat 16 200 16 0 0 0 0 {name}" for name in names]
    path.with_suffix(".hea").write_text("\n".join(lines))
    return path


def short_records(folder: Path, day: np.ndarray) -> Path:
    (short := folder / "short").mkdir()
    for i, piece in enumerate(np.array_split(day, _SHORT_FILES)):
        write_record(short / f"s{i}", piece)
    return short


def recordings(data: Path, work: Path) -> Iterator[Row]:
    compileall.compile_dir(protoserve.__path__[0], quiet=1)  # as pip has done for the peer
    records, day = [h.with_suffix("") for h in sorted((data / "mitdb").glob("*.hea"))], day_of(data)
    with tempfile.TemporaryDirectory(dir=work) as name:
        folder, cores = Path(name), core_count()
        one, two = write_record(folder / "one", day[:, :1]), write_record(folder / "two", day)
        short = short_records(folder, day[:, :1])

        def archive(*inputs: object) -> object:
            return _process(*_SCORE, *inputs, "-o", f"{tempfile.mkdtemp(dir=folder)}/")

        seconds = race(
            {
                "day": lambda: _process(*_SCORE, one, "-o", folder / "out.parquet"),
                "peer": lambda: _process("-c", _PEER, cores, one),
                "two": lambda: _process(*_SCORE, two, "-o", folder / "out.parquet"),
                "json": lambda: _process(*_SCORE, one, "-o", folder / "out.jsonl"),
                "short": lambda: archive(short),
                "archive": lambda: archive(data / "mitdb", "--lead", 1),
                "archive's peer": lambda: _process("-c", _PEER, cores, *records),
            },
            rounds=7,
        )
    for work_name, ours, rival, theirs, goal in [
        ("a day on one lead, to Parquet", "day", f"{_PEER_NAME}, on all cores", "peer", "≤ 1.0"),
        ("the day on two leads", "two", "One lead", "day", "≤ 1.7"),
        ("the day to JSON lines", "json", "To Parquet", "day", "≤ 2"),
        (f"the day as {_SHORT_FILES:,} files", "short", "One file", "day", "≤ 1.4"),
        ("MIT-BIH's 48 records", "archive", f"{_PEER_NAME}, on all cores", "archive's peer", ""),
    ]:
        yield row(f"Seconds for {work_name}", seconds[ours], rival, seconds[theirs], goal)


def start(data: Path, work: Path) -> Iterator[Row]:
    compileall.compile_dir(protoserve.__path__[0], quiet=1)
    with tempfile.TemporaryDirectory(dir=work) as name:
        short = write_record(Path(name) / "short", day_of(data)[: 30 * 360, :1])
        rivals = {
            "ours": lambda: _process(*_SCORE, short, "-o", short.with_suffix(".parquet")),
            "peer": lambda: _process("-c", _PEER, 1, short),
            "libraries": lambda: _process("-c", _LIBRARIES),
        }
        seconds = race(rivals, rounds=9)
    work_name = "Seconds for one file of 30 s, to Parquet"
    yield row(work_name, seconds["ours"], _PEER_NAME, seconds["peer"])
    yield row(work_name, seconds["ours"], "Only importing its libraries", seconds["libraries"])


def openecg(data: Path, work: Path, python: str) -> Iterator[Row]:
    """The peer has a process for each core. It is given its samples, and writes no file."""
    hours = day_of(data)[: 2 * 3600 * 360, :1]

    def theirs(signal: np.ndarray) -> None:
        with closing(Peer(python)) as peer:
            peer.read(signal / 200, 360)

    with tempfile.TemporaryDirectory(dir=work) as name, ThreadPoolExecutor() as pool:
        path = write_record(Path(name) / "hours", hours)
        rivals = {
            "ours": lambda: _process(*_SCORE, path, "-o", path.with_suffix(".parquet")),
            "peer": lambda: list(pool.map(theirs, np.array_split(hours[:, 0], core_count()))),
        }
        seconds = race(rivals, rounds=3)
    rival = "openecg, with beats and rhythm"
    yield row("Seconds for two hours on one lead", seconds["ours"], rival, seconds["peer"])


def weeks(data: Path, work: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(dir=work) as name:
        folder = Path(name)
        day = day_of(data)[:, :1]
        one, ten = (write_record(folder / f"days{days}", day, days) for days in (1, 10))
        short, long = np.array(
            [
                [_process(*_SCORE, path, "-o", folder / "out.parquet") for path in (one, ten)]
                for _ in range(2)
            ]
        ).transpose(1, 2, 0)
        yield row("Seconds for 240 hours", long[0], "24 hours", short[0], "≤ 11")
        yield row("Peak MB for 240 hours", long[1], "24 hours", short[1], "≤ 1.2")

"""Whole processes, from a file on disk to results on disk."""

import compileall
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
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


def _day(data: Path) -> np.ndarray:
    """MIT-BIH's 48 half hours end to end, as (sample, lead)."""
    headers = sorted((data / "mitdb").glob("*.hea"))
    leads = [[open_recording(h, lead=lead).whole()[:648_000] for h in headers] for lead in "12"]
    return (np.column_stack(list(map(np.concatenate, leads))) * 200).round().astype("<i2")


def _record(path: Path, samples: np.ndarray, repeats: int = 1) -> Path:
    with path.with_suffix(".dat").open("wb") as file:
        for _ in range(repeats):
            file.write(samples.tobytes())
    names = ["II", "V1"][: samples.shape[1]]
    lines = [f"{path.name} {len(names)} 360 {len(samples) * repeats}"]
    lines += [f"{path.name}.dat 16 200 16 0 0 0 0 {name}" for name in names]
    path.with_suffix(".hea").write_text("\n".join(lines))
    return path


def recordings(data: Path, work: Path) -> Iterator[Row]:
    compileall.compile_dir(protoserve.__path__[0], quiet=1)  # as pip has done for the peer
    records, day = [h.with_suffix("") for h in sorted((data / "mitdb").glob("*.hea"))], _day(data)
    with tempfile.TemporaryDirectory(dir=work) as name:
        folder, cores = Path(name), core_count()
        one, two = _record(folder / "one", day[:, :1]), _record(folder / "two", day)
        (short := folder / "short").mkdir()
        for i, piece in enumerate(np.array_split(day[:, :1], _SHORT_FILES)):
            _record(short / f"s{i}", piece)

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
            rounds=3,
        )
    for work_name, ours, rival, theirs, goal in [
        ("a day on one lead, to Parquet", "day", f"{_PEER_NAME}, on all cores", "peer", "≤ 1.0"),
        ("the day on two leads", "two", "One lead", "day", "≤ 1.7"),
        ("the day to JSON lines", "json", "To Parquet", "day", "≤ 2"),
        (f"the day as {_SHORT_FILES:,} files", "short", "One file", "day", "≤ 1.5"),
        ("MIT-BIH's 48 records", "archive", f"{_PEER_NAME}, on all cores", "archive's peer", ""),
    ]:
        yield row(f"Seconds for {work_name}", seconds[ours], rival, seconds[theirs], goal)


def weeks(data: Path, work: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(dir=work) as name:
        folder = Path(name)
        day = _day(data)[:, :1]
        one, ten = (_record(folder / f"days{days}", day, days) for days in (1, 10))
        short, long = np.array(
            [
                [_process(*_SCORE, path, "-o", folder / "out.parquet") for path in (one, ten)]
                for _ in range(2)
            ]
        ).transpose(1, 2, 0)
        yield row("Seconds for 240 hours", long[0], "24 hours", short[0], "≤ 11")
        yield row("Peak MB for 240 hours", long[1], "24 hours", short[1], "≤ 1.2")

"""Where ECG scoring spends one core's time: `python benchmarks/speed_profile.py --data DATA`."""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

from published import of_shipped_bundle, publish
from service import SIGNAL
from speed_files import day_of, short_records, write_record
from threadpoolctl import threadpool_limits

import protoserve
from protoserve._core.memory import collect_seldom, keep_freed_memory
from protoserve.batch.job import Options
from protoserve.batch.plan import plan
from protoserve.batch.recordings import score_file
from protoserve.batch.task import in_groups, run_tasks
from protoserve.service.messages import StreamOptions
from protoserve.service.metrics import Metrics
from protoserve.service.replies import LiveStream
from protoserve.service.rounds import Turn, answer_round

REST = "All else, such as reading files and making replies"
# Each part's functions. The time of one that another calls is not counted twice.
PARTS = {
    "Resampling": ["ecg.qrs.frames.Framer.step_over"],
    "The detector's network": ["ecg.qrs.detector.QrsDetector._logits"],
    "The detector's features and peaks": ["ecg.engine.detect"],
    "The window model's traits": ["kinds.window_traits.measure_windows"],
    "The passage model's traits": ["kinds.passage_traits.measure_passages"],
    "The beat, window and passage networks": ["model.Network.run"],
    "Finding and cutting beats": ["ecg.engine.locate"],
    "The usual beat and the intervals": ["ecg.engine.cut_out"],
    "Episodes": ["ecg.engine.classify"],
    "Rows and sentences": ["results.many.Results.to_arrow", "results.many.Results.to_jsonl"],
    "Encoding Parquet": [
        "pyarrow.parquet.ParquetWriter.write_table",
        "batch.together.parquet_bytes",
    ],
    "Summaries": ["ecg.scored.summarise"],
    "Writing short files and their receipts": ["batch.task._write"],
    "Stacking states, and taking them apart": ["signals.scheduler.advance", "ecg.feeds.pack"],
}
STREAMS, PACKETS, PACKET = 300, 120, 125


def seconds_by_part(work: Callable[[], object]) -> Counter[str]:
    seconds, running, since = Counter[str](), [REST], time.process_time()

    def book() -> None:
        nonlocal since
        now = time.process_time()
        seconds[running[-1]] += now - since
        since = now

    def timed(part: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*arguments: Any, **options: Any) -> Any:
            book()
            running.append(part)
            answer = function(*arguments, **options)
            book()
            running.pop()
            return answer

        return wrapper

    with ExitStack() as patches:
        for part, names in PARTS.items():
            for name in names:
                target = name if name.startswith("pyarrow") else f"protoserve.{name}"
                patches.enter_context(patch(target, timed(part, resolve_name(target))))
        work()
    book()
    return seconds


def short_files(folder: Path, model: protoserve.Model) -> None:
    tasks = plan([folder], folder / "out", ".parquet", True, Options())
    for group in in_groups(tasks, Options()):
        run_tasks(group, Options(), model)


def live_streams(model: protoserve.Model) -> None:
    """A minute of each, from places half a second apart. No socket carries them."""
    metrics = Metrics()
    streams = [LiveStream("ecg", model, StreamOptions(fs=250)) for _ in range(STREAMS)]
    packets = SIGNAL[: (STREAMS + PACKETS) * PACKET].reshape(-1, PACKET, 1)
    for first in range(PACKETS):
        turns = [Turn(one, own, None) for one, own in zip(streams, packets[first:], strict=False)]
        answer_round(turns, metrics)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    day = day_of(parser.parse_args().data)[:, :1]
    threadpool_limits(1)
    collect_seldom()
    keep_freed_memory()
    model = protoserve.load(device="cpu", threads=1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scoring = score_file(write_record(folder / "day", day), Options(), model)
        works = {
            "A day": partial(scoring.write, folder / "day.parquet", ""),
            "The day as short files": partial(short_files, short_records(folder, day), model),
            "Live streams": partial(live_streams, model),
        }
        measured = {title: seconds_by_part(work) for title, work in works.items()}
    shares = {
        title: {part: seconds[part] / seconds.total() for part in (*PARTS, REST)}
        for title, seconds in measured.items()
    }
    for title, seconds in measured.items():
        print(f"{title}: {seconds.total():.1f} s")
    publish("profile", [of_shipped_bundle()], shares, timed=True)


if __name__ == "__main__":
    main()

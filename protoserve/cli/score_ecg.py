"""`protoserve score` on recordings."""

import io
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

from protoserve.batch.archive import score_archive
from protoserve.batch.overview import write_summary
from protoserve.batch.plan import check_plan, check_targets, plan
from protoserve.batch.receipts import SUMMARY
from protoserve.batch.scoring import Options, Scoring, corrections_file, score_file
from protoserve.batch.task import Outcome
from protoserve.cli.summary import alerts, describe
from protoserve.cli.terminal import duration, print_table, say
from protoserve.ecg.formats.pipe import piped_samples
from protoserve.ecg.stream import score_chunks
from protoserve.errors import InputError, UsageError
from protoserve.model import Model
from protoserve.writers import write_jsonl
from protoserve.writers.tables import write_lines

_LISTED = 20  # beats shown in a terminal


def _first_abnormal(scoring: Scoring) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    for beats in scoring:
        rows += beats.abnormal()[: _LISTED - len(rows)].to_dicts()
    return rows


def _list_abnormal(rows: list[dict[str, Any]]) -> None:
    if rows:
        title = "Beats that are not normal" + f" (the first {_LISTED}; -o writes all)" * (
            len(rows) == _LISTED
        )
        print_table(
            ["Time", "Label", "Why"],
            [[duration(r["time"]), r["label"], r["sentence"]] for r in rows],
            title,
        )


def _one(path: Path, out: Path | None, options: Options, model: Model) -> None:
    piped = str(path) == "-"
    if piped:
        if options.fs is None or options.beats:
            raise UsageError("standard input needs --fs, and cannot take --beats.")
        samples = piped_samples(cast(io.BufferedIOBase, sys.stdin.buffer))
        scoring = Scoring(
            score_chunks(samples, options.fs, model), options, corrections_file(path, options)
        )
    else:
        scoring = score_file(path, options, model)
    abnormal = []
    if out:
        scoring.write(out, path.name)
    elif options.table:
        write_lines(scoring.table(options.table), sys.stdout.buffer)
    elif sys.stdout.isatty() and not piped:
        abnormal = _first_abnormal(scoring)
    else:
        write_jsonl(scoring, sys.stdout.buffer)
    for line in describe("standard input" if piped else str(path), scoring.summary):
        say(line)
    _list_abnormal(abnormal)
    if out:
        say(f"Wrote {out}")


def _archive(
    inputs: list[Path], folder: Path, suffix: str, options: Options, model: Model, engine: str
) -> bool:
    tasks = plan(inputs, folder, suffix)
    check_plan(tasks, options)
    coming: Iterable[Outcome] = score_archive(tasks, options, model, engine)
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import track

        # No refresh thread: workers are forked.
        coming = track(
            coming, "Scoring", len(tasks), auto_refresh=False, console=Console(stderr=True)
        )
    outcomes = []
    for outcome in coming:
        outcomes.append(outcome)
        if outcome.error:
            say(outcome.error)
        for line in alerts(str(outcome.task.source), outcome.summary) if outcome.summary else []:
            say(line)
    write_summary(outcomes, folder)
    failed, reused = sum(bool(o.error) for o in outcomes), sum(o.reused for o in outcomes)
    say(
        f"{len(tasks) - failed - reused} scored, {reused} already done, {failed} failed. See "
        f"{folder / SUMMARY}"
    )
    return not failed


def score_recordings(
    inputs: list[Path],
    out: Path | None,
    suffix: str | None,
    options: Options,
    model: Model,
    engine: str,
) -> bool:
    """`suffix` is set if `out` is a folder. Return whether every input was scored."""
    if out and suffix:
        return _archive(inputs, out, suffix, options, model, engine)
    paths = [task.source for task in plan(inputs, Path("-"), ".jsonl")]
    if len(paths) > 1 and (out or not sys.stdout.isatty()):
        raise UsageError(
            f"there are {len(paths)} recordings, and each needs a result of its own. Pass -o "
            "FOLDER/."
        )
    check_targets(paths, [out] if out else [], options)
    done = True
    for path in paths:
        try:
            _one(path, out, options, model)
        except InputError as error:
            say(str(error))
            done = False
    return done

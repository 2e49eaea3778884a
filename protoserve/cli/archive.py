"""`protoserve score` into a folder."""

import sys
from collections.abc import Iterable
from pathlib import Path

from protoserve.batch.archive import score_archive
from protoserve.batch.job import Options
from protoserve.batch.overview import write_summary
from protoserve.batch.plan import check_plan, plan
from protoserve.batch.receipts import SUMMARY
from protoserve.batch.scoring import reads_recordings
from protoserve.batch.task import Outcome
from protoserve.cli.summary import alerts
from protoserve.cli.terminal import say
from protoserve.model import Model


def score_folder(
    inputs: list[Path],
    folder: Path,
    suffix: str,
    options: Options,
    model: Model,
    engine: str,
    overwrite: bool,
) -> bool:
    """Return whether every input was scored."""
    recordings = reads_recordings(model.manifest)
    tasks = plan(inputs, folder, suffix, recordings, options)
    check_plan(tasks, options, recordings, overwrite)
    coming: Iterable[Outcome] = score_archive(tasks, options, model, engine)
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import track

        # No refresh thread: workers are forked.
        console = Console(stderr=True)
        coming = track(coming, "Scoring", len(tasks), auto_refresh=False, console=console)
    outcomes = []
    for outcome in coming:
        outcomes.append(outcome)
        if outcome.summary is None:
            lines = [str(outcome.error)]
        elif model.manifest.ecg:
            lines = alerts(str(outcome.task.source), outcome.summary)
        else:
            lines = [f"warning: {note}" for note in outcome.summary["warnings"]]
        for line in lines:
            say(line)
    if recordings:
        write_summary(outcomes, folder)
    failed, reused = sum(bool(o.error) for o in outcomes), sum(o.reused for o in outcomes)
    say(
        f"{len(tasks) - failed - reused} scored, {reused} already done, {failed} failed. See "
        f"{folder / SUMMARY if recordings else folder}"
    )
    return not failed

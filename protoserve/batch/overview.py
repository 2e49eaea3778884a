"""`summary.csv`: one row for each recording of an archive."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from protoserve._core.atomic import whole
from protoserve.batch.receipts import SUMMARY
from protoserve.batch.task import Outcome
from protoserve.ecg.rhythm.episodes import by_label
from protoserve.writers.spreadsheet import inert


def _summary_row(outcome: Outcome) -> dict[str, Any]:
    row: dict[str, Any] = {
        "recording": str(outcome.task.source),
        "result": outcome.summary and outcome.task.name,
        "error": outcome.error,
    }
    if (summary := outcome.summary) and "beats" not in summary:  # of a model of windows
        row |= {f"episodes_{label}": n for label, n in summary["counts"].items()}
    elif summary:
        row |= {key: summary[key] for key in ("lead", "fs", "duration_s", "analysable_s", "beats")}
        row |= {f"heart_rate_{name}": rate for name, rate in summary["heart_rate"].items()}
        row |= {
            f"{key}_{label}": n for key in ("counts", "burden") for label, n in summary[key].items()
        }
        row |= {
            f"{name}_{label}": n
            for label, found in summary["patterns"].items()
            for name, n in found.items()
        }
        row["pauses"] = len(summary["pauses"])
        row["longest_pause_s"] = max(
            (pause["duration_s"] for pause in summary["pauses"]), default=None
        )
        row |= {key: summary[key] for key in ("verdict", "af_burden", "start", "corrections")}
        row |= {f"hrv_{name}": figure for name, figure in summary["hrv"].items()}
        row["second_lead"] = next(iter(summary["leads"][1:]), None)
        for label, episodes in by_label(summary["episodes"]).items():
            row[f"episodes_{label}"] = len(episodes)
            row[f"seconds_{label}"] = round(sum(episode["duration_s"] for episode in episodes), 3)
        row["warnings"] = " ".join(summary["warnings"])
    return {key: inert(value) for key, value in row.items()}


def write_summary(outcomes: Sequence[Outcome], folder: Path) -> None:
    rows = [
        _summary_row(outcome) for outcome in sorted(outcomes, key=lambda outcome: outcome.task.name)
    ]
    with (
        whole(folder / SUMMARY) as draft,
        draft.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.DictWriter(
            file, list(dict.fromkeys(key for row in [max(rows, key=len), *rows] for key in row))
        )
        writer.writeheader()
        writer.writerows(rows)

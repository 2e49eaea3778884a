"""`summary.csv`: one row for each recording of an archive."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from protoserve._core.atomic import whole
from protoserve.batch.plan import recording_of
from protoserve.batch.receipts import SUMMARY, results_in, summary_rows, vouch_for_summary
from protoserve.batch.task import Outcome
from protoserve.ecg.rhythm.episodes import by_label, most_serious
from protoserve.writers.spreadsheet import inert, write_rows


def _ecg_columns(summary: dict[str, Any]) -> dict[str, Any]:
    """A summary of format 1 lacks some."""
    row = {key: summary[key] for key in ("lead", "fs", "duration_s", "analysable_s", "beats")}
    row |= {f"heart_rate_{name}": rate for name, rate in summary["heart_rate"].items()}
    for key in ("counts", "burden"):
        row |= {f"{key}_{label}": figure for label, figure in summary[key].items()}
    for label, patterns in summary["patterns"].items():
        row |= {f"{name}_{label}": count for name, count in patterns.items()}
    pauses_s = [pause["duration_s"] for pause in summary["pauses"]]
    row |= {"pauses": len(pauses_s), "longest_pause_s": max(pauses_s, default=None)}
    row["verdict"] = summary.get("verdict")
    row["most_serious"] = most_serious(episode["label"] for episode in summary.get("episodes", ()))
    row |= {key: summary.get(key) for key in ("unsure", "af_burden", "start", "corrections")}
    row |= {f"hrv_{name}": figure for name, figure in summary.get("hrv", {}).items()}
    row["second_lead"] = next(iter(summary.get("leads", [])[1:]), None)
    for label, episodes in by_label(summary["episodes"]).items() if "episodes" in summary else ():
        row[f"episodes_{label}"] = len(episodes)
        row[f"seconds_{label}"] = round(sum(episode["duration_s"] for episode in episodes), 3)
    row["warnings"] = " ".join(summary["warnings"])
    return row


def _figures(summary: dict[str, Any]) -> dict[str, Any]:
    if "beats" in summary:
        return _ecg_columns(summary)
    return {f"episodes_{label}": count for label, count in summary["counts"].items()}


def _rows(outcomes: Sequence[Outcome], folder: Path) -> list[dict[str, Any]]:
    """Every result in the folder, and every input that failed when it was last tried."""
    earlier = summary_rows(folder)
    sources = {row.get("result"): row["source"] for row in earlier}
    failures = {
        row["recording"]: {key: row[key] for key in ("recording", "source", "error")}
        for row in earlier
        if row.get("error") and row.get("recording")
    }
    for task, _, error, _ in outcomes:
        recording, source = task.recording, str(task.source.resolve())
        failures.pop(inert(recording), None)
        if error:
            failures[inert(recording)] = {"recording": recording, "source": source, "error": error}
    rows: list[dict[str, Any]] = []
    for name, receipt in results_in(folder).items():
        failure = failures.pop(inert(recording_of(name)), {})
        row = {
            "recording": recording_of(name),
            "source": receipt.get("source") or sources.get(name),
            "result": name,
            "error": failure.get("error"),
        }
        rows.append(row | _figures(receipt["summary"]))
    rows += failures.values()
    return sorted(rows, key=lambda row: (row["recording"], row.get("result", "")))


def write_summary(outcomes: Sequence[Outcome], folder: Path) -> None:
    rows = _rows(outcomes, folder)
    keys = (key for row in [max(rows, key=len), *rows] for key in row)
    columns = list(dict.fromkeys(["recording", "source", "result", "error", *keys]))
    with whole(folder / SUMMARY) as draft:
        write_rows([columns, *(map(row.get, columns) for row in rows)], draft)
        vouch_for_summary(folder, draft)

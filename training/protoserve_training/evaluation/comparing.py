"""Whether a new model should replace an old one, judged row by row on the same labelled data."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import ndtri

from protoserve._core.arrays import Array
from protoserve.pictures.content import heading
from protoserve.pictures.pages import page
from protoserve.report.content import named_prototypes
from protoserve.report.packing import packed_json
from protoserve.results import Results
from protoserve.tables.files import Rows

_RISK = 0.05  # that a difference lies outside its interval
_MOST_ON_A_PAGE = 500


def _difference(before: Array, after: Array, risk: float) -> dict[str, Any]:
    """Of two shares of the same rows, with the interval of Bonett and Price (2012)."""
    count, fixed, broken = len(before), int((after & ~before).sum()), int((before & ~after).sum())
    gained, lost = (fixed + 1) / (count + 2), (broken + 1) / (count + 2)
    error = np.sqrt((gained + lost - (gained - lost) ** 2) / (count + 2))
    ends = gained - lost + ndtri([risk / 2, 1 - risk / 2]) * error
    return {
        "count": count,
        "old": float(before.mean()),
        "new": float(after.mean()),
        "difference": (fixed - broken) / count,
        "interval": ends.clip(-1, 1).tolist(),
        "fixed": fixed,
        "broken": broken,
    }


def _answers(results: Results) -> list[list[str]]:
    return [sorted(tags) for tags in results.tags or results.labels[:, None].tolist()]


def _verdict(overall: dict[str, Any], worse_classes: list[str]) -> tuple[str, str]:
    low, high = overall["interval"]
    if high < 0:
        return "worse", "Do not roll out: the new model is worse."
    if worse_classes:
        return "worse", f"Do not roll out: the new model is worse on {', '.join(worse_classes)}."
    if low > 0:
        return "better", "Roll out: the new model is better."
    if not overall["fixed"] + overall["broken"]:
        return "unclear", "The two models are right on the same rows."
    return "unclear", "These rows show no clear difference. More would narrow the interval."


def compare(rows: Rows, old: Results, new: Results) -> dict[str, Any]:
    """`changed` lists the rows whose answer is another: the broken first, and then the fixed."""
    truth = [sorted(own) for own in rows.tags or [[label] for label in rows.labels]]
    answers = _answers(old), _answers(new)
    before, after = (np.array(list(map(list.__eq__, own, truth))) for own in answers)
    names, classes = sorted({label for own in truth for label in own}), {}
    for name in names:
        own = [row for row, labels in enumerate(truth) if name in labels]
        found = (np.array([name in side[row] for row in own]) for side in answers)
        classes[name] = _difference(next(found), next(found), _RISK / len(names))  # Bonferroni's
    overall = _difference(before, after, _RISK)
    worse = [name for name, one in classes.items() if one["interval"][1] < 0]
    verdict, sentence = _verdict(overall, worse)
    differing = (row for row in range(len(truth)) if answers[0][row] != answers[1][row])
    changed = [
        {
            "row": row,
            "id": rows.ids[row],
            "label": ";".join(truth[row]),
            "before": ";".join(answers[0][row]),
            "after": ";".join(answers[1][row]),
            "outcome": "broken" if before[row] else "fixed" if after[row] else "still wrong",
        }
        for row in sorted(differing, key=lambda row: (not before[row], not after[row]))
    ]
    summary = {"verdict": verdict, "sentence": sentence, "accuracy": overall}
    return summary | {"recall": classes, "changed": changed}


def comparison_page(comparison: dict[str, Any], rows: Rows, old: Results, new: Results) -> str:
    changed = comparison["changed"][:_MOST_ON_A_PAGE]
    places, sides = np.array([one["row"] for one in changed], np.int64), []
    for results in (old, new):
        explained = results[places].to_dicts(inputs=True)
        prototypes = named_prototypes(explained, results.bundle)
        version = results.bundle.manifest.version
        sides.append({"version": version, "rows": explained, "prototypes": prototypes})
    left_out = len(comparison["changed"]) - len(changed)
    return page(
        heading(new.bundle, f"Old and new on {Path(rows.source).name}")
        | {
            "view": "comparison",
            "data": packed_json(comparison | {"changed": changed, "sides": sides}),
        }
        | {"omissions": [f"{left_out:,} more rows changed. --json lists all."] * bool(left_out)}
    )

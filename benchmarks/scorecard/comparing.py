"""Whether a candidate is better than another bundle, worse or level, row by row."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from protoserve.errors import UsageError
from scorecard.card import Card
from scorecard.figures import Row

_DRAWS, _CONFIDENCE = 4000, 0.95
_SEVERAL_TIMES = 3
# A record must also gain so many, by what they are, so that one finding more than none is level.
_FEWEST_EPISODES, _FEWEST_BEATS, _FEWEST_SECONDS = 4, 20, 30
_EPISODES = ("VT", "VF", "pause", "finding")


class Comparison(NamedTuple):
    row: Row
    before: float
    after: float
    verdict: Literal["better", "worse", "level"]
    why: str


def _fewest(kind: str) -> int:
    if "seconds" in kind:
        return _FEWEST_SECONDS
    return _FEWEST_EPISODES if kind.endswith(_EPISODES) else _FEWEST_BEATS


def _worst_record(
    kind: str, before: dict[str, Counter[str]], after: dict[str, Counter[str]]
) -> str | None:
    """One with several times the false findings. A third of all draws leave any one record out."""
    gains = {
        record: gain
        for record in before
        if (gain := after[record][kind] - before[record][kind]) >= _fewest(kind)
        and after[record][kind] >= _SEVERAL_TIMES * before[record][kind]
    }
    return max(gains, key=gains.__getitem__, default=None)


def _compare(row: Row, baseline: Card, candidate: Card) -> Comparison:
    before, after = row.records(baseline), row.records(candidate)
    if before.keys() != after.keys():
        raise UsageError(f"{row.name}: the two cards are of other records. Score both on one set.")
    values, false = (row.value(baseline), row.value(candidate)), row.figure.false
    if false and (record := _worst_record(false, before, after)):
        why = f"record {record}: {false}, {before[record][false]} → {after[record][false]}"
        return Comparison(row, *values, "worse", why)
    count = len(before)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _DRAWS)
    old, new = (row.values(list(records.values()), draws) for records in (before, after))
    changes = (new - old)[np.isfinite(new - old)]
    if not len(changes):
        lost = np.isfinite(values[0])
        return Comparison(
            row, *values, "worse" if lost else "level", "it has no figure" * int(lost)
        )
    low, high = np.quantile(changes, [(1 - _CONFIDENCE) / 2, (1 + _CONFIDENCE) / 2])
    if low <= 0 <= high:
        return Comparison(row, *values, "level", "")
    is_better = (low > 0) != row.figure.lower_is_better
    return Comparison(
        row, *values, "better" if is_better else "worse", f"by {low:+.3g} to {high:+.3g}"
    )


def compare(rows: Iterable[Row], baseline: Card, candidate: Card) -> list[Comparison]:
    """A paired bootstrap over records, of the rows that both cards have."""
    return [
        _compare(row, baseline, candidate)
        for row in rows
        if row.records(baseline) and row.records(candidate)
    ]


def unnamed_regressions(comparisons: list[Comparison], changelog: str) -> list[str]:
    """The worse rows that the changelog's first section does not name."""
    newest = " ".join(changelog.split("\n## ")[1].split())
    worse = [one.row.name for one in comparisons if one.verdict == "worse"]
    return [name for name in worse if f"`{name}`" not in newest]

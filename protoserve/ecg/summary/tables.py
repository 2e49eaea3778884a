"""A recording's intervals, episodes and periods as tables."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from protoserve.bundle.manifest import Manifest
from protoserve.bundle.pipeline import Rules
from protoserve.ecg.rhythm.episodes import FIELDS
from protoserve.ecg.summary.periods import Period, period_rows, windows
from protoserve.ecg.summary.stretches import Stretch
from protoserve.ecg.summary.variability import intervals_ms, normal_to_normal
from protoserve.errors import UsageError, beyond_slim
from protoserve.signals.events import is_outside, read_events

if TYPE_CHECKING:
    import pandas as pd

TableName = Literal["intervals", "episodes", "windows"]
WINDOW_S = 300
_COUNTS = ["beats", "S", "V"]


def _by_period(whole: Stretch, periods: list[Period], rules: Rules) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.DataFrame(period_rows(whole, periods, rules))
    return frame.astype({name: float for name in frame if frame[name].isna().all()})


def _by_event(whole: Stretch, path: Path, rules: Rules) -> "pd.DataFrame":
    """An event outside the recording keeps its row. Its counts are unknown, and not 0."""
    duration_s = whole.received / whole.fs
    events = read_events(path, whole.about.clock, duration_s, whole.about.source)
    periods = list(map(Period._make, events)) or [Period(0, 0, "")]  # for the columns' types
    frame = _by_period(whole, periods, rules)[: len(events)]
    frame = frame.astype({"event": "string", "start_s": float, "end_s": float})
    frame = frame.astype(dict.fromkeys(_COUNTS, "Int64"))
    frame.loc[[is_outside(event, duration_s) for event in events], _COUNTS] = None
    return frame


@beyond_slim("A table")
def table_of(
    whole: Stretch,
    name: TableName,
    manifest: Manifest,
    window_s: float | None = None,
    events: str | PathLike[str] | None = None,
) -> "pd.DataFrame":
    import pandas as pd

    assert manifest.ecg is not None
    if name == "windows":
        if events:
            return _by_event(whole, Path(events), manifest.ecg.rules)
        periods = windows(whole, WINDOW_S if window_s is None else window_s)
        return _by_period(whole, periods, manifest.ecg.rules)
    if name == "episodes":
        rows = [
            [*episode.figures().values(), episode.rule, episode.sentence]
            for episode in whole.episodes
        ]
        return pd.DataFrame(rows, columns=[*FIELDS, "rule", "sentence"])
    if name != "intervals":
        raise UsageError(
            f'there is no table {name!r}. Ask for "intervals", "episodes" or "windows".'
        )
    return pd.DataFrame(
        {
            "sample": whole.samples,
            "time": (whole.samples / whole.fs).round(3),
            "label": whole.labels,
            "interval_ms": intervals_ms(whole).round(2),
            "normal": normal_to_normal(whole, manifest.ecg.rules),
        }
    )

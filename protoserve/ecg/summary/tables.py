"""A recording's intervals, episodes and periods as tables."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from protoserve.bundle.manifest import Manifest
from protoserve.bundle.pipeline import Rules
from protoserve.ecg.rhythm.episodes import FIELDS
from protoserve.ecg.summary.periods import Period, period_rows, windows
from protoserve.ecg.summary.stretches import Stretch
from protoserve.ecg.summary.variability import intervals_ms, normal_to_normal
from protoserve.ecg.summary.waves import Measured
from protoserve.errors import UsageError, beyond_slim
from protoserve.signals.events import is_outside, read_events

if TYPE_CHECKING:
    import pandas as pd

TableName = Literal["intervals", "episodes", "windows"]
WINDOW_S = 300
_COUNTS = ["beats", "S", "V", "unsure", "pauses", "v_runs", "s_runs"]
_TEXTS = ["event", "start", "rhythm", "not_measured"]
# Of an event outside the recording, as its counts are.
_UNKNOWN = ["rhythm", "af_s", "not_measured"]
_MEASURES = ["pr_ms", "qrs_ms", "qt_ms", "qtc_ms"]


def _by_period(
    whole: Stretch, waves: Measured, periods: list[Period], rules: Rules
) -> "pd.DataFrame":
    """A column has one type in every recording's table, though it be empty."""
    import pandas as pd

    frame = pd.DataFrame(period_rows(whole, waves, periods, rules))
    floats = [name for name in frame if name in _MEASURES or frame[name].isna().all()]
    texts = [name for name in frame if name in _TEXTS]
    return frame.astype(dict.fromkeys(floats, "float") | dict.fromkeys(texts, "string"))


def _by_event(whole: Stretch, waves: Measured, path: Path, rules: Rules) -> "pd.DataFrame":
    """An event outside the recording keeps its row. Its counts are unknown, and not 0."""
    duration_s = whole.received / whole.fs
    events = read_events(path, whole.about.clock, duration_s, whole.about.source)
    periods = list(map(Period._make, events)) or [Period(0, 0, "")]  # for the columns' types
    frame = _by_period(whole, waves, periods, rules)[: len(events)]
    frame = frame.astype({"start_s": float, "end_s": float})
    frame = frame.astype(dict.fromkeys(_COUNTS, "Int64"))
    frame.loc[[is_outside(event, duration_s) for event in events], [*_COUNTS, *_UNKNOWN]] = None
    return frame


@beyond_slim("A table")
def table_of(
    whole: Stretch,
    name: TableName,
    manifest: Manifest,
    waves: Callable[[], Measured],
    window_s: float | None = None,
    events: str | PathLike[str] | None = None,
) -> "pd.DataFrame":
    import pandas as pd

    assert manifest.ecg is not None
    if name == "windows":
        if events:
            return _by_event(whole, waves(), Path(events), manifest.ecg.rules)
        periods = windows(whole, WINDOW_S if window_s is None else window_s)
        return _by_period(whole, waves(), periods, manifest.ecg.rules)
    if name == "episodes":
        rows = [
            [*episode.figures().values(), episode.rule, episode.sentence]
            for episode in whole.episodes
        ]
        frame = pd.DataFrame(rows, columns=[*FIELDS, "rule", "sentence"])
        starts = [whole.about.clock.time_at(episode.time) for episode in whole.episodes]
        return frame.assign(start=pd.array(starts, "string"))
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

"""A recording's intervals, episodes and periods as tables."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from protoserve.bundle.manifest import Manifest
from protoserve.ecg.rhythm.episodes import FIELDS
from protoserve.ecg.summary.periods import period_rows, read_events, windows
from protoserve.ecg.summary.stretches import Stretch
from protoserve.ecg.summary.variability import intervals_ms, normal_to_normal
from protoserve.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd

TableName = Literal["intervals", "episodes", "windows"]
WINDOW_S = 300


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
            periods = read_events(Path(events), whole.about.start)
        else:
            periods = windows(whole, WINDOW_S if window_s is None else window_s)
        frame = pd.DataFrame(period_rows(whole, periods, manifest.ecg.rules))
        return frame.astype({name: float for name in frame if frame[name].isna().all()})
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

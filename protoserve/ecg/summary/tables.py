"""A recording's intervals and episodes as tables."""

from typing import TYPE_CHECKING, Literal

from protoserve.bundle.manifest import Manifest
from protoserve.ecg.rhythm.episodes import FIELDS
from protoserve.ecg.summary.stretches import Stretch
from protoserve.ecg.summary.variability import intervals_ms, normal_to_normal
from protoserve.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd

TableName = Literal["intervals", "episodes"]


def table_of(whole: Stretch, name: TableName, manifest: Manifest) -> "pd.DataFrame":
    import pandas as pd

    assert manifest.ecg is not None
    if name == "episodes":
        rows = [
            [*episode.figures().values(), episode.rule, episode.sentence]
            for episode in whole.episodes
        ]
        return pd.DataFrame(rows, columns=[*FIELDS, "rule", "sentence"])
    if name != "intervals":
        raise UsageError(f'there is no table {name!r}. Ask for "intervals" or "episodes".')
    return pd.DataFrame(
        {
            "sample": whole.samples,
            "time": (whole.samples / whole.fs).round(3),
            "label": whole.labels,
            "interval_ms": intervals_ms(whole).round(2),
            "normal": normal_to_normal(whole, manifest.ecg.rules),
        }
    )

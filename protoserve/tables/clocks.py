"""Columns of dates and times of day."""

import re
from collections.abc import Sequence

import numpy as np

from protoserve._core.arrays import Array

CLOCK = re.compile(
    r"\[?(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[T ])?\d+:\d\d(:\d\d)?([.,]\d+)?[\w :+/-]*\]?"
)
_DAY_S = 86_400


class Clock:
    """One column, piece after piece. A time of day that passes midnight goes on counting."""

    def __init__(self) -> None:
        self._latest: Array = np.zeros(0)

    def seconds(self, cells: Sequence[str]) -> Array:
        """Since midnight or since the start; with a year-first date, since 1970."""
        import pandas as pd

        text = pd.Series(cells, dtype="string").str.strip().str.replace(",", ".")
        dated = text.where(text.str.match(r"\d{4}-", na=False))
        stamps = pd.to_datetime(dated, format="ISO8601", errors="coerce", utc=True)
        if stamps.notna().any():
            return np.asarray((stamps - pd.Timestamp(0, tz="UTC")).dt.total_seconds())
        parts = text.str.extract(r"(?:(\d+):)?(\d+):(\d\d(?:\.\d+)?)").astype(float)
        hours, twelve = parts[0].fillna(0), text.str.contains(r"(?i)[ap]m", na=False)
        hours = hours.where(~twelve, hours % 12 + 12 * text.str.contains(r"(?i)pm", na=False))
        values = np.array(hours * 3600 + parts[1] * 60 + parts[2])
        known = np.isfinite(values)
        if known.any() and values[known].max() < _DAY_S:
            unwrapped = np.unwrap(np.append(self._latest, values[known]), period=_DAY_S)
            values[known], self._latest = unwrapped[len(self._latest) :], unwrapped[-1:]
        return values

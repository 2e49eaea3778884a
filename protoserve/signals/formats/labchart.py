"""LabChart's MATLAB export, whose `data` holds every channel of every block, end to end."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import numpy as np

from protoserve._core.arrays import Array
from protoserve.errors import InputError
from protoserve.signals.clock import Clock
from protoserve.signals.formats.containers import Key
from protoserve.signals.formats.recording import Channel, Channels, in_blocks, millivolts_in

_DATENUM_OF_1970 = 719_529  # MATLAB counts days from the year 0


def is_labchart(variables: dict[Key, Any]) -> bool:
    return {("data",), ("datastart",), ("dataend",)} <= variables.keys()


def _texts(values: Any) -> list[str]:
    return [str(text).strip() for text in np.ravel(values)]


def labchart_blocks(variables: dict[Key, Any]) -> list[Callable[[], Channels]]:
    """A recording for each block."""
    data = np.ravel(variables["data",][...])
    titles = _texts(variables["titles",])
    units = _texts(variables.get(("unittext",), []))

    def table(name: str, default: float) -> Array:
        """(channel, block)"""
        values = variables.get((name,), np.full(np.size(variables["datastart",]), default))
        return np.reshape(values, (len(titles), -1))

    firsts = table("datastart", -1).astype(np.int64)  # from 1; -1 where a channel was off
    lasts = table("dataend", -1).astype(np.int64)
    if lasts.max() > len(data):
        raise InputError("it is truncated: its channels reach past its data. Export it again.")

    def channel(place: tuple[int, int]) -> Channel:
        stored = data[firsts[place] - 1 : lasts[place]]
        # An export in 16 bits has these two.
        samples = (stored + table("scaleoffset", 0.0)[place]) * table("scaleunits", 1.0)[place]
        unit = int(table("unittextmap", 0)[place])
        millivolts = millivolts_in(units[unit - 1]) if 0 < unit <= len(units) else None
        fs = float(table("samplerate", 0)[place])
        return Channel(fs, millivolts, partial(in_blocks, samples))

    def block(number: int) -> Channels:
        recorded = np.flatnonzero(firsts[:, number] > 0).tolist()
        start = None
        if ("blocktimes",) in variables:
            days = float(np.ravel(variables["blocktimes",])[number]) - _DATENUM_OF_1970
            start = (datetime(1970, 1, 1) + timedelta(seconds=round(days * 86_400, 3))).isoformat()
        names = [titles[i] for i in recorded]
        return Channels(names, lambda i, _: channel((recorded[i], number)), Clock(start))

    return [partial(block, number) for number in range(firsts.shape[1])]

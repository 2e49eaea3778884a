"""What is particular to one maker's text files. The parser knows none of them."""

import json
import re
from collections.abc import Callable
from typing import NamedTuple


def _opensignals(line: str) -> list[str]:
    names = []
    for device in json.loads(line).values():
        sensors = dict(zip(device.get("label", []), device.get("sensor", []), strict=False))
        for name in device["column"]:
            sensor = sensors.get(name, "status")  # other columns are digital ports
            names.append(name if name == "nSeq" or sensor == "RAW" else f"{name} ({sensor})")
    return names


class Device(NamedTuple):
    """Patterns for the lines above the numbers. Each one's group holds what is wanted."""

    names: str
    units: str | None = None
    interval_s: str | None = None
    start: str | None = None
    cells: Callable[[str], list[str]] | None = None  # if the file's separator does not part them
    most_columns: int = 1000
    time_first: bool = False  # whether an unnamed column of times may come before the names
    block: str | None = None  # starts a header that comes again, where recording was paused
    block_line: str = ""


_DEVICES = {
    "OpenSignals": Device(r'^# (\{.*"column".*)', cells=_opensignals),
    "Apple Watch": Device(
        # Its rows are in the user's language: "Lead,Lead I", or with no space in Chinese.
        r'^(?!Name)[^,;]+[,;]"?(?:[^\W\d_]+ |[^\x00-\x7f]*)(I{1,3})[^\x00-\x7f]*"?$',
        units=r'^[^,;]+[,;]"?([mµμu]V)"?$',
        start=r'^[^,;]+[,;]"?(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d [-+]\d{4})',
        most_columns=1,
    ),
    "LabChart": Device(
        r"^ChannelTitle=[\t,;](.*)",
        units=r"^UnitName=[\t,;](.*)",
        interval_s=r"^Interval=[\t,; ]*([\d.,eE-]+) s",
        time_first=True,
        block=r"^Interval=.*\n",
        block_line=r"^\w+=.*\n",
    ),
}
# Withings keeps a recording in each row: the columns of its samples, its rate and its start.
ROW_OF_SAMPLES, ROW_UNIT = ("signal", "frequency", "date"), "uV"


def told(pattern: str | None, above: list[str]) -> str | None:
    found = (re.search(pattern, line) for line in above if pattern)
    return next((match[1] for match in found if match), None)


def device_of(above: list[str], width: int) -> Device | None:
    fitting = (one for one in _DEVICES.values() if width <= one.most_columns)
    return next((one for one in fitting if told(one.names, above)), None)

"""What the lines above a table of samples say of its rate and its start."""

import re

from protoserve.signals.clock import PASS_A_START, Clock
from protoserve.signals.formats.devices import Device, told
from protoserve.tables.numbers import number
from protoserve.tables.times import DATE

_HERTZ = r"(?:k?hz|hertz|sps|гц|герц|赫兹|赫茲|ヘルツ|헤르츠|הרץ|هرتز|hercios|hertzi|samples/s)"
_VALUE = r"(?<![\d.])(\d+(?:[.,]\d+)?)"
_RATE_KEY = r"(?:sampl\w{0,4}[ _-]?(?:rate|freq\w{0,6})|\bfs\b|\bs?rate\b|abtast\w{1,9})"
_NOT_A_RATE = re.compile(r"filter|notch|mains|pass\b|band|cut-?off|[hl]pf?\b|power ?line|heart")
_START_KEY = re.compile(
    r"start|beg[iu]n|creat|record|acqui|measur|date|time|datum|zeit|aufnahme|fecha|heure", re.I
)
_NOT_A_START = re.compile(
    r"birth|born|\bdob\b|geburt|naissance|nacimiento|(?<![a-z])end|stop|durat|dauer|length|elapsed"
    r"|export|modif|print|zone|version|firmware|calibr",
    re.I,
)
_TIME_OF_DAY = (
    r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?![\d:])(?: ?[ap]m\b)?"
    r"(?: ?(?:z\b|utc\b|[-+]\d\d:?\d\d))?"
)
_LONE_TIME = re.compile(rf"(?<![\w:+-]){_TIME_OF_DAY}", re.I)
_DATED_TIME = re.compile(rf"(?:{DATE})(?:T|,? ){_TIME_OF_DAY}", re.I)


def stated_rates(above: list[str]) -> list[float]:
    keyed, bare = [], []
    for line in (line.lower() for line in above):
        found = re.findall(rf"{_RATE_KEY}[^\d\n]{{0,12}}{_VALUE}\s*(khz)?", line)
        if found and "heart" not in line:
            keyed += found
        elif not _NOT_A_RATE.search(line):
            bare += re.findall(rf"{_VALUE}[\s\u200e\u200f]*(?=(khz)|{_HERTZ})", line)

    def hertz(text: str, kilo: str) -> float:
        grouped = not kilo and re.fullmatch(r"\d\d?[.,]\d{3}", text)  # 1,000 Hz
        return (number(text) or 0) * (1000 if kilo or grouped else 1)

    return sorted({round(hertz(*found), 9) for found in keyed or bare})


def stated_clock(above: list[str], device: Device | None) -> Clock:
    """From the lines above the numbers. The date and the time may each have a line."""
    if device and (start := told(device.start, above)):
        return Clock.stated(start)
    fields = (field for line in above for field in re.split(r', (?="\w+":)', line))
    lines = [line for line in fields if not _NOT_A_START.search(line)]
    telling = [line for line in lines if _START_KEY.search(line)]
    whole = {found[0] for line in telling or lines if (found := _DATED_TIME.search(line))}
    if not whole:
        dates = {found[0] for line in telling if (found := re.search(DATE, line, re.I))}
        times = {found[0] for line in telling if (found := _LONE_TIME.search(line))}
        whole = {f"{date} {time}".strip() for date in dates or [""] for time in times or [""]}
        whole.discard("")
    if len(whole) > 1:
        return Clock(note=f"its header has several times. For the start, {PASS_A_START}")
    return Clock.stated(whole.pop()) if whole else Clock()

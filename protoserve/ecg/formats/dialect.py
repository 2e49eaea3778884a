"""Working out how a text file of samples is laid out, from its first lines.

Lines above the numbers may hold a name or a birth date, so no message here quotes them.
"""

import csv
import json
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from protoserve.errors import InputError

MISSING = (
    "",
    "-",
    "--",
    "?",
    "nan",
    "NaN",
    "NAN",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "null",
    "NULL",
    "None",
)
_NUMBER = re.compile(r"[-+−]?(\d[\d.,'’\u00a0\u202f ]*|[.,]\d+|inf)([eE][-+]?\d+)?")
_CLOCK = re.compile(
    r"\[?(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[T ])?\d+:\d\d(:\d\d)?([.,]\d+)?[\w :+/-]*\]?"
)
_HERTZ = r"(?:k?hz|hertz|sps|гц|герц|赫兹|赫茲|ヘルツ|헤르츠|הרץ|هرتز|hercios|hertzi|samples/s)"
_VALUE = r"(\d+(?:[.,]\d+)?)"
_RATE_KEY = r"(?:sampl\w*[ _-]?(?:rate|freq\w*)|\bfs\b|\bs?rate\b|abtast\w+)"
_NOT_A_RATE = re.compile(r"filter|notch|mains|pass\b|band|cut-?off|[hl]pf?\b|power ?line|heart")
_PERSONAL = re.compile(
    r"(full |first |last )?name|patient|subject|.*birth|dob$|nom$|nombre|geburt", re.I
)
_UNIT = re.compile(
    r"[(\[]?([mµμun]?v|[mµμun]?s|sec\w*|\w*seconds|min\w*|hours|adu|mmhg|nu|hh:mm.*|sample "
    r"interval)?[)\]]?",
    re.I,
)
_WATCH_LEAD = re.compile(r"(?!Name)\w+[,;]\"?\w+ (I{1,3})\"?")  # Lead,Lead I
_SPACES = r"\s+"


@dataclass(frozen=True)
class Dialect:
    skipped: int  # lines above the data
    separator: str
    quote: str
    decimal: str
    names: list[str]
    clocks: frozenset[int]
    stated_fs: list[float]
    blank_is_missing: bool


def _cells(line: str, separator: str, quote: str) -> list[str]:
    if separator == _SPACES:
        return [cell.strip("\"'") for cell in re.findall(r"\[[^\]]*\]|\"[^\"]*\"|\S+", line)]
    row = next(csv.reader([line], delimiter=separator, quotechar=quote, skipinitialspace=True), [])
    return [cell.strip() for cell in row] or [""]


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _CLOCK.fullmatch(cell))


def _shape(cells: list[str]) -> tuple[bool, ...]:
    """Which cells hold a number, a time or nothing, as opposed to words."""
    return tuple(cell in MISSING or _is_value(cell) for cell in cells)


def _is_decimal_comma(lines: list[str], above: list[str]) -> bool:
    """Whether lines such as `-12,5` are one number each, or two columns."""
    if not all(re.fullmatch(r"[-−]?\d+(,\d+([eE][-+]?\d+)?)?", line.strip()) for line in lines):
        return False
    wholes = [int(line.replace("−", "-").split(",")[0]) for line in lines[:50]]
    counting = all(a < b for a, b in pairwise(wholes))
    telling = any(re.search(r"^[-−]0,|,0\d|^[^,]*$", line) for line in lines)
    header = next((line for line in reversed(above) if line.strip()), ",")
    alone = "," not in header or (
        bool(above) and not above[-1].strip() and "v" in header.lower()[-2:]
    )
    return not counting and (telling or alone)


def _separator(body: list[str], above: list[str], quote: str) -> str:
    for separator in "\t;|,":
        if sum(len(_cells(line, separator, quote)) > 1 for line in body) > 0.5 * len(body):
            spaced = all(re.fullmatch(r"\s*-?[\d,]+( +-?[\d,]+)+\s*", line) for line in body)
            if separator == "," and spaced and not any(", " in line for line in body):
                return _SPACES
            return "\t" if separator == "," and _is_decimal_comma(body, above) else separator
    return _SPACES if sum(len(line.split()) > 1 for line in body) > 0.5 * len(body) else "\t"


def _stated_rates(above: list[str]) -> list[float]:
    keyed, bare = [], []
    for line in (line.lower() for line in above):
        found = re.findall(rf"{_RATE_KEY}[^\d\n]{{0,12}}{_VALUE}\s*(khz)?", line)
        if found and "heart" not in line:
            keyed += found
        elif not _NOT_A_RATE.search(line):
            bare += re.findall(rf"{_VALUE}[\s\u200e\u200f]*(?=(khz)|{_HERTZ})", line)

    def hertz(number: str, kilo: str) -> float:
        grouped = not kilo and re.fullmatch(r"\d\d?[.,]\d{3}", number)  # 1,000 Hz
        return float(re.sub("[.,]", "" if grouped else ".", number)) * (1000 if kilo else 1)

    return sorted({hertz(*found) for found in keyed or bare})


def _opensignals(above: list[str]) -> list[str]:
    line = next((line for line in above if line.startswith("# {") and '"column"' in line), None)
    names = []
    for device in json.loads(line[1:]).values() if line else []:
        sensors = dict(zip(device.get("label", []), device.get("sensor", []), strict=False))
        for name in device["column"]:
            sensor = sensors.get(name, "status")  # other columns are digital ports
            names.append(name if name == "nSeq" or sensor == "RAW" else f"{name} ({sensor})")
    return names


def _names(above: list[str], separator: str, quote: str, width: int) -> list[str]:
    if names := _opensignals(above):
        return (names + [""] * width)[:width]
    for line in above if width == 1 else []:
        if watch := _WATCH_LEAD.fullmatch(line):
            units = (re.fullmatch(r"\w+[,;]\"?([mµμu]V)\"?", one) for one in above)
            return [watch[1] + "".join(f" ({unit[1]})" for unit in units if unit)]
    rows = []
    for line in [line for line in above if line.strip(' \t,;"')][-2:]:
        line = line.lstrip("#% ") if line.startswith(("#", "%")) else line
        line = re.sub(
            r"(?i)sample #|elapsed time", lambda found: found[0].replace(" ", "\u00a0"), line
        )
        cells = [cell.replace("\u00a0", " ") for cell in _cells(line, separator, quote)]
        while len(cells) > width and not cells[-1]:
            cells.pop()
        fits = len(cells) == width or (
            len(cells) < width and len(cells) > 1 and separator != _SPACES
        )
        rows.append(
            (cells + [""] * width)[:width] if fits and not _PERSONAL.match(cells[0]) else None
        )
    if not rows or rows[-1] is None:
        return [""] * width
    if rows[0] is not None and len(rows) == 2 and all(_UNIT.fullmatch(cell) for cell in rows[-1]):
        return [
            f"{name} ({unit.strip('()[]')})" if unit else name
            for name, unit in zip(rows[0], rows[-1], strict=True)
        ]
    return rows[-1]


def _decimal(cells: list[str]) -> str:
    """The last mark of a number is its decimal one, unless it only ever groups thousands."""
    marks = Counter(
        found[1] for cell in cells if (found := re.search(r"([.,])\d*([eE][-+]?\d+)?$", cell))
    )
    commas = [cell.lstrip("-−+") for cell in cells if "," in cell]
    grouping = all(re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", cell) for cell in commas)
    return (
        ","
        if marks[","] > marks["."] and not (grouping and len(commas) < len(cells) * 0.99)
        else "."
    )


def sniff(lines: list[str]) -> Dialect:
    digits = [
        i
        for i, line in enumerate(lines)
        if re.search(r"\d", line) and not line.lstrip().startswith("#")
    ]
    tail = digits[len(digits) // 2 :][:400]
    tail = tail[:-3] or tail  # a footer is no guide
    if not tail:
        raise InputError("it holds no numbers in its first lines. Give a file of ECG samples.")
    body = [lines[i] for i in tail]
    quote = "'" if body[0].lstrip().startswith("'") or lines[0].startswith("'") else '"'
    worded = [
        i
        for i, line in enumerate(lines[: tail[0]])
        if re.search(r"[^\W\deE]", line) and line.strip() not in MISSING
    ]
    first_plain = worded[-1] + 1 if worded else 0
    while first_plain < tail[0] and not lines[first_plain].strip():
        first_plain += 1
    separator = _separator(body, lines[:first_plain], quote)
    rows = [_cells(line, separator, quote) for line in body]
    shape = Counter(map(_shape, rows)).most_common(1)[0][0]
    if not any(shape):
        raise InputError("its lines are not numbers. For text, pass --model with a text bundle.")

    def is_data(line: str) -> bool:
        cells = _cells(line, separator, quote)
        if sum(map(_is_value, cells)) > max(len(shape) / 2, 1):
            return True  # even with a bad cell, which must be reported and not taken for a name
        fits = all(found or not due for found, due in zip(_shape(cells), shape, strict=False))
        return fits and len(cells) >= len(shape) - 1 and (any(cells) or line.strip() == '""')

    # Data starts at the first of three such lines in a row: a lone number may be a header's.
    filled = [i for i, line in enumerate(lines) if line.strip()]
    start = next(
        i
        for k, i in enumerate(filled)
        if i == tail[0] or all(is_data(lines[j]) for j in filled[k : k + 3])
    )
    numbered, first = [str(i) for i in range(len(shape))], _cells(lines[start], separator, quote)
    start += len(shape) > 1 and first in (numbered, ["", *numbered[:-1]])  # as pandas names columns
    above = lines[:start]
    blanks = [i for i in range(start, digits[-1]) if not lines[i].strip()]
    blank_is_missing = len(shape) == 1 and len(blanks) < 0.45 * (digits[-1] - start)
    leading = start - max((i + 1 for i in filled if i < start), default=0)
    sample = [row for row in rows if len(row) == len(shape)]
    clocks = frozenset(i for i, cell in enumerate(sample[0]) if _CLOCK.fullmatch(cell))
    numbers = [
        cell
        for row in sample
        for i, cell in enumerate(row)
        if i not in clocks and _NUMBER.fullmatch(cell)
    ]
    return Dialect(
        start - (leading if blank_is_missing and leading > 2 else 0),
        separator,
        quote,
        _decimal(numbers),
        _names(above, separator, quote, len(shape)),
        clocks,
        _stated_rates(above),
        blank_is_missing,
    )

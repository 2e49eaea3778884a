"""Line formats: plain lines, FASTA, and the time series archives' `.ts`."""

import io
import re

from protoserve.errors import InputError
from protoserve.tables.columns import Record, series_of
from protoserve.tables.labels import label_of


def _lines(text: str) -> list[tuple[int, str]]:
    lines = enumerate(io.StringIO(text, newline=None), start=1)
    return [(i, line.rstrip("\n")) for i, line in lines if line.strip()]


def read_lines(text: str) -> list[Record]:
    """One input to a line. Its id is the line's index, so blank lines shift nothing."""
    return [Record(line, None, i - 1, f"line {i}") for i, line in _lines(text)]


def read_fasta(text: str, default_label: str | None) -> list[Record]:
    """The label is `label=NAME` in a sequence's title line, or else `default_label`."""
    entries: list[tuple[int, str, list[str]]] = []
    for i, line in _lines(text):
        if line.lstrip().startswith(">"):
            entries.append((i, line.lstrip()[1:].strip(), []))
        elif not line.startswith((";", "#")):
            if not entries:
                raise InputError(f"line {i} comes before any '>' title line. Is it FASTA?")
            entries[-1][2].extend(line.split())
    records: list[Record] = []
    for i, title, pieces in entries:
        named = re.search(r"\blabel=([^\s|]+)", title)
        label = named[1] if named else default_label
        name = title.split()[0] if title else len(records)
        records.append(Record("".join(pieces).removesuffix("*"), label, name, f"line {i}"))
    return records


def read_ts(text: str) -> list[Record]:
    records: list[Record] = []
    labelled = True
    for i, line in _lines(text):
        setting = line.lower().split()
        if setting[:2] == ["@timestamps", "true"]:
            raise InputError("series with time stamps are not read. Resample them to even steps.")
        if setting[:2] == ["@classlabel", "false"]:
            labelled = False
        if setting[0].startswith(("@", "#", "%")):
            continue
        fields = line.split(":")
        label = label_of(fields.pop()) if labelled and len(fields) > 1 else None
        channels = [series_of(field.split(","), f"line {i}") for field in fields]
        value = channels if len(channels) > 1 else channels[0]
        records.append(Record(value, label, len(records), f"line {i}"))
    return records

"""Folders of annotated WFDB records."""

from collections.abc import Sequence
from pathlib import Path

from protoserve.errors import InputError

# MIT-BIH as de Chazal, O'Dwyer and Reilly (2004) divide it. 201 and 202 are one person.
_DS1 = "101 106 108 109 112 114 115 116 118 119 122 124 201 203 205 207 208 209 215 220 223 230"
_DS2 = "100 103 105 111 113 117 121 123 200 202 210 212 213 214 219 221 222 228 231 232 233 234"
SETS = {
    "DS1": _DS1.split(),
    "DS2": _DS2.split(),
    "paced-train": ["102", "107"],
    "paced-test": ["104", "217"],
}


def expand(names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(record for name in names for record in SETS.get(name, [name])))


def annotated_records(folder: Path, names: Sequence[str]) -> list[Path]:
    """Headers of the named records or sets; with no names, of all that have an `.atr` file."""
    cure = "`protoserve data mitdb` fetches MIT-BIH"
    headers = [folder / f"{name}.hea" for name in expand(names)]
    headers = headers or [path.with_suffix(".hea") for path in sorted(folder.glob("*.atr"))]
    if not headers:
        raise InputError(f"{folder}: no annotated WFDB records (.hea and .atr) here. {cure}.")
    for header in headers:
        if not (header.is_file() and header.with_suffix(".atr").is_file()):
            raise InputError(
                f"{folder}: record {header.stem} or its .atr file is missing. {cure}; for other "
                "data, name the records to use."
            )
    return headers

"""Folders of annotated WFDB records."""

from collections.abc import Sequence
from pathlib import Path

from protoserve.errors import InputError

# MIT-BIH as de Chazal, O'Dwyer and Reilly (2004) divide it. 201 and 202 are one person.
_DS1 = "101 106 108 109 112 114 115 116 118 119 122 124 201 203 205 207 208 209 215 220 223 230"
_DS2 = "100 103 105 111 113 117 121 123 200 202 210 212 213 214 219 221 222 228 231 232 233 234"
_SVDB_TEST = "804 810 823 829 845 851 857 863 869 875 881 887 893"
_SVDB_TRAIN = (
    "800 801 803 806 807 809 812 820 822 825 826 828 841 842 844 847 848 850 853 854 856 859 860 "
    "862 865 866 868 871 872 874 877 878 880 883 884 886 889 890 892"
)
_VFDB = "418 420 422 423 425 427 428 429 430 602 605 609 610 611 614"
# How annotators spell rhythms, by the label of our episodes.
RHYTHMS = {
    "VF": ("VF", "VFIB", "VFL"),
    "VT": ("VT",),
    "AF": ("AFIB",),
    "SVT": ("SVTA",),
    "bigeminy": ("B",),
    "trigeminy": ("T",),
    "paced": ("P", "PM"),
}
SETS = {
    "DS1": _DS1.split(),
    "DS2": _DS2.split(),
    "paced-train": ["102", "107"],
    "paced-test": ["104", "217"],
    "svdb-train": _SVDB_TRAIN.split(),
    "svdb-test": _SVDB_TEST.split(),
    "vfdb": _VFDB.split(),
}


def expand(names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(record for name in names for record in SETS.get(name, [name])))


def annotated_records(folder: Path, names: Sequence[str]) -> list[Path]:
    """Headers of the named records or sets; with no names, of all that have an `.atr` file."""
    cure = "`protoserve data` fetches the public sets"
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

"""Sets whose labels are of whole recordings: resting ECGs, Holter excerpts and alarms."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from protoserve._core.arrays import Array

ALARM_S = 300  # when each alarm of `cinc2015` rang
# SNOMED codes, as the 2021 Challenge uses them.
_DIAGNOSES = {
    "164889003": "AF",
    "164890007": "flutter",
    "10370003": "paced",
    "426783006": "sinus",
    "427393009": "sinus arrhythmia",
    "426177001": "sinus bradycardia",
    "427084000": "sinus tachycardia",
    "426761007": "SVT",
    "713422000": "SVT",
    "284470004": "atrial ectopy",
    "63593006": "atrial ectopy",
    "427172004": "ventricular ectopy",
    "17338001": "ventricular ectopy",
    "164884008": "ventricular ectopy",
    "164909002": "bundle branch block",
    "59118001": "bundle branch block",
    "713427006": "bundle branch block",
    "195042002": "heart block",
    "54016002": "heart block",
    "27885002": "heart block",
}
_ALARMS = {
    "Asystole": "asystole",
    "Bradycardia": "bradycardia",
    "Tachycardia": "tachycardia",
    "Ventricular_Tachycardia": "VT",
    "Ventricular_Flutter_Fib": "VF",
}
_RESTING_LEADS = ("I", "II", "V1", "V5")
_HEALTHY_REPORTED = ("16272", "16420", "16539", "16786")


class Strip(NamedTuple):
    """One lead of a recording. An alarm's findings are its kind, and "true" if experts agreed."""

    name: str
    lead: str
    signal: Array
    fs: float
    findings: frozenset[str]


class _Excerpt(NamedTuple):
    """The part of a set that is read, which is the same in any copy of it."""

    names: str  # a pattern
    start_s: int | None = None
    end_s: int | None = None


_EXCERPTS = {
    "chapman": _Excerpt(r"JS\d+"),
    "ptbxl": _Excerpt(r"HR\d+"),
    "cinc2015": _Excerpt(r"[a-z]\d+[ls]", ALARM_S - 60, ALARM_S),
    "nsrdb": _Excerpt(r"\d+", end_s=3600),
    "afpdb": _Excerpt(r"p\d+", start_s=-900),  # its records with no sustained AF
}


def is_reported(source: str, header: Path) -> bool:
    number = int(re.sub(r"\D", "", header.stem))
    if source == "nsrdb":
        return header.stem in _HEALTHY_REPORTED
    return number <= 10 if source == "afpdb" else number % 4 == 0


def strip_headers(source: str, folder: Path) -> list[Path]:
    headers = sorted(folder.rglob("*.hea"), key=lambda header: header.name)
    return [header for header in headers if re.fullmatch(_EXCERPTS[source].names, header.stem)]


def _findings(comments: list[str]) -> Iterator[str]:
    for comment in comments:
        if comment.startswith("Dx"):
            yield from filter(None, map(_DIAGNOSES.get, re.findall(r"\d+", comment)))
        elif comment in _ALARMS:
            yield _ALARMS[comment]
        elif comment == "True alarm":
            yield "true"


def read_strips(source: str, header: Path) -> list[Strip]:
    """Four leads of a resting ECG, and the first two channels of any other record."""
    import wfdb

    record = wfdb.rdrecord(str(header.resolve().with_suffix("")))
    _, *bounds_s = _EXCERPTS[source]
    start, end = (None if at_s is None else round(at_s * record.fs) for at_s in bounds_s)
    findings = frozenset(_findings(record.comments))
    leads = _RESTING_LEADS if source in ("chapman", "ptbxl") else record.sig_name[:2]
    return [
        Strip(f"{source}-{header.stem}", lead, signal[start:end].copy(), record.fs, findings)
        for lead, signal in zip(record.sig_name, record.p_signal.T, strict=True)
        if lead in leads
    ]

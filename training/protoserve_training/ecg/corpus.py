"""The folder that `--data` names: annotated records, or one folder for each public set.

What a set keeps for reporting is given only to a caller that asks for it by name.
"""

import csv
import hashlib
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

import numpy as np
from scipy.io import loadmat

from protoserve._core.arrays import Array
from protoserve.ecg.annotations import LABELS, Reference
from protoserve.errors import InputError
from protoserve.signals.formats import open_recording
from protoserve_training.ecg.records import annotated_records, expand
from protoserve_training.ecg.strips import Strip, is_reported, read_strips, strip_headers
from protoserve_training.recipe import Data

Part = Literal["train", "validation", "reporting"]
HANDHELD_FS, NOISE_FS = 300, 360
_REPORTED_NOISE_S = 600
_Item = TypeVar("_Item")


class Handheld(NamedTuple):
    """A recording of `cinc2017`. Its label is N, A (fibrillation), O (other) or ~ (noisy)."""

    name: str
    label: str
    signal: Array


class Resting(NamedTuple):
    """One lead of a `ludb` record. Its first and last beats are seldom annotated."""

    name: str
    lead: str
    signal: Array
    fs: float
    reference: Reference  # every beat is N, whatever it is
    complexes: Array  # (beat, 2): the bounds of each QRS
    p_waves: Array  # their peaks
    bounds: Array  # (beat, 4): the onset of its P wave, those of its QRS, and its T wave's end
    diagnoses: str


@contextmanager
def _unpacked(folder: Path) -> Iterator[Path]:
    """A set may lie in a zip file, as PhysioNet also offers it."""
    archives = sorted(folder.glob("*.zip"))
    with tempfile.TemporaryDirectory() as scratch:
        for archive in archives:
            with zipfile.ZipFile(archive) as packed:
                packed.extractall(scratch)
        yield Path(scratch) if archives else folder


def _bounds(symbols: Array, samples: Array, peak: int) -> list[float]:
    """Of the beat whose QRS peaks at the mark `peak`. NaN where a wave is not annotated."""
    has_p_wave = "".join(symbols[max(peak - 4, 0) : peak - 1]) == "(p)"
    has_t_wave = "".join(symbols[peak + 2 : peak + 5]) == "(t)"
    p_onset = samples[peak - 4] if has_p_wave else np.nan
    t_end = samples[peak + 4] if has_t_wave else np.nan
    return [p_onset, samples[peak - 1], samples[peak + 1], t_end]


def _resting(header: Path) -> Iterator[Resting]:
    import wfdb

    name = str(header.resolve().with_suffix(""))
    record, nowhere = wfdb.rdrecord(name), np.zeros((0, 2), np.int64)
    for lead, signal in zip(record.sig_name, record.p_signal.T, strict=True):
        marks = wfdb.rdann(name, lead)
        symbols = np.array(["", *marks.symbol, ""])
        peaks = np.flatnonzero(
            (symbols[:-2] == "(") & (symbols[1:-1] == "N") & (symbols[2:] == ")")
        )
        beats = marks.sample[symbols[1:-1] == "N"]
        if len(peaks) == len(beats) > 2:
            normal = np.full(len(beats), LABELS.index("N"))
            bounds = [_bounds(symbols[1:-1], marks.sample, peak) for peak in peaks.tolist()]
            yield Resting(
                f"ludb-{header.stem}",
                lead,
                signal,
                record.fs,
                Reference(beats, normal, nowhere, nowhere, record.fs),
                marks.sample[peaks[:, None] + np.array([-1, 1])],
                marks.sample[symbols[1:-1] == "p"],
                np.array(bounds),
                " ".join(record.comments).lower(),
            )


@dataclass(frozen=True)
class Corpus:
    folder: Path
    settings: Data
    validation: Path | None = None  # annotated records, in place of the recipe's

    def has(self, name: str) -> bool:
        return name in self.settings.sets and (self.folder / name).is_dir()

    def require(self, *names: str) -> None:
        if missing := [name for name in names if not self.has(name)]:
            raise InputError(
                f"{self.folder}: no folder {missing[0]} here. Fetch it with `protoserve data "
                f"{missing[0]} --out {self.folder / missing[0]}`, and name it in data.sets."
            )

    def _part(self, items: Sequence[_Item], part: Part) -> list[_Item]:
        folds = self.settings.folds
        fold = folds - 1 if self.settings.fold is None else self.settings.fold
        return [item for i, item in enumerate(items) if (i % folds == fold) == (part != "train")]

    def annotated(self, part: Literal["train", "validation"]) -> list[Path]:
        """The headers of records with a label on every beat."""
        settings, folder = self.settings, self.folder
        folder = folder / "mitdb" if (folder / "mitdb").is_dir() else folder
        headers = annotated_records(folder, settings.records)
        if self.validation:
            held = annotated_records(self.validation, [])
        elif settings.validation_records:
            held = annotated_records(folder, expand(settings.validation_records))
        else:
            held = headers[:: max(round(1 / settings.validation_share), 2)]
        headers = held if part == "validation" else [one for one in headers if one not in held]
        if not headers:
            raise InputError(
                f"{folder}: no record is left to train on beside those held out. Add records."
            )
        if self.has("svdb"):
            headers += self._part(annotated_records(self.folder / "svdb", ["svdb-train"]), part)
        return headers

    def malignant(self, part: Literal["train", "validation"]) -> list[Path]:
        """`vfdb` and `cudb` are too small to split, so all of them is trained on."""
        headers = []
        if self.has("vfdb"):
            headers += annotated_records(self.folder / "vfdb", ["vfdb"])
        if self.has("cudb"):
            headers += annotated_records(self.folder / "cudb", [])
        return headers if part == "train" else []

    def strips(self, part: Part, *sources: str) -> list[Strip]:
        """Every lead of the records of those sets that have no label on each beat."""
        strips = []
        for source in filter(self.has, sources):
            headers = strip_headers(source, self.folder / source)
            headers = [one for one in headers if is_reported(source, one) == (part == "reporting")]
            # Two records in a row of `afpdb` are one person's.
            size = 2 if source == "afpdb" else 1
            people = [headers[first : first + size] for first in range(0, len(headers), size)]
            for person in people if part == "reporting" else self._part(people, part):
                strips += [strip for header in person for strip in read_strips(source, header)]
        return strips

    def timings(self, part: Literal["train", "validation"]) -> list[Path]:
        """The headers of `afdb`, whose signals are not needed."""
        return (
            self._part(annotated_records(self.folder / "afdb", []), part)
            if self.has("afdb")
            else []
        )

    def handheld(self, part: Part) -> list[Handheld]:
        if not self.has("cinc2017"):
            return []
        with (self.folder / "cinc2017" / "REFERENCE-v3.csv").open(newline="") as file:
            labels = {row[0]: row[1] for row in csv.reader(file)}
        with _unpacked(self.folder / "cinc2017") as folder:
            paths = sorted(folder.rglob("A*.mat"))
            paths = [p for p in paths if (int(p.stem[1:]) % 8 == 1) == (part == "reporting")]
            return [
                Handheld(path.stem, labels[path.stem], loadmat(path)["val"][0])
                for path in (paths if part == "reporting" else self._part(paths, part))
            ]

    def resting(self, part: Part) -> list[Resting]:
        if not self.has("ludb"):
            return []
        with _unpacked(self.folder / "ludb") as folder:
            headers = sorted(folder.rglob("*.hea"), key=lambda header: int(header.stem))
            headers = [h for h in headers if (int(h.stem) % 4 == 0) == (part == "reporting")]
            chosen = headers if part == "reporting" else self._part(headers, part)
            return [lead for header in chosen for lead in _resting(header)]

    def noises(self, part: Part) -> dict[str, Array]:
        """(channel, sample) of electrode motion (em), muscle (ma) and baseline wander (bw)."""
        found = {}
        for name in ("em", "ma", "bw") if self.has("nstdb") else ():
            header = self.folder / "nstdb" / f"{name}.hea"
            both = np.stack([open_recording(header, lead=lead).whole() for lead in "12"])
            reported = both.shape[1] - _REPORTED_NOISE_S * NOISE_FS
            held = reported - reported // 6
            first, last = {"train": (0, held), "validation": (held, reported)}.get(
                part, (reported, None)
            )
            found[name] = both[:, first:last]
        return found

    def fingerprint(self) -> str:
        digest = hashlib.sha256(" ".join(filter(self.has, self.settings.sets)).encode())
        for header in (*self.annotated("train"), *self.annotated("validation")):
            digest.update(header.read_bytes() + header.with_suffix(".atr").read_bytes())
        return digest.hexdigest()[:16]

    def used(self) -> dict[str, list[str]]:
        """For the model card: the sets that were found, and the long records by their part."""
        return {
            "sets": list(filter(self.has, self.settings.sets)),
            "train": [h.stem for h in (*self.annotated("train"), *self.malignant("train"))],
            "validation": [
                h.stem for h in (*self.annotated("validation"), *self.malignant("validation"))
            ],
        }

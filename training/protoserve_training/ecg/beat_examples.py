"""Annotated ECG records as a data set of cut beats, split by patient."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from protoserve._core.arrays import Array
from protoserve.bundle.pipeline import Pipeline
from protoserve.ecg.beats.extraction import cut_signal
from protoserve.ecg.formats import Recording, open_recording
from protoserve.ecg.formats.annotations import LABELS, read_annotations, within
from protoserve.ecg.formats.leads import names_an_ecg
from protoserve.ecg.signal.stages import Stages
from protoserve.errors import InputError
from protoserve.kinds import Cutter
from protoserve.kinds.beat import FS, BeatSpec, CutBeats
from protoserve_training.data.examples import Dataset, Examples
from protoserve_training.ecg.records import annotated_records, expand
from protoserve_training.ecg.retiming import Patient, band_noise, patient_of, retimed
from protoserve_training.ecg.stage_files import shipped_stages
from protoserve_training.evaluation.ec57 import WINDOW_S, match
from protoserve_training.recipe import Recipe

_RETIMED_BEATS = 250


def _leads(header: Path) -> list[Recording]:
    """The lead that scoring would choose, then one more if there is one."""
    import wfdb

    first = open_recording(header)
    names = wfdb.rdheader(str(header.resolve().with_suffix(""))).sig_name or []
    others = [name for name in names if name != first.lead and names_an_ecg(name or "")]
    return [first, *(open_recording(header, lead=name) for name in others[:1])]


def read_patients(header: Path, settings: Pipeline) -> list[Patient]:
    reference = read_annotations(header.with_suffix(".atr"))
    if not len(reference.samples):
        raise InputError(f"{header}: its .atr file marks no beats. Leave the record out.")
    return [
        patient_of(header.stem, lead.whole(), lead.fs, reference, settings)
        for lead in _leads(header)
    ]


def _cut(
    stages: Stages,
    signal: Array,
    fs: float,
    samples: Array,
    labels: Array,
    name: str,
    lead: str | None,
) -> Examples:
    """`lead` is None for beats that are made up or spoiled."""
    beats = cut_signal(signal, fs, stages, samples)
    references = np.array([f"{name}/{lead}@{at}" if lead else "" for at in beats.samples.tolist()])
    return Examples(beats.cut, labels[: len(beats.cut)], references, np.full(len(beats.cut), name))


def _recorded(stages: Stages, header: Path, leads: int) -> Iterator[Examples]:
    reference = read_annotations(header.with_suffix(".atr"))
    for lead in _leads(header)[:leads]:
        yield _cut(
            stages,
            lead.whole(),
            lead.fs,
            reference.samples,
            reference.labels,
            header.stem,
            lead.lead,
        )


def _false_beats(stages: Stages, header: Path) -> Iterator[Examples]:
    """What the detector finds where there is no beat. A model that never saw these calls them V."""
    reference = read_annotations(header.with_suffix(".atr"))
    for lead in _leads(header):
        found = cut_signal(lead.whole(), lead.fs, stages)
        false = match(reference.samples, found.samples, WINDOW_S * lead.fs) < 0
        rows = np.flatnonzero(false & ~within(found.samples, reference.flutter))
        columns = (np.full(len(rows), value) for value in (LABELS.index("Q"), "", header.stem))
        yield Examples(found.cut.take(rows), *columns)


def _made_up(stages: Stages, patients: Sequence[Patient], copies: int) -> Iterator[Examples]:
    rng = np.random.default_rng(0)
    donors = [patient for patient in patients if len(patient.ventricular) > 3]
    for patient in patients:
        for _ in range(copies if len(patient.normal) > 100 else 0):
            signal, places, labels = retimed(patient, donors, _RETIMED_BEATS, rng)
            for low, high, most in ((0.5, 3, 0.25), (1, 10, 0.14), (8, 35, 0.1)):
                bursts = (band_noise(len(signal), 0.01, 0.15, rng) - rng.uniform(0.3, 3)).clip(0, 1)
                signal += band_noise(len(signal), low, high, rng) * bursts * most
            signal *= np.exp(band_noise(len(signal), 0.02, 0.3, rng) * rng.uniform(0, 0.15))
            guesses = (places + rng.uniform(-2, 2, len(places))).round().astype(np.int64)
            yield _cut(stages, signal, FS, guesses, labels, patient.name, None)


def _joined(pieces: Sequence[Examples]) -> Examples:
    return Examples(
        CutBeats.join([piece.elements for piece in pieces if isinstance(piece.elements, CutBeats)]),
        *(
            np.concatenate([getattr(p, name) for p in pieces])
            for name in ("labels", "references", "groups")
        ),
    )


def load_ecg(recipe: Recipe, folder: Path, validation: Path | None) -> Dataset:
    settings, files = recipe.data, shipped_stages()
    stages = files.running()
    headers = annotated_records(folder, settings.records)
    if validation:
        held = annotated_records(validation, [])
    elif settings.validation_records:
        held = annotated_records(folder, expand(settings.validation_records))
    else:
        held = headers[:: max(round(1 / settings.validation_share), 2)]
    headers = [header for header in headers if header not in held]
    if not headers:
        raise InputError(
            f"{folder}: no record is left to train on beside those held out. Add records."
        )
    pieces = [piece for header in headers for piece in _recorded(stages, header, leads=2)]
    if settings.synthetic_records:
        patients = [
            patient for header in headers for patient in read_patients(header, stages.settings)
        ]
        pieces += _made_up(stages, patients, settings.synthetic_records)
    if settings.false_beats:
        false = [piece for header in headers for piece in _false_beats(stages, header)]
        pieces += false * settings.false_beats
    digest = hashlib.sha256()
    for header in (*headers, *held):
        digest.update(header.read_bytes() + header.with_suffix(".atr").read_bytes())
    held_out = _joined([piece for header in held for piece in _recorded(stages, header, leads=1)])
    return Dataset(
        _joined(pieces),
        held_out,
        list(LABELS),
        Cutter(BeatSpec()),
        digest.hexdigest()[:16],
        stages=files,
    )

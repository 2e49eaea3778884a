"""The trials that need a training: VT and VF cross-validated by record, and tuning."""

import shutil
from pathlib import Path

import numpy as np
from published import kept_at

import protoserve
from protoserve.bundle.opening import WINDOW
from protoserve.ecg.annotations import LABELS, encode_annotations
from protoserve.signals.formats import files_of
from protoserve_export import export
from protoserve_training import train
from protoserve_training.ecg.corpus import Corpus
from protoserve_training.ecg.patients import annotations_of
from protoserve_training.ecg.records import annotated_records
from protoserve_training.ecg.window_examples import load_windows
from protoserve_training.recipe import load_recipe
from protoserve_training.training import train_on
from scorecard.annotated import plain, read, sheet_of
from scorecard.card import Sheets
from scorecard.sheet import Sheet, score

_FOLDS, _HALF_S = 3, 900


def cross_validated(data: Path, work: Path, bundle: str) -> Sheets:
    """Each record gets a window model that never saw it. No other network is trained on these."""
    recipe, model = load_recipe("ecg-window"), protoserve.load(bundle)
    headers, dataset = Corpus(data, recipe.data).malignant("train"), None
    sheets: Sheets = {}
    for fold in range(_FOLDS):
        held, run = headers[fold::_FOLDS], kept_at(work, f"fold-{fold}", recipe)
        if not (window := run.with_suffix(".bundle")).exists():
            dataset = dataset or load_windows(recipe, data, None)
            seen = np.flatnonzero(~np.isin(dataset.train.groups, [one.stem for one in held]))
            train_on(recipe, dataset._replace(train=dataset.train.take(seen)), run)
            export(run, window)
        model.networks[WINDOW] = protoserve.load(window).network
        for header in held:
            sheets.setdefault(header.parent.name, {})[header.stem] = plain(header, "1", model)
    return sheets


def _write_first_half(header: Path, folder: Path) -> None:
    for file in files_of(header):
        shutil.copyfile(file, folder / file.name)
    reference = annotations_of(header)
    assert reference.fs is not None
    early = reference.samples < _HALF_S * reference.fs
    labels = [LABELS[label] for label in reference.labels[early]]
    content = encode_annotations(reference.samples[early], labels, [], [], reference.fs, {})
    (folder / f"{header.stem}.atr").write_bytes(content)


def _second_half(header: Path, model: protoserve.Model) -> Sheet:
    scored, reference = score(*read(header, "12"), model), annotations_of(header)
    late = reference.samples >= _HALF_S * scored.fs
    reference = reference._replace(
        samples=reference.samples[late], labels=reference.labels[late], escapes=()
    )
    scored = scored._replace(beats=scored.beats[scored.beats.times >= _HALF_S])
    return sheet_of(header.stem, scored, reference)[0]


def tuned(data: Path, work: Path, bundle: str) -> Sheets:
    """What tuning on the first halves of `svdb`'s records gains on them, and costs on others."""
    own = annotated_records(data / "svdb", ["svdb-test"])
    others, before = annotated_records(data / "mitdb", ["DS2"]), protoserve.load(bundle)
    folder = kept_at(work, f"tuning-{before.version}", load_recipe("ecg"))
    if not (folder / "bundle").exists():
        (halves := folder / "halves").mkdir(parents=True, exist_ok=True)
        for header in own:
            _write_first_half(header, halves)
        train("ecg", halves, folder / "run", start=bundle)
        export(folder / "run", folder / "bundle")
    after = protoserve.load(folder / "bundle")
    return {
        "second halves, untuned": {one.stem: _second_half(one, before) for one in own},
        "second halves, tuned": {one.stem: _second_half(one, after) for one in own},
        "DS2, tuned": {one.stem: plain(one, "12", after) for one in others},
    }

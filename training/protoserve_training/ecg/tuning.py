"""Examples for tuning the beat model: a user's recordings, and made-up ones against forgetting."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from protoserve._core.arrays import Array
from protoserve.bundle.manifest import Prototype
from protoserve.ecg.annotations import ARTEFACT, LABELS, read_annotations
from protoserve.ecg.choice import open_leads
from protoserve.ecg.networks import EcgModel
from protoserve.ecg.recordings import cut_blocks, cut_signal
from protoserve.ecg.review.amending import amended_beats
from protoserve.ecg.review.corrections import read_corrections
from protoserve.ecg.review.fingerprint import Fingerprint
from protoserve.ecg.summary.stretches import Stretch
from protoserve.errors import InputError
from protoserve.kinds.beat import CENTRE, FS, WINDOW, CutBeats
from protoserve.signals.formats import CORRECTIONS, name_of, parts_of, recordings_in, resolve
from protoserve.signals.leads import Leads
from protoserve_training.data.examples import Dataset, Examples
from protoserve_training.ecg.beat_examples import MILD, RHYTHMS
from protoserve_training.ecg.corpus import Corpus
from protoserve_training.ecg.noises import Noises
from protoserve_training.ecg.patients import TIMES, Patient, Q, drawn_patient
from protoserve_training.ecg.retiming import retimed
from protoserve_training.ecg.rhythms import any_rhythm
from protoserve_training.ecg.scene import Scene
from protoserve_training.ecg.studio import spoiled
from protoserve_training.recipe import Recipe
from protoserve_training.start import Start

# In place of the recipe's, unless the caller sets them.
TUNING = {
    "training.epochs": 3,
    "training.learning_rate": 1e-3,
    "training.weight_decay": 0.0,
    "training.teachers": 0,
    "training.logit_offsets": {},
    "data.scenes": 500,
}
_MOST_BEATS = 20_000  # of a label, shared out among the recordings
_REHEARSED_BEATS = 100
_TURN, _HELD_OUT = 20, 5  # every fifth turn of so many beats is for validation
_Labelled = tuple[CutBeats, Array, Array]  # with their samples and classes


def _corrected(leads: Leads, file: Path, start: Start, stages: EcgModel) -> _Labelled:
    """Where the person said nothing, the model's own label stands."""
    corrections, fingerprint = read_corrections(file), Fingerprint(len(leads.each))

    def blocks() -> Iterator[Array]:
        for block in leads.blocks():
            fingerprint.push(block)
            yield block

    cut, samples, rr_previous_s, _ = cut_blocks(blocks(), leads.fs, leads.names, stages)
    if not len(cut):
        return cut, samples, samples
    views = cut.views()
    logits = np.einsum("lbc,bl->bc", list(map(start.logits, views.each)), views.shares)
    said, no_trace = np.array(LABELS)[logits.argmax(axis=1)], np.zeros((1, 0))
    columns = samples, said, rr_previous_s, np.zeros(len(samples), np.uint8)
    whole = Stretch(leads.fs, leads.names, fingerprint.count, 1, 0, no_trace, [], *columns)
    try:
        corrections.check(str(fingerprint))
        of_beats = [one for one in corrections.each if one.action != "unreadable"]
        beats = amended_beats(whole, of_beats, stages.settings.rules)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    labels = [Q if one == ARTEFACT else LABELS.index(one) for one in beats.labels[beats.rows >= 0]]
    kept = np.ones(len(samples), bool)
    for one in corrections.each:
        if one.action == "unreadable":
            kept[slice(*np.searchsorted(samples, [one.sample, one.end or 0]))] = False
    return cut.take(kept), samples[kept], np.array(labels)[kept]


def _annotated(leads: Leads, file: Path, stages: EcgModel) -> _Labelled:
    reference = read_annotations(file, leads.fs)
    given, first = np.unique(reference.samples, return_index=True)
    cut, samples, *_ = cut_blocks(leads.blocks(), leads.fs, leads.names, stages, given)
    return cut, samples, reference.labels[first][: len(cut)]


def _label_files(data: Path) -> dict[Path, Path]:
    found = {}
    files = recordings_in(data) if data.is_dir() else [resolve(data)]
    for path in (part for file in files for part in parts_of(file)):
        beside = (path.with_name(name_of(path) + suffix) for suffix in (CORRECTIONS, ".atr"))
        if file := next(filter(Path.is_file, beside), None):
            found[path] = file
    if not found:
        raise InputError(
            f"{data}: no recording here has labels. Put NAME{CORRECTIONS}, as its report saves "
            "it, or NAME.atr beside each."
        )
    return found


def _own(
    files: dict[Path, Path], fs: float | None, start: Start, stages: EcgModel
) -> tuple[Examples, Array]:
    """An example for each beat in each lead that is read there, and which are for validation."""
    pieces, held, rng = [], [], np.random.default_rng(0)
    for path, file in files.items():
        try:
            leads = open_leads(path, fs, None, stages)
        except InputError as error:
            raise InputError(str(error).replace("--fs", "--set data.fs=RATE")) from None
        cut, samples, labels = (
            _annotated(leads, file, stages)
            if file.suffix == ".atr"
            else _corrected(leads, file, start, stages)
        )
        chances = _MOST_BEATS / len(files) / np.bincount(labels)[labels]
        views, name = cut.views(), name_of(path)
        for lead, share, lead_name in zip(views.each, views.shares.T, leads.names, strict=True):
            references = np.array([f"{name}/{lead_name}@{at}" for at in samples.tolist()], str)
            rows = np.flatnonzero((share > 0) & (rng.random(len(cut)) < chances))
            pieces.append(Examples(lead, labels, references, np.full(len(cut), name)).take(rows))
            held.append(rows // _TURN % _HELD_OUT == _HELD_OUT - 1)
    return Examples.join(pieces), np.concatenate(held)


def _remembered(prototypes: Sequence[Prototype]) -> list[Patient]:
    """A patient for each prototype, which is all that a bundle keeps of its training data."""

    def shape(wave: list[float]) -> Array:
        return np.asarray(np.interp(TIMES, np.arange(WINDOW) - CENTRE, wave)[None])

    nobody = drawn_patient(np.random.default_rng(0))
    return [
        nobody._replace(
            normal=shape(one.input["usual"]),
            ventricular=shape(one.input["wave"])[: one.label == "V"],
        )
        for one in prototypes
    ]


def _rehearsals(recipe: Recipe, start: Start, stages: EcgModel) -> Iterator[Examples]:
    rng, remembered = np.random.default_rng(0), _remembered(start.catalogue.prototypes)
    donors = [patient for patient in remembered if len(patient.ventricular)]
    corpus = Corpus(Path(), recipe.data.model_copy(update={"sets": []}))
    noises = Noises(corpus, "train", stages.settings)
    for _ in range(recipe.data.scenes):
        drawn = not remembered or rng.random() < 0.25
        lender = drawn_patient(rng) if drawn else remembered[rng.integers(len(remembered))]
        patient = retimed(lender, donors, any_rhythm(RHYTHMS, _REHEARSED_BEATS, rng), noises, rng)
        scene = spoiled(Scene(patient, None, 0, noises, rng), MILD, rng)
        cut = cut_signal(scene.signal, FS, stages, scene.places.round().astype(int)).cut
        blank = np.full(len(cut), "")
        yield Examples(cut, scene.labels[: len(cut)], blank, blank)


def load_tuning(recipe: Recipe, data: Path, validation: Path | None, start: Start) -> Dataset:
    files, stages = _label_files(data), start.stages.running()
    own, held = _own(files, recipe.data.fs, start, stages)
    train, checks = own.take(np.flatnonzero(~held)), own.take(np.flatnonzero(held))
    if validation:
        train, checks = own, _own(_label_files(validation), recipe.data.fs, start, stages)[0]
    if not (len(train) and len(checks)):
        least = _TURN * _HELD_OUT
        raise InputError(f"{data}: too few labelled beats. Give a recording with {least} or more.")
    digest = hashlib.sha256(start.digest.encode() + own.labels.tobytes() + own.references.tobytes())
    return Dataset(
        Examples.join([train, *_rehearsals(recipe, start, stages)]),
        checks,
        list(LABELS),
        start.run.cutter(),
        digest.hexdigest()[:16],
        stages=start.stages,
    )


def tuned_recipe(recipe: Recipe, start: Start) -> Recipe:
    """The model is the start's, and its card keeps the start's credit and limits."""
    before = start.run.recipe
    credit = (
        f"{before.data.credit.strip()}\nThat model was then tuned on other recordings, to which "
        "the counts and figures below refer. Where no person labelled a beat, it is model-labelled."
    )
    data = recipe.data.model_copy(update={"credit": credit, "limits": before.data.limits})
    return recipe.model_copy(update={"model": before.model, "twin": before.twin, "data": data})

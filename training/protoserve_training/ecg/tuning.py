"""Examples for tuning the beats' head: a user's recordings, and made-up ones against forgetting."""

import hashlib
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from protoserve._core.arrays import Array
from protoserve.bundle.manifest import Prototype
from protoserve.ecg.annotations import ARTEFACT, LABELS
from protoserve.ecg.choice import open_leads
from protoserve.ecg.network.reader import Stages
from protoserve.ecg.review.amending import amended_beats, no_beat_at
from protoserve.ecg.review.corrections import read_corrections
from protoserve.ecg.review.fingerprint import Fingerprint
from protoserve.ecg.summary.stretches import Stretch
from protoserve.errors import InputError, InputWarning
from protoserve.kinds.beat import CENTRE, FS, WINDOW, CutBeats
from protoserve.signals.formats import CORRECTIONS, name_of, parts_of, recordings_in, resolve
from protoserve.signals.leads import Leads
from protoserve_training.data.examples import Dataset, Examples
from protoserve_training.ecg.beat_examples import annotated, cut_blocks, in_each_lead
from protoserve_training.ecg.data.noises import Noises
from protoserve_training.ecg.simulator.donors import TIMES, donor_from, ectopic_from
from protoserve_training.ecg.simulator.laying import Simulator
from protoserve_training.recipe import Recipe
from protoserve_training.start import Start

# In place of the recipe's, unless the caller sets them.
TUNING = {
    "training.epochs": 3,
    "training.learning_rate": 1e-3,
    "training.weight_decay": 0.0,
    "data.scenes": 500,
}
_REHEARSED_S = 80
_TURN, _HELD_OUT = 20, 5  # every fifth turn of so many beats is for validation
_Labelled = tuple[CutBeats, Array, Array]  # with their samples and classes


def _corrected(leads: Leads, file: Path, start: Start, stages: Stages) -> _Labelled:
    """Where the person said nothing, the model's own label stands."""
    corrections, fingerprint = read_corrections(file), Fingerprint(len(leads.each))

    def blocks() -> Iterator[Array]:
        for block in leads.blocks():
            fingerprint.push(block)
            yield block

    cut, samples, rr_previous_s = cut_blocks(blocks(), leads.fs, leads.names, stages)
    if not len(cut):
        return cut, samples, samples
    views = cut.views()
    logits = np.einsum("lbc,bl->bc", list(map(start.logits, views.each)), views.shares)
    said, no_trace = np.array(LABELS)[logits.argmax(axis=1)], np.zeros((1, 0))
    whole = Stretch(
        leads.fs, leads.names, fingerprint.count, 1, 0, no_trace, [], samples, said, rr_previous_s
    )
    try:
        corrections.check(str(fingerprint))
        of_beats = [one for one in corrections.each if one.action != "unreadable"]
        beats = amended_beats(whole, of_beats, stages.settings.rules)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    if beats.lost:
        warnings.warn(f"{file}: {no_beat_at(beats.lost)}", InputWarning, stacklevel=1)
    labels = [
        LABELS.index("Q" if one == ARTEFACT else one) for one in beats.labels[beats.rows >= 0]
    ]
    kept = np.ones(len(samples), bool)
    for one in corrections.each:
        if one.action == "unreadable":
            kept[slice(*np.searchsorted(samples, [one.sample, one.end or 0]))] = False
    return cut.take(kept), samples[kept], np.array(labels)[kept]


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
    files: dict[Path, Path], fs: float | None, start: Start, stages: Stages
) -> tuple[Examples, Array]:
    """An example for each beat in each lead that is read there, and which are for validation."""
    pieces, held = [], []
    for path, file in files.items():
        try:
            leads = open_leads(path, fs, None, stages)
        except InputError as error:
            raise InputError(str(error).replace("--fs", "--set data.fs=RATE")) from None
        cut, samples, labels = (
            annotated(leads, file, stages)
            if file.suffix == ".atr"
            else _corrected(leads, file, start, stages)
        )
        examples, rows = in_each_lead(name_of(path), cut, samples, labels, len(files))
        pieces.append(examples)
        held.append(rows // _TURN % _HELD_OUT == _HELD_OUT - 1)
    return Examples.join(pieces), np.concatenate(held)


def _simulator(prototypes: Sequence[Prototype]) -> Simulator:
    """Of the prototypes' waves, which are all that a bundle keeps of its training data."""

    def shape(wave: list[float]) -> Array:
        return np.interp(TIMES, np.arange(WINDOW) - CENTRE, wave)[None]

    people = (donor_from(shape(one.input["usual"]), np.zeros((1, FS))) for one in prototypes)
    ectopic = (ectopic_from(shape(one.input["wave"])) for one in prototypes if one.label == "V")
    return Simulator(list(filter(None, people)), [lead for leads in ectopic for lead in leads])


def _rehearsals(recipe: Recipe, start: Start, stages: Stages) -> Iterator[Examples]:
    """Their labels are never read: they hold the model to its old answers."""
    rng, simulator = np.random.default_rng(0), _simulator(start.catalogue.prototypes)
    for _ in range(recipe.data.scenes):
        signal = simulator.segment(_REHEARSED_S * FS, 1, rng).signal[0]
        signal = signal + Noises({}).faint(rng, len(signal))
        cut = cut_blocks([signal[:, None]], FS, [""], stages).cut
        blank = np.full(len(cut), "")
        yield Examples(cut, np.zeros(len(cut), int), blank, blank)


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

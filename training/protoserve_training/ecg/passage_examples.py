"""Passages of beats, labelled as sinus rhythm, atrial fibrillation, another rhythm or noise.

The four are those of the 2017 CinC Challenge, where ectopic beats and a rate that is too fast or
too slow make a rhythm "other". Passages from other sources are labelled by that convention.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from protoserve._core.arrays import Array
from protoserve.ecg.annotations import within
from protoserve.ecg.networks import EcgModel
from protoserve.ecg.recordings import CutRecording, cut_signal
from protoserve.ecg.rhythm.passages import passage_beats, passages_of
from protoserve.kinds import Cutter, spec_of
from protoserve.kinds.beat import FS
from protoserve.kinds.passage import AF, BEATS, LABELS, NOISE, OTHER, SINUS, Passages, PassageSpec
from protoserve_training.data.examples import Dataset, Examples
from protoserve_training.ecg import rhythms
from protoserve_training.ecg.corpus import HANDHELD_FS, Corpus, Handheld, Resting
from protoserve_training.ecg.patients import N, annotations_of, is_plain, leads_of, resampled
from protoserve_training.ecg.rhythms import Maker, Rhythm, any_rhythm, between
from protoserve_training.ecg.scene import Scene
from protoserve_training.ecg.stage_files import StageFiles, shipped_stages
from protoserve_training.ecg.strips import Strip
from protoserve_training.ecg.studio import Spoilers, Studio
from protoserve_training.ecg.timings import borrowed, early, read_timing
from protoserve_training.evaluation.ec57 import WINDOW_S, match
from protoserve_training.recipe import Recipe

_HANDHELD = {"N": SINUS, "A": AF, "O": OTHER, "~": NOISE}
_COPIES, _FEWEST, _MADE_UP_BEATS = 3, 6, 110
_SURELY_ORDINARY_BPM, _ORDINARY_BPM = (55, 95), (46, 108)
_SPOILERS: Spoilers = {
    Scene.add_bumps: 0.1,
    Scene.add_noise: 0.4,
    Scene.add_hiss: 0.4,
    Scene.filter_like_a_watch: 0.3,
}
_RHYTHMS: dict[Maker, float] = {
    rhythms.sinus: 8,
    rhythms.fibrillation: 3,
    rhythms.flutter: 1.5,
    rhythms.undisturbed: 2,
    rhythms.sick_sinus: 1,
    rhythms.breathing: 1,
    rhythms.sustained: 1,
    rhythms.blocked: 1,
    rhythms.paced: 0.5,
    rhythms.extreme: 0.3,
}
_UNTAUGHT = -1
_BORROWED = (0.45, 0.15, 0.4)
_UNEVEN = 0.06  # the least spread of the intervals' logarithms. Even flutter is not taught as AF


def _examples(
    beats: CutRecording, ends: Array, longest: Array, labels: Array | int, name: str, real: bool
) -> Iterator[Examples]:
    labels = np.where(np.minimum(ends, longest) < _FEWEST, _UNTAUGHT, labels)
    if len(taught := np.flatnonzero(labels != _UNTAUGHT)):
        ends, longest = ends[taught], longest[taught]
        references = [f"{name}@{beats.samples[end - 1]}" * real for end in ends]
        last = beats.cut.take(ends - 1)
        lengths = np.minimum(ends, longest)
        every = passage_beats(beats.cut, beats.samples)
        passages = passages_of(every, ends, lengths, last.usual, last.lead, last.place[0, 0, 1])
        groups = np.full(len(ends), name.partition("/")[0])
        yield Examples(passages, labels[taught], np.array(references, str), groups)


def _lengths(count: int, rng: np.random.Generator) -> Array:
    """Mostly whole, and now and then as short as at the start of a recording."""
    return np.where(rng.random(count) < 0.75, BEATS, rng.integers(_FEWEST, BEATS, count))


def _handheld(
    recording: Handheld, stages: EcgModel, studio: Studio, copies: int, rng: np.random.Generator
) -> Iterator[Examples]:
    label = _HANDHELD[recording.label]
    for copy in range(copies + 1):
        speed = np.exp(rng.uniform(-0.05, 0.05)) if copy else 1
        signal = resampled(recording.signal, HANDHELD_FS * speed, stages.settings)[0]
        if copy:
            height = np.median(np.ptp(signal[: len(signal) // 250 * 250].reshape(-1, 250), axis=1))
            signal += studio.noises.mixed(len(signal), rng) * height * between(0.005, 0.07, rng)
            signal = signal[rng.integers(FS) :]
        beats = cut_signal(signal, FS, stages)
        count = len(beats.samples)
        ends, longest = (
            np.array([count, rng.integers(min(BEATS, count), count + 1)]),
            [BEATS, BEATS],
        )
        if copy and (label != OTHER or rng.random() < 0.3):  # what made it "other" may be cut off
            longest[1] = int(rng.integers(_FEWEST, BEATS))
        kept = 1 + (count > BEATS or longest[1] < BEATS)
        yield from _examples(
            beats, ends[:kept], np.array(longest[:kept]), label, recording.name, not copy
        )


def _resting(lead: Resting, stages: EcgModel) -> Iterator[Examples]:
    said, label = lead.diagnoses, _UNTAUGHT
    if "rhythm: atrial fibrillation" in said and "pacing" not in said:
        label = AF
    elif "extrasystole" in said or "pacing" in said:
        label = OTHER
    elif is_plain(lead) and "rhythm: sinus rhythm" in said and " complete " not in f" {said}":
        label = SINUS
    beats, name = cut_signal(lead.signal, lead.fs, stages), f"{lead.name}/{lead.lead}"
    yield from _examples(
        beats, np.array([len(beats.samples)]), np.array([BEATS]), label, name, True
    )


def _by_beats(
    beats: CutRecording, fibrillating: Array, ectopic: Array, ends: Array, longest: Array
) -> Array:
    """Each passage's label, from what is known of its beats."""
    labels = []
    for end, length in zip(ends.tolist(), longest.tolist(), strict=True):
        own = slice(max(end - length, 0), end)
        intervals_s = beats.rr_previous_s[own][beats.rr_previous_s[own] > 0]
        share, count = fibrillating[own].mean(), ectopic[own].sum()
        bpm = 60 / intervals_s.mean() if len(intervals_s) else np.nan
        if share > 0.6 and len(intervals_s) and np.log(intervals_s).std() > _UNEVEN:
            labels.append(AF)
        elif share > 0.35 or np.isnan(bpm):
            labels.append(_UNTAUGHT)
        elif (
            share
            or count > 1
            or not _ORDINARY_BPM[0] < bpm < _ORDINARY_BPM[1]
            or intervals_s.max() > 1.7 * np.quantile(intervals_s, 0.2)
        ):
            labels.append(OTHER)
        else:
            plain = not count and _SURELY_ORDINARY_BPM[0] < bpm < _SURELY_ORDINARY_BPM[1]
            labels.append(SINUS if plain else _UNTAUGHT)
    return np.array(labels, int)


def _diagnosed(strip: Strip, stages: EcgModel) -> Iterator[Examples]:
    beats = cut_signal(strip.signal, strip.fs, stages)
    if not (count := len(beats.samples)):
        return
    whole = np.array([count]), np.array([BEATS])
    none = np.zeros(count, bool)
    fluttering = "flutter" in strip.findings
    label = _by_beats(beats, np.full(count, fluttering), none, *whole)
    if strip.findings & {"AF", "flutter"} and "paced" in strip.findings:
        return
    if "AF" in strip.findings:
        label[:] = AF
    elif not fluttering and any(not finding.startswith("sinus") for finding in strip.findings):
        label[:] = OTHER
    yield from _examples(beats, *whole, label, f"{strip.name}/{strip.lead}", True)


def _without_af(strip: Strip, stages: EcgModel, rng: np.random.Generator) -> Iterator[Examples]:
    """A Holter with no beat labels. An early beat is taken for an ectopic one."""
    beats = cut_signal(strip.signal, strip.fs, stages)
    ectopic = early(np.nan_to_num(beats.rr_previous_s, nan=1))
    ends = np.arange(BEATS, len(beats.samples), 10)
    longest = _lengths(len(ends), rng)
    labels = _by_beats(beats, np.zeros_like(ectopic), ectopic, ends, longest)
    yield from _examples(beats, ends, longest, labels, f"{strip.name}/{strip.lead}", True)


def _annotated(header: Path, stages: EcgModel, rng: np.random.Generator) -> Iterator[Examples]:
    reference = annotations_of(header)
    for lead in leads_of(header):
        beats = cut_signal(lead.whole(), lead.fs, stages, reference.samples)
        ends = np.arange(BEATS, len(beats.samples), 20)
        longest = _lengths(len(ends), rng)
        fibrillating = within(beats.samples, reference.during("AFIB", "AFL"))
        labels = _by_beats(beats, fibrillating, reference.labels != N, ends, longest)
        yield from _examples(beats, ends, longest, labels, f"{header.stem}/{lead.lead}", True)


def _made_up(
    studio: Studio, stages: EcgModel, timings: list[Rhythm], rng: np.random.Generator
) -> Iterator[Examples]:
    if timings and rng.random() < 0.45:
        rhythm = borrowed(timings, _BORROWED, _MADE_UP_BEATS, rng)
    else:
        rhythm = any_rhythm(_RHYTHMS, _MADE_UP_BEATS, rng)
    while not (lender := studio.lender(rng)).sinus:
        pass  # only someone with P waves can lend beats to every rhythm
    scene = studio.whole(studio.retimed(lender, rhythm, rng), rng, _SPOILERS)
    beats = cut_signal(scene.signal, FS, stages)
    if (count := len(beats.samples)) > BEATS:
        nearest = np.searchsorted(scene.places, beats.samples).clip(max=len(scene.places) - 1)
        partners = match(scene.places, beats.samples, WINDOW_S * FS)
        ectopic = np.append(scene.labels, N)[partners] != N
        ends, longest = rng.integers(BEATS // 2, count + 1, 5), _lengths(5, rng)
        labels = _by_beats(beats, rhythm.fibrillating[nearest], ectopic, ends, longest)
        yield from _examples(beats, ends, longest, labels, lender.name, False)


def _part(
    corpus: Corpus, part: Literal["train", "validation"], stages: EcgModel, scenes: int
) -> Examples:
    studio, rng = Studio(corpus, part, stages.settings), np.random.default_rng(0)
    pieces: list[Examples] = []
    for recording in corpus.handheld(part):
        copies = _COPIES * (3 if recording.label == "~" else 1) * (part == "train")
        pieces += _handheld(recording, stages, studio, copies, rng)
    for strip in corpus.strips(part, "chapman", "ptbxl"):
        pieces += _diagnosed(strip, stages)
    for strip in corpus.strips(part, "nsrdb", "afpdb"):
        pieces += _without_af(strip, stages, rng)
    for lead in corpus.resting(part):
        pieces += _resting(lead, stages)
    for header in corpus.annotated(part):
        pieces += _annotated(header, stages, rng)
    timings = [read_timing(header) for header in corpus.timings(part)]
    for _ in range(scenes):
        pieces += _made_up(studio, stages, timings, rng)
    return Examples.join(pieces)


def load_passages(
    recipe: Recipe, folder: Path, validation: Path | None, files: StageFiles | None = None
) -> Dataset:
    """`files` are the stages that cut the beats; the shipped ones, unless others are given."""
    corpus, scenes = Corpus(folder, recipe.data, validation), recipe.data.scenes
    stages = (files or shipped_stages()).running()._replace(passage=None)
    spec = spec_of(recipe.data.kind)(kind=recipe.data.kind)
    assert isinstance(spec, PassageSpec)

    def part(name: Literal["train", "validation"], scenes: int) -> Examples:
        examples = _part(corpus, name, stages, scenes)
        assert isinstance(examples.elements, Passages)
        return replace(examples, elements=spec.prepared(examples.elements))

    return Dataset(
        part("train", scenes),
        part("validation", scenes // 40 + 8),
        list(LABELS),
        Cutter(spec),
        corpus.fingerprint(),
        records=corpus.used(),
    )

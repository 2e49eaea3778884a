"""Labelled beats for the beats' own head, cut by the rest of the network as scoring cuts them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.ecg.annotations import LABELS, read_annotations
from protoserve.ecg.choice import open_leads
from protoserve.ecg.network.reader import Stages
from protoserve.ecg.reader import Sources
from protoserve.kinds import Cutter
from protoserve.kinds.beat import CutBeats
from protoserve.kinds.beat_parts import BeatPartsSpec
from protoserve.signals.leads import Leads
from protoserve.signals.scheduler import block_size, in_steps
from protoserve_training.data.examples import Dataset, Examples
from protoserve_training.ecg.corpus import HANDHELD_FS, Corpus, Learned
from protoserve_training.ecg.stage_files import StageFiles, shipped_stages
from protoserve_training.recipe import Recipe

_MOST_BEATS = 20_000  # of a label, in each lead, shared out among the recordings
_LEAST_SHARE = 0.1  # of a beat's evidence, for a lead to be an example


class Recorded(NamedTuple):
    cut: CutBeats
    samples: Array
    rr_previous_s: Array


def cut_blocks(
    blocks: Iterable[Array],
    fs: float,
    leads: Sequence[str],
    stages: Stages,
    given: Array | None = None,
) -> Recorded:
    sources = Sources([fs], [tuple(leads)], [given], [None])
    signal, beats = stages.start(fs, len(leads), given)
    pieces = []
    for samples in in_steps(blocks, block_size(fs, "cpu"), len(leads)):
        signal, located = stages.locate(sources, signal, samples)
        beats, cut = stages.cut_out(sources, beats, located)
        table, cells = cut.timeline.beats, cut.timeline.cells()
        pieces.append((cut.beats, table.sample[cells], table.rr_previous_s[cells]))
    cuts, samples_at, rr_s = zip(*pieces, strict=True)
    return Recorded(type(cuts[0]).join(cuts), np.concatenate(samples_at), np.concatenate(rr_s))


def annotated(leads: Leads, file: Path, stages: Stages) -> tuple[CutBeats, Array, Array]:
    """With their samples and classes."""
    reference = read_annotations(file, leads.fs)
    given, first = np.unique(reference.samples, return_index=True)
    cut, samples, _ = cut_blocks(leads.blocks(), leads.fs, leads.names, stages, given)
    return cut, samples, reference.labels[first][: len(cut)]


def in_each_lead(
    name: str, cut: CutBeats, samples: Array, labels: Array, recordings: int = 0
) -> tuple[Examples, Array]:
    """With their rows in `cut`. As one of so many `recordings`, its common labels are thinned."""
    chances = _MOST_BEATS / max(recordings, 1e-9) / np.bincount(labels)[labels]
    views, rng, pieces, kept = cut.views(), np.random.default_rng(0), [], []
    for lead, shares, names in zip(views.each, views.shares.T, views.leads.T, strict=True):
        references = np.array(
            [f"{name}/{one}@{at}" for one, at in zip(names, samples, strict=True)], str
        )
        kept.append(np.flatnonzero((shares > _LEAST_SHARE) & (rng.random(len(cut)) < chances)))
        pieces.append(Examples(lead, labels, references, np.full(len(cut), name)).take(kept[-1]))
    return Examples.join(pieces), np.concatenate(kept)


def _examples(corpus: Corpus, part: Learned, stages: Stages) -> Examples:
    """Validation has every beat, and the beats of healthy hand-held recordings too."""
    headers, pieces = corpus.annotated(part), []
    for header in headers:
        beats = annotated(
            open_leads(header, None, None, stages), header.with_suffix(".atr"), stages
        )
        pieces.append(in_each_lead(header.stem, *beats, len(headers) * (part == "train"))[0])
    for recording in corpus.handheld(part) if part == "validation" else ():
        if recording.label == "N":
            cut, samples, _ = cut_blocks([recording.signal[:, None]], HANDHELD_FS, [""], stages)
            pieces.append(in_each_lead(recording.name, cut, samples, np.zeros(len(cut), int))[0])
    return Examples.join(pieces)


def beats_of(corpus: Corpus, stages: StageFiles) -> Dataset:
    running = stages.running()
    return Dataset(
        _examples(corpus, "train", running),
        _examples(corpus, "validation", running),
        list(LABELS),
        Cutter(BeatPartsSpec()),
        corpus.fingerprint(),
        stages=stages,
        records=corpus.used(),
    )


def load_beats(recipe: Recipe, data: Path, validation: Path | None) -> Dataset:
    return beats_of(Corpus(data, recipe.data, validation), shipped_stages())

"""Scoring one recording to one output."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from protoserve.bundle.manifest import Manifest
from protoserve.ecg.choice import open_leads
from protoserve.ecg.formats import files_of
from protoserve.ecg.formats.positions import read_positions
from protoserve.ecg.rhythm.episodes import Episode
from protoserve.ecg.scored import Beats, selected, summary_of
from protoserve.ecg.signal.stages import stages_of
from protoserve.ecg.stream import score_leads
from protoserve.ecg.summary.stretches import Stretch, episodes_in, merged
from protoserve.errors import InputError, InputWarning
from protoserve.model import Model

_MOST_STRETCHES = 1000


@dataclass(frozen=True)
class Options:
    model: str = "ecg"
    device: str = "auto"
    fs: float | None = None
    lead: list[str] | None = None
    beats: str | None = None  # a file, or the suffix of a file beside each recording
    top: int | None = None
    abnormal: bool = False


class Scoring:
    """Iterate once for blocks of beats; `summary` then covers the whole recording."""

    def __init__(
        self, blocks: Iterable[Beats], options: Options, notes: Iterable[str] = ()
    ) -> None:
        self._blocks, self._options, self._notes = blocks, options, list(notes)
        self._stretches: list[Stretch] = []
        self._manifest: Manifest | None = None

    def __iter__(self) -> Iterator[Beats]:
        for beats in self._blocks:
            self._manifest = beats.bundle.manifest
            self._stretches += [stretch.without_trace() for stretch in beats.stretches]
            if len(self._stretches) > _MOST_STRETCHES:  # a pipe brings one with every read
                self._stretches = [merged(self._stretches)]
            yield selected(beats, self._options.abnormal, self._options.top)

    @property
    def episodes(self) -> list[Episode]:
        return episodes_in(self._stretches)

    @property
    def summary(self) -> dict[str, Any]:
        assert self._manifest is not None
        summary = summary_of(self._stretches, self._manifest)
        return {**summary, "warnings": self._notes + summary["warnings"]}


def beats_file(path: Path, beats: str) -> Path:
    suffix = beats.lstrip(".")
    beside = suffix.isalnum() and not Path(beats).is_file()
    return path.with_suffix(f".{suffix}") if beside else Path(beats)


def files_read(path: Path, options: Options) -> list[Path]:
    return files_of(path) + ([beats_file(path, options.beats)] if options.beats else [])


def score_file(path: Path, options: Options, model: Model) -> Scoring:
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", InputWarning)
        leads = open_leads(path, options.fs, options.lead, stages_of(model))
    given = options.beats
    beats = None if given is None else read_positions(beats_file(path, given), leads.fs)

    def blocks() -> Iterator[Beats]:
        try:
            yield from score_leads(leads, model, beats)
        except InputError as error:
            raise (
                error if str(error).startswith(str(path)) else InputError(f"{path}: {error}")
            ) from None

    return Scoring(blocks(), options, dict.fromkeys(str(note.message) for note in notes))

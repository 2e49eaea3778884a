"""Scoring one recording to one output."""

import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from protoserve.bundle.manifest import Manifest
from protoserve.ecg.choice import open_leads
from protoserve.ecg.formats import CORRECTIONS, files_of
from protoserve.ecg.formats.positions import read_positions
from protoserve.ecg.review.corrections import read_corrections
from protoserve.ecg.rhythm.episodes import Episode
from protoserve.ecg.scored import Beats, corrected, join, selected, summary_of
from protoserve.ecg.signal.stages import stages_of
from protoserve.ecg.stream import score_leads
from protoserve.ecg.summary.stretches import Stretch, episodes_in, merged
from protoserve.ecg.summary.tables import TableName, table_of
from protoserve.errors import InputError, InputWarning
from protoserve.model import Model
from protoserve.tables.textfile import stem_of
from protoserve.writers import write
from protoserve.writers.tables import write_table

if TYPE_CHECKING:
    import pandas as pd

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
    corrections: str | None = None  # a file, or a folder with one for any recording
    start: str | None = None
    table: TableName | None = None  # to write in place of the beats


def _corrected(blocks: Iterable[Beats], path: Path) -> Iterator[Beats]:
    """The whole recording as one block, since only its end tells whether the file is for it."""
    corrections, beats = read_corrections(path), join(list(blocks))
    try:
        yield corrected(beats, corrections)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _started(beats: Beats, start: str) -> Beats:
    stretches = [one._replace(about=one.about._replace(start=start)) for one in beats.stretches]
    return replace(beats, stretches=stretches)


class Scoring:
    """Iterate once for blocks of beats; `summary` then covers the whole recording."""

    def __init__(
        self, blocks: Iterable[Beats], options: Options, corrections: Path | None = None
    ) -> None:
        self._blocks = _corrected(blocks, corrections) if corrections else blocks
        self._options = options
        self._stretches: list[Stretch] = []
        self._manifest: Manifest | None = None

    def __iter__(self) -> Iterator[Beats]:
        for beats in self._blocks:
            beats = _started(beats, self._options.start) if self._options.start else beats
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
        return summary_of(self._stretches, self._manifest)

    def table(self, name: TableName) -> "pd.DataFrame":
        """In place of iterating."""
        deque(self, maxlen=0)
        assert self._manifest is not None
        return table_of(merged(self._stretches), name, self._manifest)

    def write(self, path: Path, title: str) -> None:
        if self._options.table:
            write_table(self.table(self._options.table), path)
        else:
            write(self, path, title)


def beats_file(path: Path, beats: str) -> Path:
    suffix = beats.lstrip(".")
    beside = suffix.isalnum() and not Path(beats).is_file()
    return path.with_suffix(f".{suffix}") if beside else Path(beats)


def corrections_file(path: Path, options: Options) -> Path | None:
    if options.corrections is None or not Path(options.corrections).is_dir():
        return Path(options.corrections) if options.corrections else None
    own = Path(options.corrections, stem_of(path) + CORRECTIONS)
    return own if own.is_file() else None


def files_read(path: Path, options: Options) -> list[Path]:
    beside = [
        beats_file(path, options.beats) if options.beats else None,
        corrections_file(path, options),
    ]
    return [*files_of(path), *filter(None, beside)]


def score_file(path: Path, options: Options, model: Model) -> Scoring:
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", InputWarning)
        leads = open_leads(path, options.fs, options.lead, stages_of(model))
    given, told = options.beats, list(dict.fromkeys(str(note.message) for note in notes))
    beats = None if given is None else read_positions(beats_file(path, given), leads.fs)

    def blocks() -> Iterator[Beats]:
        try:
            yield from score_leads(leads, model, beats, told)
        except InputError as error:
            raise (
                error if str(error).startswith(str(path)) else InputError(f"{path}: {error}")
            ) from None

    return Scoring(blocks(), options, corrections_file(path, options))

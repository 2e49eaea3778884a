"""A stream that another process can take over, from a bookmark and a few minutes of samples.

Every stage forgets, so a replay of the last few hundred beats arrives at the state that was lost.
It starts on the grid of frames, and on a beat at which the periodic updates fell before.
Only a usual beat that is held through a run lasts longer, so no replay starts in or near a run.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from protoserve._core.arrays import Array
from protoserve.ecg.beats.holding import CALM_BEATS
from protoserve.ecg.extraction import Origin, Piece
from protoserve.ecg.rhythm.episodes import LABELS, Episode
from protoserve.ecg.scored import Beats
from protoserve.ecg.scorer import Scorer
from protoserve.ecg.signal.detector import FRAME
from protoserve.ecg.signal.rate import ecg_resampler
from protoserve.ecg.signal.stages import stages_of
from protoserve.ecg.signal.unreadable import Unreadable
from protoserve.errors import InputError
from protoserve.model import Model

_SETTLING_S = 40  # of signal before the first of those, for the detector
_LONGEST_REPLAY_S = 1200
_STEP_S = 60
_SAME_BEAT_S = 0.12
_Sample = Annotated[int, Field(ge=0, lt=2**46)]
_Figure = Annotated[float, Field(ge=0, lt=1e13)]


class Told(NamedTuple):
    """The latest episode of a label."""

    time: _Figure
    duration_s: _Figure
    beats: _Sample
    rate: _Figure


class Bookmark(BaseModel, frozen=True, extra="forbid"):
    start: _Sample = 0  # the sample to send again from
    first_beat: _Sample = 0
    received: _Sample = 0  # all that so many samples give has been told,
    after: _Sample = 0  # and so has every beat before this sample
    episodes: dict[str, Told] = Field(default={}, max_length=len(LABELS))


class Step(NamedTuple):
    beats: Beats
    episodes: list[Episode]
    unreadable: list[Unreadable]
    before: Bookmark
    bookmark: Bookmark


def past(sample: int, fs: float) -> int:
    return sample + round(_SAME_BEAT_S * fs)


class Resumable:
    def __init__(self, fs: float, model: Model, leads: Sequence[str], bookmark: Bookmark) -> None:
        settings = stages_of(model).settings
        self._fs, self._resumed, self._bookmark = fs, bookmark, bookmark
        self._grid = ecg_resampler(fs, settings.resampling).grid(FRAME)
        if bookmark.start % self._grid or bookmark.start > bookmark.received:
            raise InputError("it is not from a stream with this rate. Open a new one.")
        origin = Origin(bookmark.start, bookmark.first_beat)
        self._scorer = Scorer(fs, model, None, leads, origin=origin)
        hop = settings.fibrillation.hop if settings.fibrillation else 1
        self._period, self._count = math.lcm(settings.history.refresh, hop), 0
        self._memory = max(settings.history.means) + settings.history.recent  # beats
        self._anchors: list[tuple[int, int]] = []  # every `_period`th beat's number and sample
        self._held: Sequence[int] = ()
        self._replayed: Array = np.zeros(0)  # the times of beats that had been told

    def push(self, samples: Array) -> Iterator[Step]:
        """`samples` is (sample, lead)."""
        while len(samples):
            replayed = self._resumed.received - self._scorer.received
            count = min(replayed if replayed > 0 else len(samples), int(_STEP_S * self._fs))
            for piece in self._scorer.cut(samples[:count]):
                if replayed > 0:
                    self._replayed = np.append(self._replayed, self._counted(piece).times)
                else:
                    yield self._step(piece)
            samples = samples[count:]

    def close(self) -> Step:
        """Its bookmark goes on from before the end, less the beats and episodes told here."""
        if self._scorer.received < self._resumed.received:  # nothing is new
            nothing = self._scorer.explain(self._scorer.nothing())
            return Step(nothing, [], [], self._bookmark, self._bookmark)
        step = self._step(self._scorer.last())
        kept = step.before.model_dump(include={"start", "first_beat"})
        return step._replace(bookmark=step.bookmark.model_copy(update=kept))

    def _counted(self, piece: Piece) -> Beats:
        beats = self._scorer.explain(piece)
        numbered = list(enumerate(beats.samples.tolist(), self._count))
        self._anchors += numbered[-self._count % self._period :: self._period]
        self._held = piece.beats.held or self._held
        self._anchors = self._anchors[-(self._memory // self._period + 2) :]
        self._count += len(beats)
        return beats

    def _origin(self, received: int) -> Origin:
        origin = Origin(self._bookmark.start, self._bookmark.first_beat)
        if self._count > self._memory + 2 * self._period:
            number, sample = self._anchors[0]
            if not any(0 <= held - number <= CALM_BEATS for held in self._held):
                beat = sample - past(0, self._fs)
                origin = max(origin, Origin(self._on_grid(beat - _SETTLING_S * self._fs), beat))
        return max(origin, Origin(self._on_grid(received - _LONGEST_REPLAY_S * self._fs), 0))

    def _on_grid(self, sample: float) -> int:
        return int(sample) // self._grid * self._grid

    def _step(self, piece: Piece) -> Step:
        beats, before, resumed = self._counted(piece), self._bookmark, self._resumed
        episodes = list(filter(None, map(self._continued, beats.episodes)))
        # A stretch that was open when the replay began goes back to the last beat.
        unreadable = [
            span._replace(start=resumed.after)
            if resumed.after < resumed.start >= span.start - self._fs
            else span
            for span in beats.unreadable
        ]
        if len(beats) and beats.samples[0] < resumed.after:
            beats = beats[beats.samples >= resumed.after]
        origin, told = self._origin(piece.received), dict(before.episodes)
        for one in episodes:
            told[one.label] = Told(one.time, one.duration_s, one.beats, one.rate)
        self._bookmark = Bookmark.model_construct(
            start=origin.sample,
            first_beat=origin.beat,
            received=piece.received,
            after=past(int(beats.samples[-1]), self._fs) if len(beats) else before.after,
            episodes={
                k: v for k, v in told.items() if v.time + v.duration_s >= origin.sample / self._fs
            },
        )
        return Step(beats, episodes, unreadable, before, self._bookmark)

    def _continued(self, episode: Episode) -> Episode | None:
        """One that began before the replay keeps its start."""
        if (told := self._resumed.episodes.get(episode.label)) is None:
            return episode
        ended_s, end_s = told.time + told.duration_s, episode.time + episode.duration_s
        if end_s <= ended_s + 2e-3:
            return None
        if not told.time < episode.time < ended_s - 2e-3:
            return episode
        twice = (self._replayed >= episode.time - 1e-3) & (self._replayed <= ended_s + 2e-3)
        share = (episode.time - told.time) / (end_s - told.time)
        return replace(
            episode,
            time=told.time,
            duration_s=round(end_s - told.time, 3),
            beats=told.beats + episode.beats - int(twice.sum()),
            rate=round(share * told.rate + (1 - share) * episode.rate, 1),
        )

"""One step of scoring, for any number of recordings at once.

A step changes nothing that it is given. It has three rounds, each with its networks and its own
part of the state, so that a long file can have a block in each at the same time.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve._core.streams import Ragged
from protoserve.bundle.cascade import Cascade
from protoserve.ecg.cascade.reader import CascadeReader
from protoserve.ecg.findings import positions
from protoserve.ecg.network.reader import NetworkReader
from protoserve.ecg.padding import explained
from protoserve.ecg.reader import Cut, Reader, Sources
from protoserve.ecg.rhythm.episodes import Episode
from protoserve.ecg.rhythm.flatline import flatlines
from protoserve.ecg.rhythm.limits import RateLimits
from protoserve.ecg.rhythm.silence import Silence, SilenceState, follow_silences
from protoserve.ecg.rhythm.tracker import EpisodeTracker, Labelled, TrackerState
from protoserve.ecg.signal.frames import Frames
from protoserve.ecg.signal.unreadable import Unreadable
from protoserve.errors import UsageError
from protoserve.model import Model
from protoserve.results import Results
from protoserve.signals.resample import Samples


class EpisodeState(NamedTuple):
    silence: SilenceState
    tracker: TrackerState


class State(NamedTuple):
    """Every array's first axis is the stream. Each stage gives its own arrays' shapes."""

    sources: Sources
    signal: Any  # these two are the reader's
    beats: Any
    episodes: EpisodeState


class Output(NamedTuple):
    beats: Results  # one stream's after another's
    rows: Ragged
    labelled: Labelled
    frames: Frames
    unreadable: dict[int, list[Unreadable]]
    episodes: dict[int, list[Episode]]  # by stream: those that are new or have grown
    silences: list[Silence]
    votes: Array


def reader_of(model: Model) -> Reader:
    settings = model.manifest.ecg
    if settings is None:
        raise UsageError(
            f"this model takes {model.manifest.input.noun}, not a raw ECG. Use an ECG bundle."
        )
    if isinstance(settings, Cascade):
        return CascadeReader(model, settings)
    return NetworkReader(model, settings)


def start(
    model: Reader,
    fs: float,
    leads: tuple[str, ...],
    given: Array | None = None,
    rate_limits: RateLimits | None = None,
) -> State:
    """The state of one stream that has had no samples."""
    signal, beats = model.start(fs, len(leads), given)
    episodes = EpisodeState(SilenceState([None]), EpisodeTracker(model.settings.rules, fs).start())
    return State(Sources([float(fs)], [leads], [given], [rate_limits]), signal, beats, episodes)


def step(model: Reader, state: State, samples: Samples) -> tuple[State, Output]:
    """Advance every stream by its samples."""
    signal, located = model.locate(state.sources, state.signal, samples)
    beats, cut = model.cut_out(state.sources, state.beats, located)
    episodes, output = classify(model, state.sources, state.episodes, cut)
    return State(state.sources, signal, beats, episodes), output


def classify(
    model: Reader, sources: Sources, state: EpisodeState, cut: Cut
) -> tuple[EpisodeState, Output]:
    """The beats' labels with their evidence, and the episodes that follow."""
    rules = model.settings.rules
    frames = cut.located.frames
    timeline = cut.timeline
    cells = timeline.cells()
    leading = positions(timeline.beats.sample[cells], frames.fs)
    beats = replace(explained(model.beat, cut.beats), leading=leading)
    labelled = Labelled.of(beats, timeline.beats.rr_previous_s[cells])

    detected = np.array([given is None for given in sources.given])
    silence, silences = follow_silences(state.silence, timeline, beats, detected, rules, frames.fs)
    pauses = [(one.stream, one.finding(rules, frames.fs)) for one in silences]
    flat = flatlines(cut.located.stills, timeline, beats, state.silence.last_beat, rules, frames.fs)
    findings = cut.located.findings + cut.findings + pauses + flat
    tracker, episodes = EpisodeTracker(rules, frames.fs, sources.rate_limits[0]).step_over(
        state.tracker, labelled, timeline.ready, findings, frames.received / frames.fs
    )
    unreadable = cut.located.unreadable
    output = Output(
        beats, timeline.ready, labelled, frames, unreadable, episodes, silences, cut.votes
    )
    return EpisodeState(silence, tracker), output

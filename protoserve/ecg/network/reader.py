"""The two rounds of the ECG network: the trunk over the signal, and the stage over its beats."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array, latched
from protoserve._core.device import Session
from protoserve._core.streams import samples_from
from protoserve.bundle.opening import CONTEXT, CUTTING, RHYTHM, TRUNK, VF
from protoserve.bundle.pipeline import Pipeline
from protoserve.ecg.findings import NO_VOTES
from protoserve.ecg.network import shapes
from protoserve.ecg.network.context import ContextState, in_context, intervals_around, no_context
from protoserve.ecg.network.fibrillation import vf_findings
from protoserve.ecg.network.graphs import InContext, Seen, see
from protoserve.ecg.network.locating import locate
from protoserve.ecg.network.rhythms import RhythmFinder, votes_of
from protoserve.ecg.reader import MOST_LEADS, Audition, Cut, Located, Sources
from protoserve.ecg.rhythm.flatline import StillState, follow_stills
from protoserve.ecg.signal.frames import FRAME, Framer, FramerState, Frames, frame_quality
from protoserve.ecg.signal.places import places_of, recorded
from protoserve.ecg.signal.timeline import (
    Interruptions,
    Patience,
    Timeline,
    TimelineState,
    extend_timeline,
    start_timeline,
)
from protoserve.ecg.signal.unreadable import UnreadableState, follow_unreadable, no_unreadable
from protoserve.kinds import rhythm
from protoserve.kinds.beat import FS, WINDOW
from protoserve.kinds.beat_parts import EARLIER_BEATS, BeatParts
from protoserve.model import Model, Network
from protoserve.signals.resample import Quality, Samples

_CELLS = FRAME // shapes.CELL  # to a frame


class TrunkState(NamedTuple):
    memory: Array  # (stream, lead, 2): of the QRS's size, before the frame `shapes.SETTLED`
    noisy: Array  # (stream, lead): whether the last frame was
    in_vf: Array  # (stream,)
    p_waves: Array  # (stream, lead, cell): the marks on the last frames


class SignalState(NamedTuple):
    framer: FramerState
    trunk: TrunkState
    unreadable: UnreadableState
    still: StillState


class BeatState(NamedTuple):
    timeline: TimelineState
    context: ContextState


class _Reading(NamedTuple):
    """Of the frames being decided. The first axis is the stream."""

    quality: Array  # (lead, frame)
    valid: Array  # (lead, frame): readable, and not silent beside another lead
    peaks: Array  # (cell,)
    in_vf: Array  # (frame,)
    alarms: Array  # (frame,): VT or VF may hide its beats
    still: Array  # (frame,): no lead has a beat or anything as large
    p_waves: Array  # (lead, cell), with the frames behind


class Stages:
    """All of the network but the beats' own head."""

    def __init__(
        self, settings: Pipeline, graphs: Mapping[str, Session], heads: Mapping[str, Network]
    ) -> None:
        self.settings, self.rhythms = settings, list(heads.values())
        self.audition = Audition(
            MOST_LEADS, settings.audition_s, -settings.clearer, settings.clearer
        )
        self._graphs, self._heads = graphs, heads
        self._patience = Patience(settings.warm_up_s, settings.longest_next_s)

    def framer(self, fs: float) -> Framer:
        return Framer(fs, self.settings.resampling, shapes.BEHIND, shapes.AHEAD)

    def start(self, fs: float, leads: int, given: Array | None) -> tuple[SignalState, BeatState]:
        trunk = TrunkState(
            np.zeros((1, leads, 2), np.float32),
            np.zeros((1, leads), bool),
            np.zeros(1, bool),
            np.zeros((1, leads, shapes.BEHIND * _CELLS), np.int8),
        )
        waiting = int(self.settings.warm_up_s * FS + 2 * FRAME) // shapes.CLOSEST + 1
        timeline = start_timeline(self._patience, fs, (waiting, leads, shapes.KEPT), given)
        signal = SignalState(
            self.framer(fs).start(leads), trunk, no_unreadable(), StillState(np.full(1, -1))
        )
        return signal, BeatState(timeline, no_context(self._graphs[CONTEXT], leads))

    def could_be(self, signal: SignalState) -> bool:
        certainty = signal.trunk.memory[..., 1]
        return bool(((certainty >= 0) & (certainty < 2)).all())

    def _see(self, frames: Frames, memory: Array) -> tuple[Seen, Array]:
        """With what is known of each frame's quality before the trunk has seen it."""
        quality = frame_quality(frames.quality, self.settings.flat_frames)
        return see(self._graphs[TRUNK], frames.samples, quality, memory), quality

    def noise(self, opening: Array, fs: float) -> float:
        state = self.start(fs, 1, None)[0]
        samples = Samples.of_one(opening[:, None], closing=True)
        frames = self.framer(fs).step_over(state.framer, samples)[1]
        seen, quality = self._see(frames, state.trunk.memory)
        own = slice(frames.behind, frames.behind + frames.width)
        noise = np.where(quality[0, 0, own] == Quality.READABLE, seen.noise[0, 0, own], 1).mean()
        noise = noise if (seen.peaks >= 0).any() else 1
        return float(np.log((noise + 1e-3) / (1 - noise + 1e-3)))

    def _read(
        self, state: TrunkState, frames: Frames, seen: Seen, quality: Array
    ) -> tuple[TrunkState, _Reading]:
        sure, keep, clear = self.settings.sure, self.settings.keep, self.settings.clear
        present = frames.present()
        own = slice(frames.behind, frames.behind + frames.width)
        own_cells = slice(own.start * _CELLS, own.stop * _CELLS)
        vf, danger, noise, quiet = (
            one[..., own] for one in (seen.vf, seen.danger, seen.noise, seen.quiet)
        )
        whole = frames.quality[..., FRAME - 1 :: FRAME][..., own] != Quality.OUTSIDE
        noisy = latched(whole & (noise > 1 - noise), whole & (noise < clear), state.noisy)
        audible = (~noisy).any(axis=1)
        in_vf = latched((vf > sure) & audible, vf < keep, state.in_vf)

        quality = quality[..., own]
        judged = (quality == Quality.READABLE) & ~in_vf[:, None]
        quality = np.where(judged & noisy, Quality.NOISE, quality)
        quality = np.where(judged & seen.fast[..., own], Quality.FAST, quality)
        quality = np.where(quality == Quality.OUTSIDE, Quality.READABLE, quality)
        readable = quality == Quality.READABLE
        valid = readable & ~(quiet & (readable & ~quiet).any(axis=1, keepdims=True))
        may_beat = readable.any(axis=1) & ~in_vf & present
        peaks = np.where(may_beat.repeat(_CELLS, axis=1), seen.peaks[:, own_cells], -1)

        alarms = (in_vf | (danger > keep)) & readable.any(axis=1) & present
        missing = quality == Quality.MISSING
        still = (quiet | missing | (quality == Quality.FLAT)).all(axis=1) & ~missing.all(axis=1)
        still &= (peaks < 0).reshape(*still.shape, _CELLS).all(axis=2) & ~alarms & present
        p_waves = np.concatenate(
            [state.p_waves, seen.p_waves[..., own_cells]], axis=2, dtype=np.int8
        )

        def after(before: Array, by_frame: Array) -> Array:
            every = np.concatenate([before[..., None], by_frame], axis=-1)
            return samples_from(every, frames.counts, 1)[..., 0].copy()

        state = TrunkState(
            after(state.memory, seen.memories[:, :, shapes.SETTLED :].swapaxes(2, 3)),
            after(state.noisy, noisy),
            after(state.in_vf, in_vf),
            samples_from(p_waves, frames.counts * _CELLS, state.p_waves.shape[2]).copy(),
        )
        return state, _Reading(quality, valid, peaks, in_vf & present, alarms, still, p_waves)

    def locate(
        self, sources: Sources, state: SignalState, samples: Samples
    ) -> tuple[SignalState, Located]:
        framer, frames = self.framer(sources.fs[0]).step_over(state.framer, samples)
        seen, quality = self._see(frames, state.trunk.memory)
        trunk, reading = self._read(state.trunk, frames, seen, quality)
        cutting, names = self._graphs[CUTTING], np.array(sources.leads)
        found = locate(cutting, frames, seen, reading.peaks, reading.valid, sources.given)
        findings = vf_findings(self._heads[VF], frames, seen, reading.in_vf, reading.valid, names)

        unreadable, breaks = follow_unreadable(
            state.unreadable, reading.quality.min(axis=1), frames
        )
        detected = np.array([given is None for given in sources.given])[:, None]
        still, stills = follow_stills(
            state.still, reading.still & detected, frames, self.settings.rules
        )
        interruptions = Interruptions.of(frames, breaks, reading.alarms)
        located = Located(
            frames, found, interruptions, breaks.ended, stills, findings, reading.p_waves
        )
        return SignalState(framer, trunk, unreadable, still), located

    def _cut_beats(
        self, timeline: Timeline, frames: Frames, found: InContext, intervals_s: Array, names: Array
    ) -> BeatParts:
        streams, longest_s = timeline.ready.streams, self.settings.longest_next_s
        place = places_of(timeline, frames, EARLIER_BEATS, longest_s)
        waves = timeline.beats.waves[timeline.cells()][..., :WINDOW].copy()
        measured_s = np.where(intervals_s < [np.inf, longest_s], intervals_s, np.float32(0))
        return BeatParts(
            wave=recorded(waves, found.usual, place, frames.received[streams]),
            place=place,
            measured_s=measured_s[:, None].repeat(names.shape[1], axis=1),
            lead=names[streams],
            **dict(
                zip(InContext._fields, found[: InContext._fields.index("chances")], strict=False)
            ),
        )

    def cut_out(
        self, sources: Sources, state: BeatState, located: Located
    ) -> tuple[BeatState, Cut]:
        frames, names = located.frames, np.array(sources.leads)
        kept, timeline = extend_timeline(
            state.timeline, located.found, located.interruptions, self._patience, frames.fs
        )
        if not timeline.ready.counts.any():
            none, votes = BeatParts.none(names.shape[1]), np.tile(NO_VOTES, (len(names), 1))
            return BeatState(kept, state.context), Cut(located, timeline, none, [], votes)
        intervals_s = intervals_around(timeline, frames.fs, self.settings.longest_next_s)
        context, found = in_context(self._graphs[CONTEXT], state.context, timeline, intervals_s)
        beats = self._cut_beats(timeline, frames, found, intervals_s, names)
        finder = RhythmFinder(self._heads[RHYTHM], self.settings, located, timeline, names)
        labels = rhythm.AF, rhythm.BLOCK, rhythm.VT
        findings = [one for label in labels for one in finder.findings(found, label)]
        cut = Cut(located, timeline, beats, findings, votes_of(found, timeline))
        return BeatState(kept, context), cut


class NetworkReader(Stages):
    def __init__(self, model: Model, settings: Pipeline) -> None:
        super().__init__(settings, model.sessions, model.networks)
        self.beat = model.network

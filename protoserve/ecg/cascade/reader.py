"""The detector, the window model and the passage model, each on what the others let through."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.bundle.cascade import Cascade
from protoserve.bundle.opening import DETECTOR, PASSAGE, WINDOW
from protoserve.ecg.cascade.context import BeatContext, ContextState
from protoserve.ecg.cascade.detector import OUTPUTS, DetectorState, QrsDetector, Reading
from protoserve.ecg.cascade.fibrillation import AfDetector, AfState
from protoserve.ecg.cascade.locating import QrsLocator, corrected, organised
from protoserve.ecg.cascade.ventricular import VentricularDetector, VentricularState
from protoserve.ecg.findings import NO_VOTES, Findings
from protoserve.ecg.reader import Audition, Cut, Located, Sources
from protoserve.ecg.rhythm.flatline import StillState, follow_stills
from protoserve.ecg.signal.frames import Framer, FramerState
from protoserve.ecg.signal.timeline import (
    Interruptions,
    Patience,
    TimelineState,
    extend_timeline,
    start_timeline,
)
from protoserve.ecg.signal.unreadable import UnreadableState, follow_unreadable, no_unreadable
from protoserve.kinds.beat import WINDOW as WAVE
from protoserve.kinds.cascade.window import ORGANISED
from protoserve.model import Model
from protoserve.signals.resample import Quality, Samples


class SignalState(NamedTuple):
    framer: FramerState
    detector: DetectorState
    ventricular: VentricularState | None
    unreadable: UnreadableState
    still: StillState


class BeatState(NamedTuple):
    timeline: TimelineState
    context: ContextState
    fibrillation: AfState | None


def _still_frames(reading: Reading) -> Array:
    """(stream, frame): no lead has a beat or anything as steep, and not all are missing."""
    streams, leads, frames = reading.quality.shape
    beats = (reading.peaks > -np.inf).reshape(streams, leads, frames, OUTPUTS).any(axis=3)
    beats &= reading.quality == Quality.READABLE
    missing = reading.quality == Quality.MISSING
    still = (reading.quiet | (reading.quality == Quality.FLAT) | missing) & ~beats
    return np.asarray(still.all(axis=1) & ~missing.all(axis=1))


class CascadeReader:
    def __init__(self, model: Model, settings: Cascade) -> None:
        self.settings, self.beat = settings, model.network
        self.rhythms = list(model.networks.values())
        leads, history = settings.leads, settings.history
        self.audition = Audition(leads.count, leads.audition_s, leads.noisy_logit, leads.margin)
        self._patience = Patience(history.warm_up_s, history.longest_next_s)
        self._detector = QrsDetector(model.sessions[DETECTOR], settings.detection)
        self._margin = settings.detection.frames_before
        window, passage = map(model.networks.get, (WINDOW, PASSAGE))
        self._ventricular = self._fibrillation = None
        if window and settings.watching:
            self._ventricular = VentricularDetector(window, settings.watching, self._margin)
        if passage and settings.fibrillation:
            self._fibrillation = AfDetector(passage, settings.fibrillation)

    def framer(self, fs: float) -> Framer:
        detection = self.settings.detection
        behind = 1 + detection.peak_back + self._margin  # one for the first slope
        ahead = detection.peak_ahead + detection.frames_after
        return Framer(fs, self.settings.resampling, behind, ahead)

    def noise(self, opening: Array, fs: float) -> float:
        framer = self.framer(fs)
        _, frames = framer.step_over(
            framer.start(1), Samples.of_one(opening[:, None], closing=True)
        )
        _, reading = self._detector.step_over(self._detector.start(1), frames)
        low, high = self.settings.detection.doubt_range
        if not (reading.peaks > self.settings.leads.audition_logit).any():
            return high
        noise = np.where(
            reading.quality == Quality.READABLE, reading.noise.clip(2 * low, high), high
        )
        return float(noise[0, 0, self._margin : self._margin + frames.width].mean())

    def start(self, fs: float, leads: int, given: Array | None) -> tuple[SignalState, BeatState]:
        history = self.settings.history
        signal = SignalState(
            self.framer(fs).start(leads),
            self._detector.start(leads),
            self._ventricular.start(leads) if self._ventricular else None,
            no_unreadable(),
            StillState(np.full(1, -1)),
        )
        beats = BeatState(
            start_timeline(self._patience, fs, (history.recent + 1, leads, WAVE), given),
            BeatContext(history).start(leads),
            self._fibrillation.start(leads) if self._fibrillation else None,
        )
        return signal, beats

    def could_be(self, signal: SignalState) -> bool:
        return bool((signal.detector.slopes > 0).all())

    def locate(
        self, sources: Sources, state: SignalState, samples: Samples
    ) -> tuple[SignalState, Located]:
        framer, frames = self.framer(sources.fs[0]).step_over(state.framer, samples)
        detector, reading = self._detector.step_over(state.detector, frames)

        ventricular = state.ventricular
        verdicts = organised(reading)
        findings: Findings = []
        if ventricular and (stage := self._ventricular):
            names = np.array(sources.leads)
            ventricular, verdicts, findings = stage.step_over(ventricular, frames, reading, names)
            reading = corrected(reading, verdicts)
        found = QrsLocator(self.settings).locate(frames, reading, verdicts, sources.given)

        decided = slice(self._margin, self._margin + frames.width)
        best_quality = reading.quality[..., decided].min(axis=1)
        unreadable, breaks = follow_unreadable(state.unreadable, best_quality, frames)
        alarms = (verdicts.rhythm[:, decided] != ORGANISED) & frames.present()
        interruptions = Interruptions.of(frames, breaks, alarms)
        detected = np.array([given is None for given in sources.given])[:, None]
        is_still = _still_frames(reading)[:, decided] & frames.present() & ~alarms & detected
        still, stills = follow_stills(state.still, is_still, frames, self.settings.rules)
        located = Located(frames, found, interruptions, breaks.ended, stills, findings)
        return SignalState(framer, detector, ventricular, unreadable, still), located

    def cut_out(
        self, sources: Sources, state: BeatState, located: Located
    ) -> tuple[BeatState, Cut]:
        frames = located.frames
        names = np.array(sources.leads)
        kept, timeline = extend_timeline(
            state.timeline, located.found, located.interruptions, self._patience, frames.fs
        )
        stage = BeatContext(self.settings.history)
        context, beats = stage.step_over(state.context, timeline, frames, names)
        if not (state.fibrillation and self._fibrillation):
            votes = np.tile(NO_VOTES, (len(names), 1))
            return BeatState(kept, context, None), Cut(located, timeline, beats, [], votes)

        fibrillation, heard = self._fibrillation.step_over(
            state.fibrillation, timeline, beats, context.template.wave, frames, names
        )
        rhythms = beats.rhythms.copy()
        rhythms[..., 1] = heard.probability[:, None]
        cut = Cut(located, timeline, replace(beats, rhythms=rhythms), heard.findings, heard.votes)
        return BeatState(kept, context, fibrillation), cut

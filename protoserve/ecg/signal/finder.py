"""A raw signal of one lead or two, chunk by chunk, to located beats and what lies between them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.ecg.findings import Finding
from protoserve.ecg.signal.centring import centres, cut_waves, peak_offsets
from protoserve.ecg.signal.detector import FRAME, OUTPUTS, STRIDE, Detector, Reading
from protoserve.ecg.signal.fusion import counted, fused_peaks
from protoserve.ecg.signal.rate import ecg_resampler
from protoserve.ecg.signal.stages import Stages
from protoserve.ecg.signal.unreadable import Stretches, Unreadable
from protoserve.ecg.signal.watch import Watch, Watched, unwatched
from protoserve.kinds.beat import FS
from protoserve.kinds.window import ORGANISED, VF, VT
from protoserve.signals.resample import State


class Spotted(NamedTuple):
    """An entry for each beat."""

    places: Array  # its centre, in the recording's samples
    samples: Array  # its R peak, or the position that the caller gave
    centres: Array  # (beat, lead): its centre in each lead
    waves: Array  # (beat, lead, WINDOW)
    counts: Array  # (beat, lead): whether the lead is read there. At least one is
    danger: Array  # the window model's probability of VT or VF around it


class Located(NamedTuple):
    beats: Spotted
    breaks: Array  # where unreadable stretches start, and where the recording ends
    alarms: Array  # the frames of VT and VF, where a want of beats is no pause
    unreadable: list[Unreadable]  # the stretches that have ended
    findings: list[Finding]
    decided: float  # nothing more will be found before this sample
    trace: Array  # (lead, sample): the 125 Hz signal that was decided on
    received: int  # samples so far


class Finder:
    """With `given` sample numbers, those are the beats, and only the rest is detected."""

    def __init__(
        self,
        fs: float,
        stages: Stages,
        leads: Sequence[str],
        given: Array | None = None,
        origin: int = 0,
    ) -> None:
        settings = self._settings = stages.settings
        self._resamplers = [ecg_resampler(fs, settings.resampling) for _ in leads]
        self.step = self._resamplers[0].step
        self._detector = Detector(stages.detector, settings.detection)
        self._watch = None
        if stages.window and settings.watching:
            self._watch = Watch(stages.window, settings.watching, leads, fs, self.step)
        self._given, self._stretches = given, Stretches()
        shape = len(leads), self._detector.history * FRAME
        self._samples = np.zeros(shape, dtype=np.float32)
        self._states = np.full(shape, State.OUTSIDE, dtype=np.int8)
        self._frames = max(one.skip(origin) for one in self._resamplers) // FRAME  # decided so far
        # The window model's verdicts on the last of those, which the first to come may need.
        self._watched = unwatched(self._detector.decided.start, len(leads))

    @property
    def received(self) -> int:
        return self._resamplers[0].received

    def push(self, samples: Array, least: int) -> Located | None:
        """`samples` is (sample, lead). None until they complete a frame, and `least` have come."""
        self._append(
            [one.push(lead) for one, lead in zip(self._resamplers, samples.T, strict=True)]
        )
        ready = self._samples.shape[1] // FRAME - self._detector.history - self._detector.lookahead
        if ready * FRAME * self.step <= least:
            return None
        return self._advance(closing=False)

    def close(self) -> Located:
        self._append([resampler.close() for resampler in self._resamplers])
        padding = (self._detector.lookahead + 1) * FRAME + -self._samples.shape[1] % FRAME
        outside = np.full(padding, State.OUTSIDE, np.int8)
        self._append([(np.full(padding, np.median(lead[-FS:])), outside) for lead in self._samples])
        return self._advance(closing=True)

    def _append(self, leads: list[tuple[Array, Array]]) -> None:
        samples, states = zip(*leads, strict=True)
        self._samples = np.hstack([self._samples, samples])
        self._states = np.hstack([self._states, states])

    def _advance(self, closing: bool) -> Located:
        usable = self._samples.shape[1] // FRAME * FRAME
        readings = [
            self._detector.read(samples[:usable], states[:usable])
            for samples, states in zip(self._samples, self._states, strict=True)
        ]
        watched, findings = self._watching(readings)
        counts = counted(readings, self._settings)
        decided = self._detector.decided
        peaks = fused_peaks(readings, counts, self._settings).reshape(-1, OUTPUTS)[decided]
        beats = self._spot(peaks & (watched.rhythm != VF)[:, None], counts[decided], watched)
        states = np.min([reading.states[decided] for reading in readings], axis=0)
        edges = (self._frames + np.arange(len(states) + 1)) * FRAME * self.step
        edges = np.minimum(edges.round(), self.received)
        breaks, unreadable = self._stretches.push(
            np.append(states, State.READABLE) if closing else states, edges
        )
        start, count = self._frames * FRAME, len(states) * FRAME
        behind, left = (
            self._detector.history * FRAME,
            int(np.ceil(self.received / self.step)) - start,
        )
        trace = self._samples[:, behind : behind + min(count, left)]
        self._frames += len(states)
        self._samples, self._states = (
            self._samples[:, count:].copy(),
            self._states[:, count:].copy(),
        )
        return Located(
            beats,
            np.array(breaks + [self.received] * closing, dtype=np.float64),
            edges[:-1][watched.rhythm != ORGANISED],
            unreadable,
            findings,
            np.inf if closing else (start + count - self._settings.centring.furthest) * self.step,
            trace,
            self.received,
        )

    def _watching(self, readings: list[Reading]) -> tuple[Watched, list[Finding]]:
        """Ask the window model, and let it correct the readings' states."""
        decided = self._detector.decided
        live = np.stack([one.states[decided] < State.FLAT for one in readings], axis=1)
        if self._watch is None:
            return unwatched(*live.shape), []
        watched, findings = self._watch.push(
            self._samples, live, self._detector.history, self._frames
        )
        lately = Watched._make(map(np.concatenate, zip(self._watched, watched, strict=True)))
        self._watched = Watched._make(column[-decided.start :].copy() for column in lately)
        for reading, noisy in zip(readings, lately.noisy.T, strict=True):
            states, quiet = reading.states[: decided.stop], reading.quiet[: decided.stop]
            states[noisy & ~quiet & (states == State.READABLE)] = State.NOISE
            states[(lately.rhythm != ORGANISED) & (states < State.FLAT)] = State.READABLE
        return watched, findings

    def _guesses(self, peaks: Array) -> tuple[Array, Array | None]:
        """Beats in samples from the first frame, with the caller's own numbers for them."""
        start, edge = self._frames * FRAME, self._settings.detection.edge
        if self._given is not None:
            ends = np.minimum(
                np.array([start, start + len(peaks) * FRAME]) * self.step, self.received
            )
            samples = self._given[slice(*np.searchsorted(self._given, ends))]
            return (samples / self.step).round().astype(np.int64) - start, samples
        guesses = np.flatnonzero(peaks) * STRIDE + STRIDE // 2
        inside = guesses + start  # a complex that an end of the recording cuts is left out
        return guesses[(inside >= edge) & ((inside + edge) * self.step <= self.received)], None

    def _spot(self, peaks: Array, counts: Array, watched: Watched) -> Spotted:
        centring, behind = self._settings.centring, self._detector.history * FRAME
        guesses, samples = self._guesses(peaks)
        frames = (guesses // FRAME).clip(0, len(peaks) - 1)
        counts = counts[frames]
        counts |= ~counts.any(axis=1, keepdims=True)  # a given beat, in an unreadable stretch
        found = [centres(signal, guesses + behind, centring) for signal in self._samples]
        waves = np.stack(
            [
                cut_waves(*lead, centring.baseline)
                for lead in zip(self._samples, found, strict=True)
            ],
            1,
        )
        places = (np.stack(found, axis=1) - behind + self._frames * FRAME) * self.step
        if samples is None:
            first = np.arange(len(counts)), counts.argmax(axis=1)
            tops = places[first] + peak_offsets(waves[first], centring.peak) * self.step
            samples = tops.round().clip(0, max(self.received - 1, 0)).astype(np.int64)
        danger = np.where(watched.rhythm == VT, np.maximum(watched.danger, 0.5), watched.danger)
        middle = (places * counts).sum(axis=1) / counts.sum(axis=1)
        return Spotted(middle, samples, places, waves, counts, danger[frames])

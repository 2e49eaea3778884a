"""What may happen to a recording between the heart and the file. A clean QRS has a size of 1."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.signal import butter, lfilter

from protoserve._core.arrays import Array
from protoserve.ecg.signal.frames import FRAME
from protoserve.kinds.beat import FS
from protoserve_training.ecg.data import segments as label
from protoserve_training.ecg.data.noises import (
    Noises,
    Rng,
    log_uniform,
    oscillation,
    step_response,
    wandering,
)
from protoserve_training.ecg.data.segments import Segment, frames_of

IF_IT_ERRS = 2  # a label of noise: it is unreadable just where the trunk gets its beats wrong
_QUIET, _LOUD = 0.04, 0.6  # mean slopes of added noise, below and above which that is no question
_FAINT = 0.25  # the steepest slope of noise, against a QRS's
_DRIFT = 0.2  # a second, which no standstill has
_FILTERS = [butter(1, hertz, "high", fs=FS) for hertz in (0.3, 0.5, 1, 1.5)]
_FILTERS += [butter(2, hertz, fs=FS) for hertz in (18, 24, 30, 40)]


@dataclass
class Strip:
    """A segment being augmented, with the labels that differ between its leads."""

    segment: Segment
    noise: Array  # (lead, frame)
    shown: Array  # (lead, frame): whether the lead shows the heart there
    remembers: bool  # whether beats of size 1 went before it

    @classmethod
    def of(cls, segment: Segment, remembers: bool) -> "Strip":
        noise = np.tile(segment.tracks["noise"], (len(segment.signal), 1))
        return cls(segment, noise, np.ones(noise.shape, bool), remembers)


class Augmenter:
    def __init__(self, strip: Strip, noises: Noises, rng: Rng) -> None:
        self._strip, self._noises, self._rng = strip, noises, rng
        self._segment, self._signal = strip.segment, strip.segment.signal
        self._tracks, self._length = strip.segment.tracks, strip.segment.length

    def _span(self, shortest_s: float, longest_s: float) -> slice:
        """It may reach either end."""
        length = int(log_uniform(self._rng, shortest_s, longest_s) * FS)
        start = int(self._rng.integers(-length // 2, self._length - length // 2))
        return slice(max(start, 0), min(start + length, self._length))

    def _some_leads(self) -> list[int]:
        leads = list(range(len(self._signal)))
        return leads if self._rng.random() < 0.5 else [int(self._rng.choice(leads))]

    def _replace(self, lead: int, span: slice, values: Array) -> None:
        """Without a jump at either end."""
        signal = self._signal[lead]
        values = values - values[0] + signal[span.start]
        signal[span.stop :] += values[-1] - signal[span.stop - 1]
        signal[span] = values

    def _lose(self, leads: list[int], span: slice, noise: int) -> None:
        touched = frames_of(span.start, span.stop)
        self._strip.noise[leads, touched] = label.UNKNOWN
        self._strip.noise[leads, frames_of(span.start + FRAME // 2, span.stop - FRAME // 2)] = noise
        self._strip.shown[leads, touched] = False
        if len(leads) == len(self._signal):
            self._segment.clear(span.start, span.stop)
            self._tracks["waves"][touched] = label.ORGANISED
            self._tracks["fast"][touched] = 0
            self._tracks["beats_known"][touched] = 1
            self._tracks["rhythm"][frames_of(span.start, span.stop + 3 * FS)] |= label.PLAIN
            self._segment.holds = self._segment.verdict = label.UNKNOWN

    def _add(self, lead: int, noise: Array, loudest: float = _LOUD) -> None:
        self._signal[lead] += noise
        slopes = np.abs(np.diff(noise[::4], prepend=noise[0])).reshape(-1, FRAME // 4).mean(axis=1)
        loudness, labels = np.convolve(slopes, np.ones(3) / 3, "same"), self._strip.noise[lead]
        labels[(loudness > _QUIET) & (labels != 1)] = IF_IT_ERRS
        labels[loudness > loudest] = 1

    def standstill(self) -> None:
        """The ventricles stop, with or without the atria, or with a pacemaker that fails."""
        rng, places = self._rng, self._segment.beats["place"]
        gaps = np.flatnonzero(np.diff(places) > 0.55 * FS)
        if len(gaps) < 4:
            return
        quiet = (0.4 * places[gaps] + 0.6 * places[gaps + 1]).astype(int)
        quiet = np.concatenate([[0] * (len(quiet) // 3), quiet, [self._length] * (len(quiet) // 3)])
        start, end = np.sort(rng.choice(quiet, 2)).astype(int)
        if rng.random() < 0.3:
            start, end = 0, self._length
        if end - start < FS:
            return
        self._strip.remembers |= start < 8 * FS
        remains = rng.choice(
            ["nothing", "P waves", "spikes", "flutter"], p=[0.25, 0.47, 0.14, 0.14]
        )
        marks = np.arange(rng.uniform(0, FS), end - start - 40, FS * log_uniform(rng, 0.5, 1.4))
        for lead, signal in enumerate(self._signal):
            still = self._noises.faint(rng, end - start)
            if remains == "flutter":
                waves = oscillation(rng, end - start, rng.uniform(2.5, 6), rng.uniform(0.01, 0.1))
                still += waves * log_uniform(rng, 0.01, 0.1)
            elif remains != "nothing":
                wave = (
                    self._spike() if remains == "spikes" else self._p_wave(signal, places[gaps + 1])
                )
                still[marks.astype(int)[:, None] + np.arange(len(wave))] += wave
            self._replace(lead, slice(start, end), still)
        self._segment.clear(start, end)
        silent = self._tracks[frames_of(start, end)]
        silent["beats_known"], silent["p_known"] = 1, remains != "P waves"
        silent["waves"] = label.ORGANISED
        self._tracks["rhythm"][frames_of(start, end + 8 * FS)] |= label.PLAIN | label.BLOCK
        self._tracks["rhythm"][frames_of(start, end + 8 * FS)] |= label.AF * (remains == "flutter")
        self._strip.noise[:, frames_of(start, end)] = 0
        self._segment.holds = self._segment.verdict = label.UNKNOWN

    def _p_wave(self, signal: Array, beats: Array) -> Array:
        """That of these beats, at another pace, and perhaps more pointed."""
        rng = self._rng
        before = np.arange(-38, rng.integers(-11, -5))  # samples from a beat
        wave = np.median(signal.take(beats.astype(int)[:, None] + before, mode="clip"), axis=0)
        wave -= np.linspace(wave[0], wave[-1], len(wave))
        wave += np.gradient(wave) * rng.normal(0, 2) * (rng.random() < 0.3)
        places = np.arange(0, len(wave), rng.uniform(0.9, 1.35))
        return np.asarray(np.interp(places, range(len(wave)), wave) * log_uniform(rng, 0.7, 2))

    def _spike(self) -> Array:
        """A pacemaker's, as the resampler leaves it."""
        times = np.arange(-12, 13) + self._rng.random()
        height = self._rng.choice([-1, 1]) * log_uniform(self._rng, 0.15, 4)
        return np.asarray(height * np.sinc(0.56 * times) * np.kaiser(len(times), 5))

    def pace_in_vain(self) -> None:
        """A pacemaker that senses no beats fires on through VT and VF."""
        rng = self._rng
        pulses = np.zeros(self._length)
        pulses[np.arange(0, self._length, FS * rng.uniform(0.65, 1.2)).astype(int)] = 1
        pulses *= np.repeat(self._tracks["waves"] & label.ORGANISED == 0, FRAME)
        for signal in self._signal:
            spike = self._spike()
            tail = lfilter([rng.uniform(-0.9, 0.9)], [1, -rng.uniform(0.6, 0.93)], spike)
            signal += np.convolve(pulses, spike + tail, "same") * rng.uniform(1, 2.5)

    def sharpen(self) -> None:
        """As a monitor's narrow band makes VT and VF spiky."""
        slopes = np.diff(self._signal, prepend=self._signal[:, :1])
        self._signal += slopes * log_uniform(self._rng, 2, 12)
        self._signal /= label.qrs_sizes(self._signal)

    def change_size(self) -> None:
        """A lead shrinks or grows, at once or within seconds."""
        rng = self._rng
        ramp = (np.arange(self._length) - rng.uniform(-0.1, 0.8) * self._length) / log_uniform(
            rng, 1, 600
        )
        ramp = ramp.clip(0, 1) if rng.random() < 0.7 else 1 - ramp.clip(0, 1)
        gains = log_uniform(rng, 0.03, 0.5) ** ramp
        for lead in self._some_leads():
            self._signal[lead] = np.cumsum(np.diff(self._signal[lead], prepend=0) * gains)

    def ruin(self) -> None:
        """Noise in place of the heart. After larger beats, faint noise may be a standstill."""
        leads, span = self._some_leads(), self._span(1.5, 50)
        if self._rng.random() < 0.4:
            span, self._strip.remembers = slice(0, self._length), self._rng.random() < 0.5
        steepest = []
        for lead in leads:
            noise = self._noises.without_ecg(self._rng, self._length) * log_uniform(
                self._rng, 0.2, 6
            )
            if self._rng.random() < 0.3:  # and a knock on the sensor
                start = self._rng.integers(self._length)
                knock = step_response(self._rng, self._length - start) * self._rng.normal(0, 8)
                noise[start:] += knock * noise.std()
            self._replace(lead, span, noise[span])
            steepest.append(label.qrs_sizes(noise[None]).item())
        after_beats = self._strip.remembers or span.start > 0
        self._lose(leads, span, label.UNKNOWN if after_beats and min(steepest) < _FAINT else 1)

    def silence_one_lead(self) -> None:
        if len(self._signal) > 1:
            span = self._span(3, 70)
            self._replace(0, span, self._noises.faint(self._rng, self._length)[span])
            self._lose([0], span, label.UNKNOWN)

    def lose_contact(self) -> None:
        """A jolt, and then an amplifier that drifts back with no beats on it."""
        for _ in range(self._rng.integers(1, 4)):
            leads, span = self._some_leads(), self._span(1.2, 8)
            height = self._rng.choice([-1, 1]) * log_uniform(self._rng, 0.5, 8)
            slowest = self._rng.choice([FS, 12 * FS])
            jolt = height * step_response(self._rng, self._length, slowest)
            for lead in leads:
                faint = self._noises.faint(self._rng, self._length) / 3
                self._replace(lead, span, (jolt + faint)[: span.stop - span.start])
                if self._rng.random() < 0.6:
                    self._signal[lead, span.stop :] -= jolt[: self._length - span.stop]
            self._lose(leads, span, label.UNKNOWN)
            drifting = np.flatnonzero(np.abs(np.diff(jolt)) * FS > _DRIFT).max(initial=FS)
            jolted = frames_of(span.start, min(span.start + drifting, span.stop))
            self._strip.noise[leads, jolted] = 1

    def go_flat(self) -> None:
        """Samples are missing, or the recording starts or ends."""
        draw = self._rng.random()
        edge = int(self._rng.integers(FRAME, 5 * FS if draw < 0.45 else 2 * FS))
        span = self._span(0.3, 8)
        if draw < 0.7:
            span = slice(0, edge) if draw < 0.45 else slice(self._length - edge, self._length)
            self._strip.remembers &= span.start > 0
        leads = list(range(len(self._signal))) if draw < 0.9 else [0]
        for lead in leads:
            level = self._signal[lead, span.start or span.stop - 1]
            self._signal[lead, span] = np.median(self._signal[lead, -FS:]) if draw > 0.45 else level
        before = self._segment.holds, self._segment.verdict, self._strip.noise.copy()
        self._lose(leads, span, label.UNKNOWN)
        self._segment.holds, self._segment.verdict, self._strip.noise = before
        if draw < 0.15:
            self._open_quietly(span.stop)
        cut_off = (span.start - 4, span.start + 4), (span.stop - 4, span.stop + 4)
        for start, end in cut_off:
            places = self._segment.beats["place"]
            if ((places > start) & (places < end)).any():
                self._tracks["beats_known"][frames_of(start, end)] = 0

    def _open_quietly(self, start: int) -> None:
        """A recording may start a second before its first beat."""
        end = start + int(self._rng.uniform(0.2, 1.2) * FS)
        if (self._strip.noise[:, frames_of(end, end + FS)] == 0).all():
            for lead in range(len(self._signal)):
                self._replace(lead, slice(start, end), self._noises.faint(self._rng, end - start))
            self._segment.clear(start, end)
            self._strip.noise[:, frames_of(start, end)] = 0
            self._tracks["beats_known"][frames_of(end - 4, end + 4)] = 0

    def filter(self, lead: int) -> None:
        signal = self._signal[lead]
        signal[:] = lfilter(*_FILTERS[self._rng.integers(len(_FILTERS))], signal - signal[0])

    def add_noise(self, lead: int) -> None:
        noise = self._noises.beside_beats(self._rng, self._length)
        envelope = np.full(self._length, 0.7)
        if self._rng.random() < 0.6:
            envelope[:] = 0
            for _ in range(self._rng.integers(1, 4)):
                span = self._span(0.4, 12)
                envelope[span] = np.minimum(3 * np.hanning(span.stop - span.start), 1)
        self._add(lead, noise * envelope * log_uniform(self._rng, 0.03, 1.6))

    def add_jolts(self, lead: int) -> None:
        jolts = np.zeros(self._length)
        for start in self._rng.integers(self._length, size=self._rng.integers(1, 6)):
            height = self._rng.choice([-1, 1]) * log_uniform(self._rng, 0.3, 5)
            jolts[start:] += height * step_response(self._rng, self._length - start)
        self._add(lead, jolts, np.inf)

    def shake(self, lead: int) -> None:
        """Tremor, through which the beats go on."""
        span, rng = self._span(1.5, 25), self._rng
        envelope = np.zeros(self._length)
        envelope[span] = np.minimum(8 * np.hanning(span.stop - span.start), 1)
        wave = oscillation(rng, self._length, rng.uniform(2.5, 7.5), rng.uniform(0.02, 0.2))
        self._add(lead, wave * envelope * log_uniform(rng, 0.05, 1.3), np.inf)
        self._tracks["p_known"][frames_of(span.start, span.stop)] = 0

    def sway(self, lead: int) -> None:
        rng = self._rng
        self._signal[lead] *= np.exp(0.2 * wandering(rng, self._length, log_uniform(rng, 150, 900)))
        wander = oscillation(rng, self._length, log_uniform(rng, 0.1, 0.6), 0.1)
        self._signal[lead] += wander * log_uniform(rng, 0.03, 0.7)

    def apply(self) -> None:
        rng, tracks = self._rng, self._tracks
        is_plain = (tracks["waves"] == label.ORGANISED).all() and tracks["beats_known"].mean() > 0.9
        of_the_heart = {
            self.standstill: 0.12 * is_plain,
            self.change_size: 0.04,
            self.pace_in_vain: 0.2 * (tracks["waves"] == label.VF_WAVES).any(),
            self.sharpen: 0.1 * (tracks["waves"] == label.VF_WAVES).any(),
        }
        of_each_lead: dict[Callable[[int], None], float] = {
            self.filter: 0.3,
            self.sway: 0.2,
            self.add_noise: 0.4,
            self.add_jolts: 0.08,
            self.shake: 0.04 * is_plain,
        }
        of_the_contact = {self.ruin: 0.15, self.silence_one_lead: 0.04, self.lose_contact: 0.05}
        self._signal -= np.median(self._signal, axis=1, keepdims=True)
        changed = [change() for change, odds in of_the_heart.items() if rng.random() < odds]
        for lead in range(len(self._signal)):
            for spoil, odds in of_each_lead.items():
                if rng.random() < odds * (not changed or spoil == self.filter):
                    spoil(lead)
        for change, odds in (of_the_contact | {self.go_flat: 0.3}).items():
            if rng.random() < odds:
                change()
        self._signal *= rng.choice([-1, 1], (len(self._signal), 1), p=[0.35, 0.65])
        self._strip.noise[(tracks["waves"] & label.ORGANISED == 0) & (self._strip.noise > 1)] = 0

"""A stretch of ECG, and the truth about it as it is spoiled."""

import numpy as np
from scipy.ndimage import maximum_filter1d

from protoserve._core.arrays import Array
from protoserve.ecg.annotations import within
from protoserve.kinds.beat import FS
from protoserve.signals.resample import Quality
from protoserve_training.ecg import noises
from protoserve_training.ecg.noises import Noises, band_noise
from protoserve_training.ecg.patients import BEFORE, Patient
from protoserve_training.ecg.rhythms import between

RUINED = 100.0  # the noise level where there is nothing to read
FASTEST, TOO_FAST = 0.19 * FS, 0.175 * FS  # samples between beats: 315 and 343 a minute


def _anywhere(
    patient: Patient, length: int, focus: int, rng: np.random.Generator
) -> tuple[float, float]:
    """A start and a speed. A recording that is too short opens near the focus."""
    speed = float(np.exp(rng.uniform(-0.3, 0.3)))
    if np.median(np.diff(patient.places)) < 0.4 * FS:
        speed = 1  # it was made at the rate that it is meant to have
    spare = len(patient.signal) - speed * length - 2
    return rng.uniform(0, spare) if spare > 0 else -speed * (focus + rng.uniform(-100, 400)), speed


class Scene:
    """What happens to it happens near or after the sample `focus`.

    With a `length`, it is a stretch from anywhere, at another speed. Without, it is the whole.
    """

    def __init__(
        self,
        patient: Patient,
        length: int | None,
        focus: int,
        bank: Noises,
        rng: np.random.Generator,
    ) -> None:
        self._rng, self._bank, self._focus = rng, bank, focus
        start, speed = (0, 1) if length is None else _anywhere(patient, length, focus, rng)
        length = length or len(patient.signal)
        times = start + speed * np.arange(length)
        first = max(int(start), 0)
        near = patient.signal[first : int(times[-1]) + 2]
        self.signal = np.interp(times - first, np.arange(len(near)), near) * rng.choice([-1, 1])
        places = (patient.places - start) / speed
        inside = (places >= 0) & (places < length - 1)
        self.places, self.labels = places[inside], patient.labels[inside]
        recorded = (times >= 0) & (times < len(patient.signal))
        self.states = np.where(recorded, Quality.READABLE, Quality.OUTSIDE).astype(np.int8)
        self.unsure = within(times, patient.ignored) & recorded  # beats there are not known
        self.level = np.zeros(length)  # the steepest noise nearby, over the beats' slope
        slopes = maximum_filter1d(np.abs(np.diff(self.signal)), 15)[self.places.astype(int)]
        self._slope = float(np.median(slopes)) + 1e-6 if len(slopes) else 0.3
        self._normal = patient.normal
        self._unspoiled = self.signal.copy(), self.places

    def __len__(self) -> int:
        return len(self.signal)

    def _place(self, margin: int) -> int:
        return int(self._rng.integers(self._focus, len(self) - margin))

    def _stretch(self, shortest: int = 120) -> slice:
        longest = max(3000, len(self) // 2)
        start = int(self._rng.uniform(max(self._focus - 1200, 0), len(self) - shortest))
        length, draw = int(between(shortest, longest, self._rng)), self._rng.random()
        if draw < 0.25:  # from the start, so that it fills the detector's memory
            return slice(0, min(start + length * (3 if draw < 0.15 else 1), len(self)))
        return slice(start, min(start + length, len(self)))

    def _drop_beats(self, start: float, end: float) -> None:
        kept = (self.places < start) | (self.places >= end)
        self.places, self.labels = self.places[kept], self.labels[kept]

    def _add(self, start: int, noise: Array, reach: int = FS) -> None:
        where = slice(start, start + len(noise))
        self.signal[where] += noise
        steepest = maximum_filter1d(np.abs(np.diff(noise, prepend=noise[0])), reach)
        self.level[where] = np.hypot(self.level[where], steepest / self._slope)

    def _lose(self, where: slice) -> None:
        self.level[where] = RUINED
        self._drop_beats(where.start, where.stop)

    def add_noise(self) -> None:
        """Recorded noise, from too faint to matter to far above the beats."""
        rng = self._rng
        where = self._stretch() if rng.random() < 0.5 else slice(0, len(self))
        length = where.stop - where.start
        fade = (np.minimum(np.arange(length), np.arange(length)[::-1]) / 20).clip(max=1)
        self._add(where.start, self._bank.mixed(length, rng) * between(0.03, 0.9, rng) * fade)

    def add_hiss(self) -> None:
        low, high, most = [(0.05, 0.6, 1.0), (0.5, 4, 0.3), (1, 10, 0.14), (8, 35, 0.12)][
            self._rng.integers(4)
        ]
        self._add(0, band_noise(len(self), low, high, self._rng) * self._rng.uniform(0, most))

    def add_bumps(self) -> None:
        """Electrode pops, and taps of a finger. They leave the beats around them readable."""
        rng, after = self._rng, np.arange(120)
        for _ in range(rng.integers(1, 6) * max(len(self) // 4000, 1)):
            if rng.random() < 0.5:
                bump = np.minimum(after / rng.uniform(1, 4), 1) * np.exp(
                    -after / rng.uniform(8, 30)
                )
            else:
                bump = np.exp(-0.5 * ((after - 40) / between(2.5, 10, rng)) ** 2)
            start = self._place(120)
            self.signal[start : start + 120] += bump * rng.normal() * 0.9

    def raise_waves(self) -> None:
        """Taller P or T waves: neither is a beat."""
        rng = self._rng
        cycle = np.median(np.diff(self.places)) if len(self.places) > 2 else FS
        pace = min(cycle / 80, 1) ** 0.8
        offset, width, tallest = [(rng.uniform(25, 42), rng.uniform(4, 8), 1.3), (-21, 3.2, 0.35)][
            int(rng.random() < 0.3)
        ]
        height = rng.uniform(-1, 1) * tallest
        for place in self.places + offset * pace * rng.uniform(0.85, 1.2):
            near = np.arange(int(place) - 24, int(place) + 24).clip(0, len(self) - 1)
            self.signal[near] += height * np.exp(-0.5 * ((near - place) / (width * pace**0.7)) ** 2)

    def change_gain(self) -> None:
        gain = np.ones(len(self))
        gain[self._stretch()] = np.exp(self._rng.uniform(-1.8, 1.8))
        self.signal[1:] = np.cumsum(np.diff(self.signal) * gain[1:]) + self.signal[0]

    def filter_like_a_watch(self) -> None:
        self.signal = noises.high_passed(self.signal, self._rng)

    def start_late(self) -> None:
        """The recording starts here, perhaps while the device settles."""
        rng = self._rng
        start = max(int(self._focus + rng.uniform(-300, 600)), 1)
        if rng.random() < 0.3:
            length = min(int(between(100, 500, rng)), len(self) - start)
            settling = (noises.swing if rng.random() < 0.6 else noises.step_response)(length, rng)
            self._add(start, settling * between(1, 12, rng), reach=FS // 2)
        self.signal[:start], self.states[:start] = self.signal[start], Quality.OUTSIDE
        self.level[:start] = 0
        self._drop_beats(0, start)

    def add_pause(self) -> None:
        """P waves or a pacemaker may go on without the ventricles."""
        rng = self._rng
        inside = np.flatnonzero(self.places > self._focus - 900)
        if len(inside) < 3:
            return
        first = rng.choice(inside[:-2])
        last = min(first + rng.integers(2, 18), len(self.places) - 1)
        start, end = int(self.places[first]) + 55, int(self.places[last]) - 32
        if (length := end - start) < 30:
            return
        line = np.linspace(self.signal[start], self.signal[end], length)
        line += band_noise(length, 0.5, rng.uniform(10, 35), rng) * rng.uniform(0.001, 0.02)
        cycle, draw = rng.uniform(70, 130), rng.random()
        if draw < 0.35:
            phase = (np.arange(length) + 50) % cycle - 20
            line += rng.uniform(-0.2, 0.2) * np.exp(-0.5 * (phase / rng.uniform(2.5, 4)) ** 2)
        if 0.25 < draw < 0.75:
            spikes = np.arange(cycle - 55, length, cycle)
            self._bank.add_spikes(line, spikes, between(0.15, 4, rng), rng)
        self.signal[start:end] = line
        self._drop_beats(self.places[first] + 1, self.places[last] - 1)

    def stand_still(self) -> None:
        """The ventricles stop for long, and the patient's own P waves may go on."""
        rng = self._rng
        if (
            len(able := np.flatnonzero(self.places[:-1] > 800)) < 3
            or self.places[able[0]] > self._focus
        ):
            return
        last = rng.choice(able[self.places[able] < self._focus + 600])
        start = int(self.places[last] + rng.uniform(0.5, 0.7) * np.diff(self.places)[last])
        later = self.places[self.places > max(start, self._focus) + 300]
        end = int(rng.choice(later)) - 32 if len(later) and rng.random() < 0.4 else len(self)
        length = end - start
        line = np.linspace(
            self.signal[start],
            self.signal[end - 1] if end < len(self) else self.signal[start],
            length,
        )
        line += self._bank.recorded("ma", length, rng) * between(0.001, 0.025, rng)
        line += self._bank.recorded("bw", length, rng) * between(0.001, 0.03, rng)
        if len(self._normal) and rng.random() < 0.75:
            train = np.zeros(length)
            train[np.arange(rng.uniform(0, 60), length, rng.uniform(55, 140)).astype(int)] = 1
            line += np.convolve(train, self._p_wave())[:length]
        self.signal[start:end] = line
        self.unsure[start:end] = False
        self._drop_beats(start, end)

    def _p_wave(self) -> Array:
        """The patient's own, of another size, and never as steep as a small QRS."""
        rng = self._rng
        shapes = self._normal[rng.integers(len(self._normal), size=rng.choice([1, 15]))]
        wave = np.median(shapes[:, BEFORE - 35 : BEFORE - int(rng.integers(7, 12))], axis=0)
        wave = (wave - np.linspace(wave[0], wave[-1], len(wave))) * between(0.7, 2, rng)
        steepest = np.abs(np.diff(wave)).max() + 1e-9
        return np.asarray(wave * min(0.2 * self._slope / steepest, 1) * rng.choice([-1, 1]))

    def shrink(self) -> None:
        """The lead becomes far smaller for good, as when its gain is turned down."""
        start = int(self._rng.uniform(800, self._focus + 600))
        level = self.signal[start]
        self.signal[start:] = level + (self.signal[start:] - level) * between(0.04, 0.4, self._rng)

    def add_stray_spikes(self) -> None:
        """A pacemaker that neither senses nor captures."""
        spikes = np.arange(self._rng.uniform(0, FS), len(self), self._rng.uniform(70, 150))
        self._bank.add_spikes(self.signal, spikes, between(0.2, 3, self._rng), self._rng)

    def add_swing(self) -> None:
        length = int(between(100, 500, self._rng))
        burst = noises.swing(length, self._rng) * between(1, 10, self._rng)
        self._add(self._place(length), burst, reach=FS // 2)

    def lose_contact(self) -> None:
        """A step, after which the beats are faint or gone, and perhaps another as they return."""
        rng = self._rng
        start, again = int(rng.integers(max(self._focus - 600, 0), len(self) - 200)), rng.random()
        while start < len(self) - 60:
            end = min(start + int(between(60, 1100, rng)), len(self))
            line = np.linspace(self.signal[start], self.signal[end - 1], end - start)
            faint = rng.choice([0, 0, rng.uniform(0, 0.12)])
            self.signal[start:end] = line + faint * (self.signal[start:end] - line)
            self.signal[start:end] += rng.normal(size=end - start) * between(0.0005, 0.02, rng)
            between_ends = rng.integers(start, end, rng.poisson((end - start) / 500))
            for at in (start, *between_ends, *[end] * (rng.random() < 0.7)):
                if (length := min(500, len(self) - at)) > 1:
                    height = between(0.9, 8, rng) * rng.choice([-1, 1])
                    self.signal[at : at + length] += noises.step_response(length, rng) * height
                    self._lose(slice(max(at - 8, 0), at + 30))
            self._lose(slice(start, end))
            start = end + int(between(100, 700, rng)) if again < 0.5 else len(self)

    def block_amplifier(self) -> None:
        """A large drift saturates it. The beats fade, and return as it decays."""
        rng = self._rng
        length = int(between(180, 700, self._rng))
        start, times = self._place(length), np.arange(len(self), dtype=float)
        rise, decay = between(4, 60, rng), length * rng.uniform(0.3, 1)
        since = (times - start).clip(0)
        drift = (since / rise).clip(max=1) ** 2 * np.exp(-(since - rise).clip(0) / decay)
        faded = np.minimum(since, start + length - times).clip(0, 15) / 15
        level = np.median(self.signal[start : start + length])
        self.signal += faded * rng.uniform(0.93, 1) * (level - self.signal)
        self.signal += drift * between(0.6, 4, rng) * rng.choice([-1, 1])
        self._lose(slice(start + 5, start + length - 5))

    def go_flat(self) -> None:
        where = self._stretch()
        self.signal[where] = (
            self.signal[where.start] + self._rng.choice([0, 5]) * self._rng.normal()
        )
        self.states[where] = Quality.FLAT
        self.unsure[max(where.start - 24, 0) : where.stop + 24] = True
        self._drop_beats(where.start, where.stop)

    def ruin(self) -> None:
        """Noise with no ECG in it, or far too little to find."""
        rng, where = self._rng, self._stretch()
        length, draw = where.stop - where.start, rng.random()
        if draw < 0.3:
            noise = self._bank.mixed(length, rng)
            noise = noise / (np.diff(noise).std() + 1e-9)
        else:
            noise = noises.garbage(length, rng)
        loudness = between(0.05, 20, rng)
        self.signal[where] = self.signal[where] * (loudness > 0.5) * rng.choice([0, 1])
        self.signal[where] += noise * loudness
        self._lose(where)

    def become_another_channel(self) -> None:
        self.signal = noises.pulse_wave(len(self), self._rng) * self._rng.choice([-1, 1, 1])
        self.states[:], self.unsure[:] = Quality.READABLE, False
        self._lose(slice(0, len(self)))

    def widths(self, where: slice) -> Array:
        """Of the complexes there before they were spoiled: about 2 if narrow, and 4 if wide."""
        signal, places = self._unspoiled
        places = places[(places >= where.start) & (places < where.stop)].astype(int)
        around = signal[(places[:, None] + np.arange(-12, 13)).clip(0, len(self) - 1)]
        return np.asarray(around.std(axis=1) / (np.diff(around).std(axis=1) + 1e-9))

    def cycles(self) -> Array:
        """At each sample, the time between the beats around it, smoothed over a few."""
        if len(self.places) < 5:
            return np.full(len(self), np.inf)
        spans = (self.places[4:] - self.places[:-4]) / 4
        return np.interp(np.arange(len(self)), self.places[2:-2], spans)

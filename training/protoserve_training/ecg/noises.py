"""All that is no heartbeat, at 125 Hz: recorded noise, and imitations of what was not recorded."""

from functools import cache

import numpy as np
from scipy.signal import butter, lfilter

from protoserve._core.arrays import Array
from protoserve.bundle.pipeline import Pipeline
from protoserve.kinds.beat import FS
from protoserve_training.ecg.corpus import NOISE_FS, Corpus, Part
from protoserve_training.ecg.patients import resampled
from protoserve_training.ecg.rhythms import between

_SPIKE_SAMPLES, _SPIKE_PLACE = 40, 12
_SPIKE_KINDS, _SPIKE_PHASES = 150, 8


def band_noise(length: int, low_hz: float, high_hz: float, rng: np.random.Generator) -> Array:
    """Noise of unit deviation between two frequencies."""
    size = 1 << (length - 1).bit_length()
    hz = np.fft.rfftfreq(size, 1 / FS) + 1e-6
    gain = 1 / np.sqrt((1 + (low_hz / hz) ** 6) * (1 + (hz / high_hz) ** 6))
    noise = np.fft.irfft(np.fft.rfft(rng.normal(size=size)) * gain)[:length]
    return np.asarray(noise / noise.std())


@cache
def _high_pass(decihertz: int, order: int) -> tuple[Array, Array]:
    numerator, denominator = butter(order, decihertz / 10, "highpass", fs=FS)
    return numerator, denominator


def high_passed(signal: Array, rng: np.random.Generator) -> Array:
    """Through a recorder's input filter, which makes a step decay or ring."""
    taps = _high_pass(int(between(1, 15, rng)), int(rng.integers(1, 4)))
    return np.asarray(lfilter(*taps, signal - signal[0]))


def step_response(length: int, rng: np.random.Generator) -> Array:
    """An electrode that makes or loses contact, with a height of 1."""
    rise = (np.arange(length) / between(1, 12, rng)).clip(max=1)
    return np.asarray(high_passed(rise, rng) * (np.arange(length)[::-1] / 40).clip(max=1))


def swing(length: int, rng: np.random.Generator) -> Array:
    """A device that settles, or a hand that moves: a slow burst with a height of about 1."""
    low_hz = between(0.7, 3.5, rng)
    fade = np.sin(np.linspace(0, np.pi, length)).clip(0) ** rng.uniform(0.5, 2)
    return np.asarray(band_noise(length, low_hz, low_hz * rng.uniform(1.2, 3), rng) * fade / 2)


def pulse_wave(length: int, rng: np.random.Generator, shortest_s: float = 0.36) -> Array:
    """A channel that is no ECG: a plethysmogram, a blood pressure or, when slow, breathing."""
    cycle = FS * (between(shortest_s, 1.3, rng) if rng.random() < 0.85 else between(1.5, 5, rng))
    pace = np.exp(band_noise(length, 0.05, 0.5, rng) * rng.uniform(0, 0.1))
    phase = np.cumsum(pace) / cycle % 1
    rise, fall = rng.uniform(0.09, 0.35), rng.uniform(0.2, 0.9)
    decay = (np.exp((rise - phase) / fall) - np.exp((rise - 1) / fall)) / -np.expm1(
        (rise - 1) / fall
    )
    wave = np.where(phase < rise, np.sin(phase / rise * np.pi / 2) ** 2, decay)
    for height in (rng.uniform(0, 0.4), -rng.uniform(0, 0.25)):  # the dicrotic wave and notch
        place, width = rise + rng.uniform(0.1, 0.35), rng.uniform(0.03, 0.12)
        wave += height * np.exp(-0.5 * ((phase - place) / width) ** 2)
    wave *= 1 + band_noise(length, 0.1, 0.4, rng) * rng.uniform(0, 0.15)
    smooth = np.hanning(int(rng.integers(3, 12)))
    wave = np.convolve(wave, smooth / smooth.sum(), "same")
    return np.asarray(wave + rng.normal(size=length) * between(0.0005, 0.01, rng))


def brain_waves(length: int, rng: np.random.Generator) -> Array:
    """An EEG: a rhythm from theta to beta over a slower background, and perhaps blinks."""
    low_hz = between(6.5, 20, rng)
    waves = band_noise(length, low_hz, low_hz * rng.uniform(1.1, 1.6), rng)
    waves += band_noise(length, 0.5, between(2, 35, rng), rng) * between(0.05, 2, rng)
    for place in rng.uniform(0, length, rng.poisson(length / FS / 3)):
        blink = np.exp(-0.5 * ((np.arange(length) - place) / rng.uniform(5, 16)) ** 2)
        waves += blink * between(1, 12, rng)
    return np.asarray(waves * rng.choice([-1, 1]))


def garbage(length: int, rng: np.random.Generator) -> Array:
    """What a broken channel gives, with slopes of unit deviation."""
    low, draw = rng.choice([0.1, 0.5, 2, 5, 10]), rng.random()
    high = 36 if rng.random() < 0.5 else rng.uniform(max(4 * low, 12), 45)
    noise = band_noise(length, low, high, rng)
    if draw < 0.15:  # an amplifier that swings from rail to rail
        noise = np.convolve((noise * 10).clip(-1, 1), [0.25, 0.5, 0.25], "same")
    elif draw < 0.25:  # the same, more slowly
        noise = np.sign(band_noise(length, 0.1, between(0.5, 8, rng), rng))
        noise = np.convolve(noise, [0.25, 0.5, 0.25], "same") + rng.normal(size=length) / 300
    elif draw < 0.5:  # a drifting electrode
        noise = noise.cumsum() - np.linspace(0, noise.sum(), length)
    elif draw < 0.57:  # hum
        noise = np.sin(np.arange(length) * rng.uniform(0.7, 2)) + noise * rng.uniform(0, 0.3)
    return np.asarray(noise / (np.diff(noise).std() + 1e-9))


def _spike_shapes(settings: Pipeline) -> Array:
    """(kind, phase, sample): a pulse of a millisecond or two, as recorders pass it on."""
    rng, shapes = np.random.default_rng(0), []
    for _ in range(_SPIKE_KINDS):
        times_ms = np.arange(_SPIKE_SAMPLES * 8) - 8.0 * _SPIKE_PLACE
        width_ms, rebound = between(0.6, 2.2, rng), rng.choice([0, rng.uniform(0, 0.9)])
        lag_ms, tail, tail_ms = rng.uniform(2, 8), rng.choice([0, 0.03]), between(10, 60, rng)
        for phase_ms in range(_SPIKE_PHASES):
            since = times_ms - phase_ms
            pulse = np.exp(-0.5 * (since / width_ms) ** 2)
            pulse -= rebound * np.exp(-0.5 * ((since - lag_ms) / width_ms) ** 2)
            pulse -= tail * (since > 0) * np.exp(-since.clip(0) / tail_ms)
            shapes.append(resampled(pulse, 1000, settings)[0])
    stacked = np.reshape(shapes, (_SPIKE_KINDS, _SPIKE_PHASES, -1))
    return np.asarray(stacked / np.abs(stacked).max(axis=(1, 2), keepdims=True))


class Noises:
    """Without `nstdb`, filtered random noise stands in for the recorded kinds."""

    def __init__(self, corpus: Corpus, part: Part, settings: Pipeline) -> None:
        rng = np.random.default_rng(0)
        self._spikes = _spike_shapes(settings)
        self._kinds = {
            name: np.concatenate([resampled(one, NOISE_FS, settings)[0] for one in both])
            for name, both in corpus.noises(part).items()
        }
        for name, band in {"em": (1, 10), "ma": (8, 35), "bw": (0.05, 0.6)}.items():
            self._kinds.setdefault(name, band_noise(1 << 18, *band, rng))
        for name, noise in self._kinds.items():  # to a unit deviation within each second
            seconds = noise[: len(noise) // FS * FS].reshape(-1, FS)
            self._kinds[name] = noise / np.sqrt(np.median(seconds.var(axis=1)))

    def recorded(self, kind: str, length: int, rng: np.random.Generator) -> Array:
        """A stretch at another speed, which may run backwards or be upside down."""
        noise, speed = self._kinds[kind], between(0.7, 1.5, rng) * rng.choice([-1, 1, 1, 1])
        times = (rng.uniform(0, len(noise)) + speed * np.arange(length)) % (len(noise) - 1)
        whole = times.astype(int)
        values = noise[whole] + (times - whole) * (noise[whole + 1] - noise[whole])
        return np.asarray((values - values.mean()) * rng.choice([-1, 1]))

    def mixed(self, length: int, rng: np.random.Generator) -> Array:
        """Mostly electrode motion, which is the kind that looks like beats."""
        motion, muscle, wander = (self.recorded(kind, length, rng) for kind in ("em", "ma", "bw"))
        shares = np.vstack([np.eye(3), rng.dirichlet([1, 1, 1]) ** 0.5])
        a, b, c = shares[rng.choice(4, p=[0.55, 0.15, 0.05, 0.25])]
        return np.asarray(a * motion + b * muscle + 2 * c * wander)

    def add_spikes(
        self, signal: Array, places: Array, height: float, rng: np.random.Generator
    ) -> None:
        """A pacemaker's. Sampling catches more of some than of others."""
        shapes = self._spikes[rng.integers(_SPIKE_KINDS)] * height * rng.choice([-1, 1])
        unevenness = rng.choice([0, 0.3])
        for place in places[(places > _SPIKE_PLACE) & (places < len(signal) - _SPIKE_SAMPLES)]:
            start, shape = int(place) - _SPIKE_PLACE, shapes[int(place % 1 * _SPIKE_PHASES)]
            signal[start : start + _SPIKE_SAMPLES] += shape * np.exp(rng.normal() * unevenness)

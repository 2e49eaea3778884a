"""Noise and artefacts, recorded and made up. Each has a standard deviation of about 1."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import butter, lfilter

from protoserve._core.arrays import Array
from protoserve.kinds.beat import FS

Rng = np.random.Generator


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def wandering(rng: Rng, length: int, period: float) -> Array:
    """A line through random values that lie `period` samples apart."""
    knots = rng.normal(size=int(length / period) + 2)
    return np.asarray(np.interp(np.arange(length) / period, np.arange(len(knots)), knots))


def oscillation(rng: Rng, length: int, hertz: float, unrest: float) -> Array:
    """A wave whose pace and height wander by the share `unrest`."""
    pace = hertz * np.exp(unrest * wandering(rng, length, FS * rng.uniform(0.2, 1)))
    phase = 2 * np.pi * np.cumsum(pace) / FS
    overtone = rng.uniform(0, 0.6) ** 2 * np.sin(2 * phase + rng.uniform(0, 2 * np.pi))
    height = np.exp(2 * unrest * wandering(rng, length, FS * rng.uniform(0.3, 1.5)))
    return np.asarray(1.4 * height * (np.sin(phase) + overtone))


def hiss(rng: Rng, length: int) -> Array:
    """From white to brown, and below the resampler's cutoff."""
    coloured = lfilter(
        [1, 2, 1], [1, -rng.choice([-0.3, 0, 0.5, 0.9, 0.99])], rng.normal(size=length)
    )
    return np.asarray(coloured / coloured.std())


def step_response(rng: Rng, length: int, slowest: float = 120) -> Array:
    """A jolt of an electrode, through an amplifier's high-pass filter. Its height is 1."""
    times = np.arange(length) / log_uniform(rng, slowest / 40, slowest)
    rise = np.minimum(np.arange(length) / log_uniform(rng, 1, 12 + slowest / 100), 1)
    return np.asarray(rise * np.exp(-times) * np.cos(times * rng.choice([0, 1])))


def _pulse_wave(rng: Rng, length: int) -> Array:
    """As of blood pressure or a finger's plethysmogram: a quick rise, a slow fall and an echo."""
    hertz = log_uniform(rng, 0.8, 2.8)
    phase = (
        np.cumsum(hertz * np.exp(log_uniform(rng, 0.005, 0.06) * wandering(rng, length, FS))) / FS
    )
    rise = rng.uniform(0.09, 0.25) * hertz**0.6
    times = np.linspace(0, 2, 200, endpoint=False)
    beat = (times / rise * np.exp(1 - times / rise)) ** log_uniform(rng, 2, 12)
    beat += log_uniform(rng, 0.05, 0.5) * np.roll(beat, rng.integers(30, 60))
    beat += rng.uniform(0, 0.7) * (1 - np.exp(-times / rise)) * np.exp(-1.5 * times)
    wave = np.interp(phase % 1, times[:100], beat[:100] + beat[100:], period=1)
    strengths = np.exp(log_uniform(rng, 0.01, 0.5) * rng.normal(size=int(phase[-1]) + 1))
    wave = gaussian_filter1d(
        (wave - wave.min()) * strengths[phase.astype(int)], rng.uniform(0.8, 3)
    )
    wave = (wave - wave.mean()) / wave.std()
    breathing = oscillation(rng, length, rng.uniform(0.15, 0.8), 0.1) * log_uniform(rng, 0.03, 1)
    return np.asarray(wave * np.exp(breathing / 4) + breathing)


def _breathing(rng: Rng, length: int) -> Array:
    """It may rest between breaths, where the heart's own ripple shows."""
    wave = oscillation(rng, length, log_uniform(rng, 0.15, 0.8), 0.1)
    rests = gaussian_filter1d(wave.clip(min=rng.uniform(-2, 0.3)), 6)
    return np.asarray(rests + _pulse_wave(rng, length) * log_uniform(rng, 0.002, 0.1))


def _brain_waves(rng: Rng, length: int) -> Array:
    band = butter(1, rng.uniform(6, 12) * np.array([0.75, 1.35]), "bandpass", fs=FS)
    wave = lfilter(*band, rng.normal(size=length))
    return np.asarray(wave / wave.std() + hiss(rng, length) * rng.random())


def _sway(rng: Rng, length: int) -> Array:
    """As wide and smooth as VT, but slower and with no rhythm to it."""
    smooth = gaussian_filter1d(rng.normal(size=length), log_uniform(rng, 7, 30))
    return np.asarray(smooth / smooth.std())


def _rail_to_rail(rng: Rng, length: int) -> Array:
    levels = np.sign(wandering(rng, length, log_uniform(rng, 3, 60)))
    return np.convolve(levels, [0.25, 0.5, 0.25], "same")


class Noises:
    def __init__(self, recorded: dict[str, list[Array]]) -> None:
        """`recorded` has the channels of each kind, at 125 Hz. It may be empty."""
        self._recorded = {
            kind: [(one - one.mean()) / one.std() for one in channels]
            for kind, channels in recorded.items()
        }

    def of_kind(self, rng: Rng, length: int, kind: str) -> Array:
        if not (channels := self._recorded.get(kind)):
            return hiss(rng, length)
        channel = channels[rng.integers(len(channels))]
        places = rng.integers(len(channel)) + np.arange(length) * rng.uniform(0.75, 1.4)
        places = np.abs(places % (2 * len(channel) - 4) - len(channel) + 2)  # there and back
        whole = places.astype(int)
        noise = channel[whole] + (places - whole) * (channel[whole + 1] - channel[whole])
        return np.asarray((noise - noise.mean()) * rng.choice([-1, 1]))

    def beside_beats(self, rng: Rng, length: int) -> Array:
        kinds = ["em", "em", "em", "ma", "bw", "hand-held", "hand-held", "hiss"]
        return self.of_kind(rng, length, kinds[rng.integers(len(kinds))])

    def faint(self, rng: Rng, length: int) -> Array:
        """What remains in a standstill, against a QRS of 1."""
        muscle = self.of_kind(rng, length, "ma" if rng.random() < 0.6 else "hiss")
        wander = self.of_kind(rng, length, "bw") * log_uniform(rng, 0.003, 0.1)
        return np.asarray(muscle * log_uniform(rng, 0.002, 0.035) + wander * (rng.random() < 0.7))

    def without_ecg(self, rng: Rng, length: int) -> Array:
        draw = rng.random()
        if draw < 0.5:
            return self.of_kind(rng, length, str(rng.choice(["em", "em", "em", "em", "ma", "bw"])))
        if draw < 0.59:
            return hiss(rng, length) if draw < 0.57 else _brain_waves(rng, length)
        if draw < 0.64:
            return _rail_to_rail(rng, length)
        if draw < 0.81:
            slow = _pulse_wave(rng, length) + _sway(rng, length) * log_uniform(rng, 0.02, 1.5)
        elif draw < 0.85:
            slow = _sway(rng, length)
        elif draw < 0.91:
            slow = _breathing(rng, length)
        else:  # blinks or jolts
            slow = np.zeros(length)
            gaps = np.where(
                rng.random(20) < 0.7, rng.uniform(35, 90, 20), rng.exponential(6 * FS, 20)
            )
            for start in gaps.cumsum()[gaps.cumsum() < length].astype(int):
                bump = np.hanning(rng.integers(20, 60))[: length - start]
                slow[start : start + len(bump)] += 3 * bump
            slow += rng.choice([hiss, _brain_waves])(rng, length) * log_uniform(rng, 0.03, 0.5)
        return slow + hiss(rng, length) * log_uniform(rng, 0.001, 0.04)

"""Made-up rhythms: the interval before each beat, and its class."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from protoserve._core.arrays import Array
from protoserve_training.ecg.patients import F, N, Q, S, V


class Rhythm(NamedTuple):
    intervals_s: Array
    labels: Array
    fibrillating: Array  # which beats have no P wave for that reason, or for flutter
    flutter_waves: Array  # in each interval

    def then(self, other: "Rhythm") -> "Rhythm":
        return Rhythm._make(map(np.concatenate, zip(self, other, strict=True)))


Maker = Callable[[int, np.random.Generator], Rhythm]


def between(low: float, high: float, rng: np.random.Generator) -> float:
    """Evenly in the logarithm."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _plain(intervals_s: Array | list[float], labels: Array | list[int] | int) -> Rhythm:
    none = np.zeros(len(intervals_s), int)
    return Rhythm(np.array(intervals_s), none + labels, none.astype(bool), none)


def _cycles(count: int, rng: np.random.Generator) -> Array:
    """The sinus node's own intervals: they drift, follow the breath, and may race in exercise."""
    beats = np.arange(count)
    drift = gaussian_filter1d(rng.normal(size=count), 12) * rng.uniform(0.1, 0.8)
    depth = rng.choice([0.01, 0.02, 0.04, 0.08, 0.13], p=[0.3, 0.25, 0.2, 0.15, 0.1])
    breathing = np.sin(2 * np.pi * beats / rng.uniform(3, 9) + rng.uniform(0, 7)) * depth
    jitter = rng.normal(size=count) * rng.uniform(0.005, 0.03)
    resting_s, effort = between(0.52, 1.5, rng), np.zeros(count)
    if rng.random() < 0.25:
        rising = ((beats - rng.uniform(0, count)) / rng.uniform(8, 60)).clip(0, 1)
        falling = ((beats - rng.uniform(0.5, 2) * count) / rng.uniform(20, 80)).clip(0, 1)
        effort = rising * (1 - falling)
    level = np.log(resting_s) + effort * np.log(between(0.33, resting_s, rng) / resting_s)
    return np.asarray(np.exp(level + (drift + breathing + jitter) * (1 - 0.7 * effort)))


def sinus(count: int, rng: np.random.Generator) -> Rhythm:
    """With ectopic beats, alone and in short runs."""
    cycle_s = _cycles(count, rng)
    atrial, ventricular, pauses = (
        rng.choice(p) for p in ([0, 0.03, 0.1, 0.4], [0, 0.03, 0.1, 0.3], [0, 0, 0.02])
    )
    early_s, early_v = rng.uniform(0.5, 0.8), rng.uniform(0.5, 0.9)
    run_share, run_length = rng.choice([0, 0.2, 0.7]), rng.choice([2, 4, 10, 20])
    fusing = rng.choice([0, 0, 0.5])
    intervals: list[float] = []
    labels: list[int] = []
    while len(labels) < count:
        cycle, draw = cycle_s[len(labels)], rng.random()
        if draw < atrial:
            length = 1 + rng.geometric(1 / run_length) if rng.random() < run_share else 1
            coupling = cycle * early_s * rng.normal(1, 0.05, length)
            intervals += [*coupling.clip(0.32, 0.87 * cycle), cycle * rng.uniform(0.98, 1.3)]
            labels += [S] * length + [N]
        elif draw < atrial + ventricular:
            length = rng.choice([1, 2, 4], p=[0.85, 0.1, 0.05])
            coupling = (cycle * early_v * rng.normal(1, 0.06, length)).clip(0.32, 0.92 * cycle)
            squeezed = length == 1 and cycle > 0.9 and rng.random() < 0.15
            pause = max(1.1 * cycle - coupling[0], 0.42) if squeezed else 2 * cycle - coupling[0]
            intervals += [*coupling, pause]
            labels += [V] * length + [N]
        elif draw < atrial + ventricular * (1 + fusing):
            intervals += [cycle * rng.uniform(0.93, 1.01), cycle * rng.uniform(1, 1.06)]
            labels += [F, N]
        else:
            intervals.append(cycle * (rng.uniform(1.4, 2.2) if rng.random() < pauses else 1))
            labels.append(N)
    return _plain(intervals, labels)


def undisturbed(count: int, rng: np.random.Generator) -> Rhythm:
    return _plain(_cycles(count, rng), N)


def breathing(count: int, rng: np.random.Generator) -> Rhythm:
    """A young heart's sinus arrhythmia: it speeds up over a few beats, and slows at once."""
    phase = np.cumsum(np.exp(rng.normal(0, 0.2, count))) / rng.uniform(3.5, 9) * 2 * np.pi
    swing = np.sin(phase) + rng.uniform(0, 0.5) * np.sin(2 * phase)
    depth = rng.uniform(0.05, 0.2) * np.exp(gaussian_filter1d(rng.normal(size=count), 5))
    steady = regular(count, between(0.65, 1.3, rng), N, rng)
    return steady._replace(intervals_s=steady.intervals_s * np.exp(depth * swing))


def exercise(count: int, rng: np.random.Generator) -> Rhythm:
    """A sinus rate that rises smoothly, and stays up."""
    resting_s = between(0.55, 1.1, rng)
    rising = ((np.arange(count) - rng.uniform(15, 60)) / between(10, 70, rng)).clip(0, 1)
    steady = regular(count, resting_s, N, rng)
    fastest = between(0.33, 0.8 * resting_s, rng) / resting_s
    return steady._replace(intervals_s=steady.intervals_s * fastest**rising)


def tachycardia(count: int, rng: np.random.Generator) -> Rhythm:
    """Ventricular from the start, so that there is no usual beat to set it against."""
    return regular(count // 2, between(0.22, 0.4, rng), V, rng)


def sick_sinus(count: int, rng: np.random.Generator) -> Rhythm:
    """A slow sinus node and many atrial beats. Only their P waves tell it from a heart block."""
    cycle_s, chance = between(1, 2.3, rng), rng.choice([0.2, 0.6, 0.9])
    early_s, run_length = min(between(0.5, 0.9, rng), 0.7 * cycle_s), between(1, 10, rng)
    intervals: list[float] = []
    labels: list[int] = []
    while len(labels) < count:
        length = rng.geometric(1 / run_length) * (rng.random() < chance)
        intervals += [cycle_s * rng.uniform(0.9, 1.25), *(early_s * rng.normal(1, 0.04, length))]
        labels += [N] + [S] * length
    return _plain(intervals, labels)


def atrial_runs(count: int, rng: np.random.Generator) -> Rhythm:
    """Bursts of atrial tachycardia, which is uneven, and may warm up or cool down."""
    cycle_s, chance = between(0.55, 1.2, rng), rng.choice([0.04, 0.1, 0.25])
    early_s = rng.uniform(max(0.42 * cycle_s, 0.32), min(0.75 * cycle_s, 0.6))
    run_length, unrest = between(2, 25, rng), rng.uniform(0.02, 0.1)
    whole = regular(20, cycle_s, N, rng)
    while len(whole.labels) < count:
        length = 1 + int(rng.geometric(1 / run_length))
        trend = np.linspace(-1, 1, length) * rng.normal(0, 0.08)
        run_s = early_s * np.exp(trend + unrest * rng.normal(size=length))
        after = regular(int(rng.geometric(chance)), cycle_s, N, rng)
        after.intervals_s[0] *= rng.uniform(1, 1.4)
        whole = whole.then(_plain(run_s.clip(0.28, 0.85 * cycle_s), S)).then(after)
    return whole


def barely_early(count: int, rng: np.random.Generator) -> Rhythm:
    """Atrial beats that only just precede a steady sinus node, often as bigeminy."""
    steady = regular(count, between(0.55, 1.2, rng), N, rng)
    chance, coupling = rng.choice([0.05, 0.3, 0.9]), rng.uniform(0.76, 0.88)
    early = (np.arange(count) % rng.choice([2, 2, 3]) == 1) & (rng.random(count) < chance)
    pauses = np.where(np.roll(early, 1), rng.uniform(1, 1.12), 1)
    return _plain(steady.intervals_s * np.where(early, coupling, pauses), np.where(early, S, N))


def blocked(count: int, rng: np.random.Generator) -> Rhythm:
    """Second-degree block: now and then, or for a while, every other P wave has no QRS."""
    flips = rng.random(count) < rng.choice([0.03, 0.1, 0.5])
    cycle_s = between(0.6, 1.1, rng) * np.exp(gaussian_filter1d(rng.normal(size=count), 4) / 10)
    return _plain(cycle_s * np.where(flips.cumsum() % 2, rng.uniform(1.75, 2), 1), N)


def arrests(count: int, rng: np.random.Generator) -> Rhythm:
    """A steady sinus rhythm that stops for some seconds. The beats that follow are not early."""
    cycle_s = regular(count, between(0.55, 1.1, rng), N, rng).intervals_s
    stops = rng.random(count) < rng.choice([0.015, 0.04])
    return _plain(np.where(stops, rng.uniform(2, 8, count), cycle_s), N)


def fibrillation(count: int, rng: np.random.Generator) -> Rhythm:
    spread = rng.normal(size=count) * rng.uniform(0.12, 0.3)
    intervals = (between(0.42, 1.15, rng) * np.exp(spread)).clip(min=0.28)
    ventricular = rng.random(count) < rng.choice([0, 0.05, 0.15, 0.25])
    intervals[ventricular] = (intervals[ventricular] * 0.75).clip(min=0.33)
    labels = np.where(ventricular, V, N)
    return Rhythm(intervals, labels, np.ones(count, bool), np.zeros(count, int))


def flutter(count: int, rng: np.random.Generator) -> Rhythm:
    """Every second to sixth atrial wave is conducted, and the ratio keeps changing."""
    lowest = int(rng.integers(2, 5))
    ratios = rng.choice(lowest + np.arange(3), count, p=rng.dirichlet([3, 2, 2]))
    changes = rng.random(count) < between(0.25, 1, rng)
    ratios = ratios[np.maximum.accumulate(np.arange(count) * changes)]
    # The sooner a wave follows the last conducted one, the longer the AV node holds it.
    delays_s = rng.uniform(0, 0.07) * (lowest / ratios) ** 2 + rng.normal(0, 0.012, count)
    intervals = ratios * rng.uniform(0.17, 0.26) + np.diff(delays_s, prepend=delays_s[0])
    return Rhythm(intervals, np.full(count, N), np.ones(count, bool), ratios)


def regular(count: int, cycle_s: float, label: int, rng: np.random.Generator) -> Rhythm:
    unrest = gaussian_filter1d(rng.normal(size=count), 3) + rng.normal(size=count) / 2
    return _plain(cycle_s * np.exp(unrest * rng.uniform(0.002, 0.04)), label)


def extreme(count: int, rng: np.random.Generator) -> Rhythm:
    """Steady, at the ends of the range of 20 to 300 a minute."""
    cycle_s = between(0.19, 0.45, rng) if rng.random() < 0.65 else between(1.4, 3.1, rng)
    return regular(count, cycle_s, N, rng)


def sustained(count: int, rng: np.random.Generator) -> Rhythm:
    """Long runs of ventricular or supraventricular beats, which start and stop at once."""
    cycle_s = between(0.6, 1.2, rng)
    whole = regular(int(rng.integers(8, max(count // 3, 9))), cycle_s, N, rng)
    ventricular = rng.random() < 0.75
    while len(whole.labels) < count:
        if not ventricular:
            run = regular(int(between(6, 50, rng)), between(0.2, 0.6 * cycle_s, rng), S, rng)
        elif rng.random() < 0.85:
            run = regular(int(between(5, count + 6, rng)), between(0.22, 0.62, rng), V, rng)
        else:
            run = regular(int(between(5, count + 6, rng)), cycle_s * rng.uniform(0.8, 1.4), V, rng)
        after = regular(int(between(3, 60, rng)), cycle_s, N, rng)
        after.intervals_s[0] *= rng.uniform(1, 1.6)
        whole = whole.then(run).then(after)
    return whole


def idioventricular(count: int, rng: np.random.Generator) -> Rhythm:
    """A ventricular focus takes over at about the sinus node's rate, and keeps it up."""
    cycle_s = between(0.6, 1.2, rng)
    before = regular(int(rng.integers(15, 40)), cycle_s, N, rng)
    return before.then(regular(count, cycle_s * rng.uniform(0.8, 1.4), V, rng))


def paced(count: int, rng: np.random.Generator) -> Rhythm:
    """A ventricular pacemaker that fires always, or whenever the heart is slower than it."""
    cycle_s = between(0.65, 1.2, rng)
    own = (rng.random(count) < rng.choice([0, 0.03, 0.2])).cumsum() % 2 == 1
    ectopic = rng.random(count) < rng.choice([0, 0.05])
    early = np.where(ectopic, rng.uniform(0.5, 0.8), np.where(own, rng.uniform(0.8, 0.95), 1))
    labels = np.where(ectopic, V, np.where(own, N, Q))
    return _plain(cycle_s * early * rng.normal(1, 0.006, count), labels)


def any_rhythm(shares: dict[Maker, float], count: int, rng: np.random.Generator) -> Rhythm:
    weights = np.array(list(shares.values()))
    return list(shares)[rng.choice(len(shares), p=weights / weights.sum())](count, rng)

"""When the atria and the ventricles fire, in each rhythm. Times are in samples at 125 Hz."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from protoserve.kinds.beat import FS
from protoserve.kinds.rhythm import KINDS
from protoserve_training.ecg.data import segments as label
from protoserve_training.ecg.data.noises import Rng, log_uniform, wandering
from protoserve_training.ecg.data.segments import Segment, frames_of

_SOONEST = 0.32 * FS  # after the beat before, for an early one


class Shape(IntEnum):
    """Of a complex."""

    USUAL = 0
    ABERRANT = 1
    ECTOPIC = 2
    OTHER_ECTOPIC = 3
    FUSION = 4
    PACED = 5
    BUNDLE_BRANCH = 6


class Atrial(NamedTuple):
    time: float
    ectopic: bool = False
    blocked: bool = False


class Ventricular(NamedTuple):
    time: float
    classes: int = label.N
    shape: Shape = Shape.USUAL
    p_wave: int = 0  # whether one leads it


class Waves(NamedTuple):
    """A stretch of fibrillation or flutter."""

    start: float
    end: float
    kind: str  # "fibrillation", "flutter" or "VF"
    period: float = 0


class Heart:
    """Each rhythm goes on from `now`, the time of the next sinus P wave, until about `end`."""

    def __init__(self, segment: Segment, pr: float, rng: Rng) -> None:
        self.rng, self._tracks = rng, segment.tracks
        self.atria: list[Atrial] = []
        self.ventricles: list[Ventricular] = []
        self.waves: list[Waves] = []
        self.now = -rng.uniform(0, FS)
        self.pr = pr + (rng.uniform(0, 22) if rng.random() < 0.2 else 0)
        self.cycle = FS * log_uniform(rng, 0.5, 1.45)
        times = np.arange(segment.length + 20 * FS)
        depth = rng.choice([0.01, 0.03, 0.06, 0.12, 0.2], p=[0.3, 0.3, 0.2, 0.12, 0.08])
        breaths = times / (FS * rng.uniform(3, 9)) + 0.2 * wandering(rng, len(times), 6 * FS)
        drift = wandering(rng, len(times), FS * rng.uniform(4, 20)) * log_uniform(rng, 0.01, 0.2)
        self._pace = np.exp(depth * np.sin(2 * np.pi * breaths) + drift)
        self._jitter = log_uniform(rng, 0.004, 0.025)

    @property
    def last_beat(self) -> float:
        return self.ventricles[-1].time if self.ventricles else self.now + self.pr - self.cycle

    def next_cycle(self) -> float:
        pace = self._pace[min(max(int(self.now), 0), len(self._pace) - 1)]
        return float(self.cycle * pace * self.rng.normal(1, self._jitter))

    def mark(self, start: float, end: float, **tracks: int) -> None:
        for name, value in tracks.items():
            self._tracks[name][frames_of(start, end)] = value

    def allow(self, start: float, end: float, track: str, classes: int) -> None:
        self._tracks[track][frames_of(start, end)] |= classes

    def conduct(self, classes: int = label.N, shape: Shape = Shape.USUAL, late: float = 0) -> None:
        """A P wave now, and its beat."""
        self.atria.append(Atrial(self.now, ectopic=classes == label.S))
        self.ventricles.append(Ventricular(self.now + self.pr + late, classes, shape, 1))

    def sinus_alone(self, end: float, blocked: bool = False) -> None:
        """The atria go on, whatever the ventricles do."""
        while self.now < end:
            self.atria.append(Atrial(self.now, blocked=blocked))
            self.now += self.next_cycle()

    def run(self, first: float, end: float, interval: float, beat: Ventricular) -> None:
        """At least three beats."""
        unrest, count, time = self.rng.uniform(0.003, 0.05), 0, first
        while time < end or count < 3:
            self.ventricles.append(beat._replace(time=time))
            time += interval * self.rng.normal(1, unrest)
            count += 1

    def resume(self) -> None:
        """The sinus node starts afresh."""
        self.now = self.last_beat + self.cycle * self.rng.uniform(0.95, 1.6) - self.pr


def _early_atrial(heart: Heart, cycle: float, coupling: float) -> None:
    heart.now += max(cycle * coupling, _SOONEST)
    draw = heart.rng.random()
    if draw < 0.05 and coupling < 0.62:  # too early to be conducted, which is no block
        heart.atria.append(Atrial(heart.now, ectopic=True))
    else:
        heart.conduct(label.S, Shape.ABERRANT if draw > 0.92 and coupling < 0.7 else Shape.USUAL)
    heart.now += cycle * heart.rng.uniform(1, 1.25)


def _early_ventricular(heart: Heart, cycle: float, coupling: float) -> None:
    rng = heart.rng
    time, draw = heart.last_beat + max(cycle * coupling, _SOONEST), rng.random()
    shape = Shape.ECTOPIC if rng.random() < 0.85 else Shape.OTHER_ECTOPIC
    heart.now += cycle
    if draw < 0.04:
        heart.conduct(label.F, Shape.FUSION, late=-rng.uniform(0, 5))
        heart.now += cycle
        return
    heart.ventricles.append(Ventricular(time, label.V, shape))
    if draw > 0.9:
        heart.ventricles.append(Ventricular(time + FS * rng.uniform(0.33, 0.6), label.V, shape))
    heart.sinus_alone(heart.last_beat + 0.42 * FS - heart.pr)


def sinus(heart: Heart, end: float) -> None:
    """With or without early beats."""
    rng = heart.rng
    atrial, ventricular = rng.choice([0, 0, 0, 0.05, 0.15, 0.4]), rng.choice([0, 0, 0, 0.05, 0.2])
    every = rng.choice([0, 1, 2], p=[0.86, 0.08, 0.06])  # bigeminy and trigeminy
    patterned = _early_atrial if rng.random() < 0.5 else _early_ventricular
    coupling, count = rng.uniform(0.5, 0.84), 0
    while heart.now < end:
        cycle, draw = heart.next_cycle(), rng.random()
        heart.conduct()
        count += 1
        if every and count % every == 0:
            patterned(heart, cycle, coupling * rng.uniform(0.96, 1.04))
        elif draw < atrial + ventricular:
            early = _early_atrial if draw < atrial else _early_ventricular
            early(heart, cycle, coupling * rng.uniform(0.94, 1.06))
        else:
            heart.now += cycle * (rng.uniform(1.6, 4) if draw > 0.995 else 1)


def other_rate(heart: Heart, end: float) -> None:
    """The sinus node at any rate, from a standstill's edge to an infant's."""
    limits_s = heart.rng.choice([(0.2, 0.34), (0.34, 0.5), (1.4, 3.2)], p=[0.28, 0.52, 0.2])
    heart.cycle = FS * log_uniform(heart.rng, *limits_s)
    heart.pr *= min(heart.cycle / (0.6 * FS), 1) ** heart.rng.uniform(0, 0.8)
    if heart.cycle < 0.5 * FS and heart.rng.random() < 0.4:  # its P waves ride on the T waves
        heart.pr = heart.cycle * heart.rng.uniform(0.33, 0.5)
    while heart.now < end:
        heart.conduct()
        heart.now += max(heart.next_cycle(), 0.195 * FS)


def changing_rate(heart: Heart, end: float) -> None:
    """As when someone stands up, runs or rests: by a few per cent a beat."""
    goal = FS * log_uniform(heart.rng, 0.33, heart.rng.choice([0.5, 1.2]))
    pace = heart.rng.uniform(0.012, 0.06)
    heart.cycle = heart.cycle if heart.ventricles else min(heart.cycle, FS)
    while heart.now < end:
        heart.conduct()
        heart.cycle *= np.clip(goal / heart.cycle, 1 - pace, 1 + pace)
        heart.now += heart.next_cycle()


def intermittent_bundle_branch_block(heart: Heart, end: float) -> None:
    """Beats that are on time, and follow their P waves, widen for a while."""
    rng = heart.rng
    shapes, lasting = [Shape.USUAL, Shape.BUNDLE_BRANCH], log_uniform(rng, 2, 30)
    heart.cycle = heart.cycle if heart.ventricles else FS * log_uniform(rng, 0.48, 1.1)
    shapes = shapes[:: rng.choice([-1, 1])]
    while heart.now < end:
        heart.conduct(shape=shapes[0])
        heart.now += heart.next_cycle()
        if rng.random() < 1 / lasting:
            shapes.reverse()


def exit_block(heart: Heart, end: float) -> None:
    """Every other P wave fails to appear. The beats that end this are on time."""
    while heart.now < end:
        heart.conduct()
        heart.now += 2 * heart.next_cycle()


def _atrial_run(heart: Heart, end: float, interval: float) -> None:
    first = len(heart.ventricles)
    beat = Ventricular(0, label.S, p_wave=label.UNKNOWN)
    heart.run(heart.last_beat + interval * heart.rng.uniform(1, 1.15), end, interval, beat)
    lead = min(heart.pr, 0.45 * interval)
    heart.atria += [Atrial(one.time - lead, ectopic=True) for one in heart.ventricles[first:]]


def svt(heart: Heart, end: float) -> None:
    interval = min(FS * log_uniform(heart.rng, 0.21, 0.65), 0.72 * heart.cycle)
    _atrial_run(heart, end, interval)
    heart.resume()


def sick_sinus(heart: Heart, end: float) -> None:
    """A slow sinus node, after each of whose beats an atrial focus fires a few times."""
    interval = FS * heart.rng.uniform(0.55, 0.9)
    while heart.now < end:
        heart.conduct()
        for _ in range(heart.rng.geometric(0.3)):
            heart.now += interval * heart.rng.normal(1, 0.04)
            heart.conduct(label.S)
        heart.now += FS * heart.rng.uniform(1.4, 2.8)


def junctional(heart: Heart, end: float) -> None:
    interval = heart.cycle * heart.rng.uniform(1, 1.4)
    heart.run(heart.last_beat + interval, end, interval, Ventricular(0))
    heart.resume()


def _ventricular_run(heart: Heart, end: float, interval: float) -> float:
    start = heart.last_beat + max(
        min(interval, heart.cycle * heart.rng.uniform(0.6, 1.3)), _SOONEST
    )
    first, draw = len(heart.ventricles), heart.rng.random()
    heart.run(start, end, interval, Ventricular(0, label.V, Shape.ECTOPIC))
    if draw < 0.4:
        heart.sinus_alone(heart.last_beat)
    elif draw < 0.6 and interval > 0.45 * FS:  # the atria keep step, and seem to lead
        lead = heart.pr * heart.rng.uniform(0.7, 1.2)
        heart.atria += [Atrial(one.time - lead) for one in heart.ventricles[first:]]
    heart.resume()
    return start


def vt(heart: Heart, end: float) -> None:
    """With no other beats to compare, a slow one cannot be told from a bundle branch block."""
    longest_s = 0.58 if heart.ventricles else 0.4
    start = _ventricular_run(heart, end, FS * log_uniform(heart.rng, 0.24, longest_s))
    heart.mark(start, heart.last_beat + 1, rhythm=label.VT, waves=label.VT_WAVES, p_known=0)
    heart.allow(start, start + FS, "rhythm", label.PLAIN)


def idioventricular(heart: Heart, end: float) -> None:
    _ventricular_run(heart, end, FS * log_uniform(heart.rng, 0.62, 1.6))


def vf(heart: Heart, end: float) -> None:
    start = heart.last_beat + 0.3 * FS
    heart.waves.append(Waves(start, end := max(end, start + 3 * FS), "VF"))
    heart.mark(start, end, rhythm=label.VT, waves=label.VF_WAVES, p_known=0, beats_known=0)
    heart.now = end + FS * heart.rng.uniform(0, 1)


def paced(heart: Heart, end: float) -> None:
    """At a fixed rate, or following the atria."""
    if heart.rng.random() < 0.5:
        while heart.now < end:
            heart.conduct(label.Q, Shape.PACED)
            heart.now += heart.next_cycle()
        return
    start, interval = heart.last_beat, FS * heart.rng.uniform(0.7, 1.1)
    for time in np.arange(start + interval, max(end, start + 3 * interval), interval).tolist():
        beat = Ventricular(time, label.Q, Shape.PACED, label.UNKNOWN)
        if heart.rng.random() < 0.04:
            beat = Ventricular(time - 0.35 * interval, label.V, Shape.ECTOPIC)
        heart.ventricles.append(beat)
    if heart.rng.random() < 0.5:
        heart.waves.append(Waves(start, heart.last_beat, "fibrillation"))
        heart.allow(start, heart.last_beat + 3 * FS, "rhythm", label.AF)
    else:
        heart.sinus_alone(heart.last_beat)
    heart.resume()


def _fibrillating(
    heart: Heart, end: float, kind: str, interval: Callable[[], float], period: float = 0
) -> None:
    rng, start = heart.rng, heart.last_beat + 0.3 * FS
    time = heart.last_beat + max(heart.cycle * rng.uniform(0.5, 0.85), _SOONEST)
    odd, end = rng.choice([0, 0, 0.05, 0.2]), max(end, time + 3 * FS)
    while time < end:
        draw = rng.random() / (odd + 1e-9)
        beat = Ventricular(time, shape=Shape.ABERRANT if draw < 1 else Shape.USUAL)
        heart.ventricles.append(Ventricular(time, label.V, Shape.ECTOPIC) if draw < 0.8 else beat)
        time += interval()
    heart.waves.append(Waves(start, heart.last_beat + 0.2 * FS, kind, period))
    heart.mark(start, heart.last_beat + 1, rhythm=label.AF, kind=KINDS.index(kind))
    heart.allow(start, start + FS, "rhythm", label.PLAIN)
    heart.resume()


def af(heart: Heart, end: float) -> None:
    mean, spread = FS * log_uniform(heart.rng, 0.34, 1.5), heart.rng.uniform(0.08, 0.28)
    _fibrillating(
        heart, end, "fibrillation", lambda: max(mean * heart.rng.lognormal(0, spread), 0.27 * FS)
    )


def flutter(heart: Heart, end: float) -> None:
    rng = heart.rng
    period, lowest = (
        FS * rng.uniform(0.17, 0.28),
        rng.choice([2, 2, 3, 3, 4, 4, 5, rng.integers(6, 25)]),
    )
    varies = rng.choice([0, 0, 0.15, 0.6])

    def interval() -> float:
        ratio = lowest + rng.integers(1, 3) * (rng.random() < varies)
        return float(period * ratio + rng.normal(0, 0.3 + 1.5 * varies))

    _fibrillating(heart, end, "flutter", interval, period)


def _drop(heart: Heart, kind: str) -> None:
    """Block is known from the beat after a blocked P wave, and may be told for a while longer."""
    heart.atria.append(Atrial(heart.now, blocked=True))
    heart.allow(heart.now, heart.now + 11 * heart.cycle, "rhythm", label.BLOCK)
    told = heart.now + heart.pr, heart.now + 5 * heart.cycle
    heart.mark(*told, rhythm=label.BLOCK, kind=KINDS.index(kind))


def wenckebach(heart: Heart, end: float) -> None:
    rng = heart.rng
    heart.cycle = min(heart.cycle, 1.2 * FS)
    group, growth = rng.integers(2, 10), rng.uniform(8, 32)
    while heart.now < end:
        for count in range(max(int(group + rng.integers(-1, 2)), 2)):
            late = min(growth * (1 - 0.55**count), 0.7 * heart.cycle - heart.pr)
            heart.conduct(late=max(late, 0))
            heart.now += heart.next_cycle()
        _drop(heart, "wenckebach")
        heart.now += heart.next_cycle()


def second_degree(heart: Heart, end: float) -> None:
    """With a constant PR."""
    rng = heart.rng
    heart.cycle = min(heart.cycle, FS * rng.uniform(0.55, 1.3))
    kind = "two_to_one" if rng.random() < 0.6 else "mobitz_2"
    dropped = 2 if kind == "mobitz_2" and rng.random() < 0.25 else 1
    while heart.now < end:
        for _ in range(1 if kind == "two_to_one" or dropped > 1 else rng.integers(2, 8)):
            heart.conduct()
            heart.now += heart.next_cycle()
        for _ in range(dropped):
            _drop(heart, kind)
            heart.now += heart.next_cycle()


def complete_block(heart: Heart, end: float) -> None:
    rng, start = heart.rng, heart.last_beat
    heart.cycle = min(heart.cycle, FS * rng.uniform(0.7, 1.1))
    interval = max(FS * log_uniform(rng, 1.1, 2.5), 1.3 * heart.cycle)
    escape = Ventricular(0, p_wave=label.UNKNOWN)
    if rng.random() < 0.3:
        escape = Ventricular(0, label.V, Shape.ECTOPIC, label.UNKNOWN)
    heart.run(start + interval * rng.uniform(1, 2), end, interval, escape)
    heart.sinus_alone(heart.last_beat + 0.2 * FS, blocked=True)
    heart.allow(start, heart.now + 6 * FS, "rhythm", label.BLOCK)
    heart.mark(start + FS, heart.last_beat + 1, rhythm=label.BLOCK, kind=KINDS.index("complete"))


class Rhythm(NamedTuple):
    play: Callable[[Heart, float], None]
    weight: float
    throughout: float  # the chance that it fills the recording
    shortest_s: float = 4


RHYTHMS = [
    Rhythm(sinus, 5, 1),
    Rhythm(other_rate, 2.3, 1),
    Rhythm(changing_rate, 1.6, 0.6, 14),
    Rhythm(intermittent_bundle_branch_block, 0.7, 0.7, 10),
    Rhythm(exit_block, 0.2, 0),
    Rhythm(svt, 1.5, 0, 1),
    Rhythm(sick_sinus, 0.7, 1),
    Rhythm(junctional, 0.5, 0.2),
    Rhythm(vt, 1.6, 0.15, 1.5),
    Rhythm(idioventricular, 1.2, 0),
    Rhythm(vf, 0.6, 0.4),
    Rhythm(paced, 0.8, 0.6),
    Rhythm(af, 2.4, 0.3, 3),
    Rhythm(flutter, 1.7, 0.6),
    Rhythm(wenckebach, 1.3, 0.45),
    Rhythm(second_degree, 1.3, 0.5),
    Rhythm(complete_block, 1, 0.7),
]

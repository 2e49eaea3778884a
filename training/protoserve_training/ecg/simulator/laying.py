"""A donor's waves, laid where a rhythm fires."""

from collections.abc import Sequence

import numpy as np
from scipy.signal import sawtooth

from protoserve._core.arrays import Array
from protoserve.kinds.beat import FS
from protoserve_training.ecg.data import segments as label
from protoserve_training.ecg.data.noises import Rng, log_uniform, oscillation, wandering
from protoserve_training.ecg.data.segments import Segment, new_beats, new_tracks, qrs_sizes
from protoserve_training.ecg.simulator import donors, rhythms
from protoserve_training.ecg.simulator.donors import FINE, FINE_TIMES, TIMES, Donor
from protoserve_training.ecg.simulator.rhythms import RHYTHMS, Heart, Waves

_QRS_END = 9  # samples after the centre. What follows shortens with the cycle
_DRAWN, _WIDENED, _VERY_WIDE = 0.14, 0.12, 0.1  # shares of the donors
_FAINTEST_BLOCKED = 0.06  # a P wave's height. Block that no reader could see would teach guessing
_CLOSEST = 0.19 * FS  # that two beats may be


def _laid(
    length: int, shapes: Array, which: Array, times: Array, stretch: Array, gains: Array
) -> Array:
    """(lead, sample). `shapes` is (shape, lead, point), and the rest are by wave."""
    samples = times.astype(int)[:, None] + TIMES
    offsets = samples - times[:, None]
    within = np.minimum(offsets, _QRS_END)
    points = ((within + (offsets - within) / stretch[:, None] - TIMES[0]) * FINE).round()
    points = points.astype(int).clip(0, len(FINE_TIMES) - 1)
    inside = (samples >= 0) & (samples < length)
    waves = (lead[which[:, None], points] * gains[:, None] for lead in shapes.swapaxes(0, 1))
    return np.stack(
        [np.bincount(samples[inside], one[inside], length) for one in waves], dtype=float
    )


def _stretched(waves: Array, factor: float) -> Array:
    return np.stack([np.interp(FINE_TIMES / factor, FINE_TIMES, lead) for lead in waves])


def _widened(complexes: Array, rng: Rng) -> Array:
    """As by a bundle branch block: a late, slurred part, and a T wave that points away from it."""
    late_ms, width_ms = rng.uniform(20, 50), rng.uniform(16, 28)
    added = donors.bump(late_ms, width_ms) - rng.uniform(0.2, 0.6) * donors.bump(270, 55)
    heights = rng.choice([-1, 1], (len(complexes), 1)) * rng.uniform(0.2, 0.9)
    core = FINE_TIMES.clip(-14, 14)
    slower = FINE_TIMES - core + core / rng.uniform(1, 1.6)
    slowed = np.stack([np.interp(slower, FINE_TIMES, one) for one in complexes])
    return np.asarray(slowed + heights * added)


def _atrial_waves(waves: Waves, length: int, rng: Rng) -> Array:
    times = np.arange(length) - waves.start
    envelope = (times / 12).clip(0, 1) * ((waves.end - waves.start - times) / 12).clip(0, 1)
    if waves.kind == "flutter":
        phase = 2 * np.pi * times / waves.period + rng.uniform(0, 2 * np.pi)
        overtones = (
            rng.uniform(0, 1 / order) * np.sin(order * phase + rng.uniform(0, 2 * np.pi))
            for order in (2, 3)
        )
        wave = np.sin(phase) + sum(overtones)
        if rng.random() < 0.3:
            wave = sawtooth(phase, rng.uniform(0.15, 0.85))
        return np.asarray(envelope * wave * log_uniform(rng, 0.035, 0.2))
    if waves.kind == "VF":
        wave = oscillation(rng, length, rng.uniform(3.5, 7), rng.uniform(0.05, 0.25))
        return np.asarray(envelope * wave * log_uniform(rng, 0.12, 0.9))
    wave = oscillation(rng, length, rng.uniform(4.5, 8), rng.uniform(0.15, 0.3))
    return np.asarray(envelope * wave * log_uniform(rng, 0.004, 0.06))


class Simulator:
    def __init__(self, people: Sequence[Donor], ectopic: Sequence[Array]) -> None:
        """Either may be empty. `ectopic` are single leads of V beats."""
        self._people, self._ectopic = people, ectopic

    def _donor(self, leads: int, rng: Rng) -> Donor:
        if not self._people or rng.random() < _DRAWN:
            return donors.drawn_donor(rng, leads)
        donor = self._people[int(rng.integers(len(self._people)))]
        own = np.resize(rng.permutation(len(donor.complex)), leads)
        return Donor(donor.p_wave[own], donor.complex[own], donor.pr, donor.residue[own])

    def _wide(self, leads: int, rng: Rng) -> Array:
        def in_one_lead() -> Array:
            if not self._ectopic or rng.random() < _DRAWN:
                return donors.drawn_complex(rng, wide=True)
            return self._ectopic[int(rng.integers(len(self._ectopic)))]

        gains = rng.choice([-1, 1], (leads, 1)) * rng.lognormal(0.3, 0.4, (leads, 1))
        return np.asarray(np.stack([in_one_lead() for _ in range(leads)]) * gains)

    def _complexes(self, usual: Array, very_wide: bool, rng: Rng) -> Array:
        """(shape, lead, point), in the order of `Shape`."""
        leads = len(usual)
        usual = usual * (
            1 + (rng.lognormal(0, 0.45) - 1) * ((FINE_TIMES - _QRS_END) / 8).clip(0, 1)
        )
        if very_wide:
            usual = _stretched(self._wide(leads, rng), rng.uniform(0.9, 1.5))
        elif rng.random() < _WIDENED:
            usual = _widened(usual, rng)
        ectopic, share = self._wide(leads, rng), rng.uniform(0.3, 0.6)
        spike = donors.filtered(donors.bump(-rng.uniform(45, 90), 1.5))
        spikes = spike / spike.max() * rng.normal(0, 0.6, (leads, 1))
        spikes += spike / spike.max() * np.sign(spikes.sum(axis=1, keepdims=True)) * 0.15
        aberrant = usual + (_widened(usual, rng) - usual) * rng.uniform(0.3, 0.8)
        fusion = usual + share * (ectopic - usual)
        others = self._wide(leads, rng), fusion, self._wide(leads, rng) + spikes
        return np.stack([usual, aberrant, ectopic, *others, _widened(usual, rng)])

    @staticmethod
    def _play(heart: Heart, length: int, rng: Rng) -> None:
        weights = np.array([one.weight for one in RHYTHMS])
        rhythm = RHYTHMS[rng.choice(len(RHYTHMS), p=weights / weights.sum())]
        if rng.random() < rhythm.throughout:
            heart.now -= heart.cycle
            rhythm.play(heart, length)
            return
        rhythms.sinus(heart, FS * log_uniform(rng, 3, 22))
        rhythm.play(heart, min(heart.now + FS * log_uniform(rng, rhythm.shortest_s, 40), length))
        rhythms.sinus(heart, length)

    def segment(self, length: int, leads: int, rng: Rng) -> Segment:
        donor = self._donor(leads, rng)
        tracks = new_tracks(length, p_known=1)
        segment = Segment("", np.zeros((leads, length), np.float32), new_beats([], []), tracks)
        heart = Heart(segment, donor.pr, rng)
        if very_wide := rng.random() < _VERY_WIDE:  # as in a failing heart, which also beats fast
            heart.cycle = FS * log_uniform(rng, 0.44, 0.8)
            heart.pr += rng.uniform(0, 20)  # so that the T wave before may hide the P wave
        self._play(heart, length, rng)

        beats = np.array(sorted(heart.ventricles)).reshape(-1, 4)
        beats = beats[np.diff(beats[:, 0], prepend=-np.inf) > _CLOSEST]
        times, classes, shapes, led = beats.T
        cycles = np.diff(times, prepend=-np.inf)
        coming = np.diff(times, append=np.inf)
        stretch = np.minimum(
            (np.minimum(cycles, 1.3 * coming) / (0.76 * FS)) ** rng.uniform(0.4, 0.7), 1
        )
        breathing = rng.uniform(0, 0.1) * wandering(rng, len(times), 2.5)
        gains = np.exp(breathing + rng.normal(0, log_uniform(rng, 0.01, 0.08), len(times)))
        complexes = self._complexes(donor.complex, very_wide, rng)
        signal = _laid(length, complexes, shapes.astype(int), times, stretch, gains)

        atria = np.array(heart.atria, float).reshape(-1, 3)
        sinus_p = _stretched(donor.p_wave, rng.uniform(0.85, 1.15)) * rng.lognormal(0.1, 0.35)
        faintest = _FAINTEST_BLOCKED if atria[:, 2].any() else _FAINTEST_BLOCKED / 2
        sinus_p *= np.maximum(faintest / (np.ptp(sinus_p, axis=1, keepdims=True) + 1e-6), 1)
        other_p = _stretched(sinus_p, rng.uniform(0.7, 1.1)) * rng.uniform(-1, 1.2, (leads, 1))
        ones = np.ones(len(atria))
        p_waves = np.stack([sinus_p, other_p])
        signal += _laid(length, p_waves, atria[:, 1].astype(int), atria[:, 0], ones, ones)
        for waves in heart.waves:
            signal += np.stack([_atrial_waves(waves, length, rng) for _ in range(leads)])
        residue = np.hstack([donor.residue, donor.residue[:, ::-1]])
        first = rng.integers(residue.shape[1])
        signal += residue.take(first + np.arange(length), axis=1, mode="wrap") * rng.uniform(
            0.3, 1.3
        )

        sizes = np.maximum(qrs_sizes(signal), np.ptp(complexes[0], axis=1, keepdims=True) / 2)
        segment.signal[:] = signal / sizes
        segment.beats = new_beats(times, classes, led)
        segment.p_waves = np.zeros(len(atria), label.P_WAVE)
        segment.p_waves["place"], segment.p_waves["blocked"] = atria[:, 0], atria[:, 2]
        segment.clear(-length, 0)
        segment.clear(length - 1, 3 * length)
        return segment

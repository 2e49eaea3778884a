"""Recordings with a known truth, built from the beats of MIT-BIH's training records."""

import numpy as np
from scipy.signal import butter, sosfilt

from protoserve.ecg import score_blocks
from protoserve.ecg.annotations import LABELS, read_annotations
from protoserve.ecg.scored import join

FS, BEFORE, AFTER = 360, 90, 160


def scored(signal, fs=FS, **options):
    """As `score`, but the warnings stay in the summary."""
    return join(list(score_blocks(signal, fs, **options)))


def episodes(beats, *labels):
    return [episode for episode in beats.episodes if episode.label in labels]


def median_beats(data, record, name):
    """A record's typical beat of each class that it has, fading to zero at both ends."""
    signal, reference = record(name), read_annotations(data / "mitdb" / f"{name}.atr")
    fade = np.minimum(np.arange(BEFORE + AFTER), np.arange(BEFORE + AFTER)[::-1]).clip(max=15) / 15
    shapes = {}
    for label in "NV":
        peaks = reference.samples[reference.labels == LABELS.index(label)][1:-3]
        if len(peaks):
            shape = np.median([signal[at - BEFORE : at + AFTER] for at in peaks], axis=0)
            shapes[label] = (shape - np.median(shape[:20])) * fade
    return shapes


def laid(shapes, plan, seed=0):
    """`plan` is (label, interval in seconds) for each beat. Gives the signal and their times."""
    rng = np.random.default_rng(seed)
    times = 0.2 + np.cumsum([seconds * rng.normal(1, 0.01) for _, seconds in plan])
    signal = rng.normal(0, 0.01, int((times[-1] + 0.7) * FS))
    offsets = np.arange(-BEFORE, AFTER)
    for (label, seconds), time in zip(plan, times, strict=True):
        core = offsets.clip(-22, 22)  # the QRS keeps its width; the rest shortens with the cycle
        places = time * FS + core + (offsets - core) * min(seconds / 0.7, 1) ** 0.7
        signal += np.interp(np.arange(len(signal)), places, shapes[label], 0, 0)
    return signal, times


def fibrillating(seconds, seed=0):
    """Coarse ventricular fibrillation, as a wave near 5 Hz that wanders."""
    rng, count = np.random.default_rng(seed), seconds * FS
    slow = sosfilt(butter(2, 1.5, fs=FS, output="sos"), rng.normal(size=(2, count)))
    pace, height = np.exp(0.15 * slow / slow.std())
    return 0.6 * height**2 * np.sin(2 * np.pi * 5 * np.cumsum(pace) / FS)


def losing_contact(signal, seed=0):
    """Every few seconds the beats vanish behind a step, which the input filter turns to ringing."""
    rng, at = np.random.default_rng(seed), 0
    signal, steps = signal - np.median(signal), np.zeros(len(signal))
    while (at := at + int(rng.uniform(2, 4) * FS)) < len(signal):
        end = at + int(rng.uniform(3, 7) * FS)
        signal[at:end] = 0
        steps[at:end] = rng.uniform(2, 5) * rng.choice([-1, 1])
        at = end
    filtered = sosfilt(butter(2, 0.5, "highpass", fs=FS, output="sos"), signal + steps)
    return filtered + rng.normal(0, 0.003, len(signal))

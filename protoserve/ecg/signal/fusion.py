"""Two leads' readings as one: which leads count in each frame, and where the beats are."""

from collections.abc import Sequence

import numpy as np

from protoserve._core.arrays import Array, sliding_max
from protoserve.bundle.pipeline import Pipeline
from protoserve.ecg.signal.detector import OUTPUTS, Reading
from protoserve.signals.resample import State

_DEEPEST = 10  # of a logit that speaks against a beat


def counted(readings: Sequence[Reading], settings: Pipeline) -> Array:
    """(frame, lead): the readable leads, less one that is silent or far noisier than the other."""
    readable = np.stack([one.states == State.READABLE for one in readings], axis=1)
    if len(readings) == 1:
        return readable
    noise = np.stack([one.noise for one in readings], axis=1)
    quiet = np.stack([one.quiet for one in readings], axis=1)
    limit = np.maximum(noise[:, ::-1] + settings.leads.margin, settings.leads.noisy_logit)
    outdone = (quiet | (noise > limit)) & (readable & ~quiet)[:, ::-1]
    return np.asarray(readable & ~outdone)


def fused_peaks(readings: Sequence[Reading], counts: Array, settings: Pipeline) -> Array:
    """For each output, whether a beat is there. A lead that sees none there can outvote it."""
    heard = counts.repeat(OUTPUTS, axis=0).T
    scores = [np.where(on, one.peaks, -np.inf) for one, on in zip(readings, heard, strict=True)]
    if len(readings) == 1:
        return np.asarray(scores[0] > -np.inf)
    apart, refractory = settings.leads.apart, settings.detection.refractory
    against = [
        sliding_max(one.logits, apart, apart).clip(-_DEEPEST, 0) * on / 2
        for one, on in zip(readings, heard, strict=True)
    ]
    best = np.maximum(scores[0] + against[1], scores[1] + against[0])
    tops = best == sliding_max(best, refractory, refractory)
    return np.asarray(tops & (best > settings.detection.beat_logit))

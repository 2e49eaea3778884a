"""The leads' readings as one: which leads count in each frame, and where the beats are.

With the lead axis reversed, each of two leads faces the other.
"""

import numpy as np

from protoserve._core.arrays import Array, sliding_max
from protoserve.bundle.pipeline import Leads, Pipeline
from protoserve.ecg.qrs.detector import OUTPUTS, Reading
from protoserve.signals.resample import Quality


def valid_leads(reading: Reading, settings: Leads) -> Array:
    """(stream, lead, frame): readable, and neither silent beside the other nor far noisier."""
    readable: Array = reading.quality == Quality.READABLE
    if readable.shape[1] == 1:
        return readable
    limit = np.maximum(reading.noise[:, ::-1] + settings.margin, settings.noisy_logit)
    other_is_live = (readable & ~reading.quiet)[:, ::-1]
    outdone = (reading.quiet | (reading.noise > limit)) & other_is_live
    return np.asarray(readable & ~outdone)


def fused_peaks(reading: Reading, valid: Array, settings: Pipeline) -> Array:
    """(stream, output): whether a beat is there. A lead that sees none there can outvote it."""
    heard = valid.repeat(OUTPUTS, axis=2)
    scores = np.where(heard, reading.peaks, -np.inf)
    if heard.shape[1] == 1:
        return np.asarray(scores[:, 0] > -np.inf)
    leads = settings.leads
    refractory = settings.detection.refractory
    nearby = sliding_max(reading.logits, leads.apart, leads.apart)
    vetoes = nearby.clip(leads.veto_logit, 0) * heard * leads.veto_weight
    best = (scores + vetoes[:, ::-1]).max(axis=1)
    tops = best == sliding_max(best, refractory, refractory)
    return np.asarray(tops & (best > settings.detection.beat_logit))

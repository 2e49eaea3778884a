"""One word for a whole recording, and its burden of atrial fibrillation."""

import numpy as np

from protoserve.bundle.pipeline import Rules
from protoserve.ecg.summary.stretches import Stretch
from protoserve.kinds.passage import OTHER, SINUS

_DANGEROUS = {"VF", "VT"}
_NOT_SINUS = {"SVT", "pause", "paced", "bigeminy", "trigeminy"}
_FEWEST_BEATS = 3


def fibrillation_s(whole: Stretch) -> float:
    """The readable time in AF."""
    gaps = np.reshape([span[:2] for span in whole.unreadable], (-1, 2)) / whole.fs
    return float(
        sum(
            one.duration_s - np.diff(gaps.clip(one.time, one.time + one.duration_s)).sum()
            for one in whole.episodes
            if one.label == "AF"
        )
    )


def verdict(whole: Stretch, analysable_s: float, rules: Rules) -> str:
    labels, af_s = {episode.label for episode in whole.episodes}, fibrillation_s(whole)
    read = analysable_s >= rules.verdict_read * whole.received / whole.fs
    read &= len(whole.samples) >= _FEWEST_BEATS
    if af_s >= rules.verdict_af_s or (read and af_s >= analysable_s / 2):
        return "AF"
    if labels & _DANGEROUS:
        return "other"
    if not read:
        return "unreadable"
    return "other" if labels & _NOT_SINUS or whole.votes[OTHER] > whole.votes[SINUS] else "sinus"

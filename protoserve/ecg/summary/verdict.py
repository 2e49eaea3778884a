"""One word for a whole recording, and its burden of atrial fibrillation."""

import numpy as np

from protoserve.bundle.pipeline import Rules
from protoserve.ecg.rhythm.episodes import Episode
from protoserve.ecg.rhythm.limits import adult_limits
from protoserve.ecg.rhythm.wording import SUSTAINED_S
from protoserve.ecg.summary.stretches import Stretch
from protoserve.kinds.passage import NOISE, OTHER, SINUS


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


def _sounds_other(whole: Stretch, mean_bpm: float | None, rules: Rules) -> bool:
    """The passage model takes a rate that is not an adult's for another rhythm."""
    own = whole.rate_limits
    if own and mean_bpm and own.allow(mean_bpm) and not adult_limits(rules).allow(mean_bpm):
        return False
    return bool(whole.votes[OTHER] > whole.votes[SINUS])


def may_be_no_ecg(beats: int, analysable_s: float, duration_s: float, rules: Rules) -> bool:
    """Noise with no beats, such as a pulse wave, passes for VF now and then."""
    return beats < rules.verdict_beats and analysable_s < rules.warned_share * duration_s


def _is_read(whole: Stretch, analysable_s: float, rules: Rules) -> bool:
    """Whether enough of it is, for a verdict."""
    read = analysable_s >= rules.verdict_read * (whole.received / whole.fs)
    read &= len(whole.samples) >= rules.verdict_beats
    return bool(read and whole.votes[NOISE] <= whole.votes.sum() / 2)


def _outranks_af(episode: Episode) -> bool:
    return episode.label == "VF" or (episode.label == "VT" and episode.duration_s >= SUSTAINED_S)


def verdict(whole: Stretch, analysable_s: float, mean_bpm: float | None, rules: Rules) -> str:
    """The report's `summary.js` does the same."""
    labels = {episode.label for episode in whole.episodes}
    af_s = fibrillation_s(whole)
    read = _is_read(whole, analysable_s, rules)
    if af_s >= rules.verdict_af_s or (read and af_s >= analysable_s * rules.verdict_af_share):
        return "other" if any(map(_outranks_af, whole.episodes)) else "AF"
    doubtful = may_be_no_ecg(len(whole.samples), analysable_s, whole.received / whole.fs, rules)
    if labels.intersection(rules.verdict_dangerous) and not doubtful:
        return "other"
    if not read:
        return "unreadable"
    not_sinus = labels.intersection(rules.verdict_not_sinus)
    return "other" if not_sinus or _sounds_other(whole, mean_bpm, rules) else "sinus"

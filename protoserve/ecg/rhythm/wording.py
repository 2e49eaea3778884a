"""An episode in words: what it is, and why."""

from collections.abc import Mapping
from typing import Any

from protoserve.kinds import WORTH_TELLING, Spec, listed

BY_A_PERSON = "marked by a person"  # an episode's rule
SUSTAINED_S = 30
_NAMES = {
    "VF": "Ventricular fibrillation or flutter",
    "AF": "Atrial fibrillation (which includes irregular flutter)",
    "SVT": "Supraventricular tachycardia",
    "paced": "Paced rhythm",
}
_HARMLESS = ("organised", "noise", "sinus", "other")  # what a network's finding is set against
_MOST_REASONS = 3


def _length(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"


def facts(label: str, duration_s: float, beats: int, rate: float, rule: str | None) -> str:
    name = _NAMES.get(label, label.capitalize())
    if label == "VT":
        name = f"{'Sustained' if duration_s >= SUSTAINED_S else 'Non-sustained'} VT"
    words = f"{name} for {_length(duration_s)}"
    if label == "VF" and rule is None:
        words += f", with about {rate:.0f} waves a minute"
    elif beats > 1:
        words += f": {beats:,} beats at {rate:.0f} a minute"
    if rule == BY_A_PERSON:
        return f"{words}, {rule}."
    return f"{words}. The rule is: {rule}." if rule else f"{words}."


def network_reasons(label: str, row: Mapping[str, Any], spec: Spec) -> str:
    """What speaks for the episode's label at its clearest, against the likeliest harmless class."""
    rival = max((name for name in row["logits"] if name in _HARMLESS), key=row["logits"].get)
    supports: dict[str, float] = {}
    for piece in row["evidence"]:
        support = piece["contribution"][label] - piece["contribution"][rival]
        subject = spec.subject(piece, None)
        supports[subject] = supports.get(subject, 0) + support
    ranked = sorted(supports.items(), key=lambda item: -item[1])[:_MOST_REASONS]
    told = [
        f"{subject} [{support:+.1f}]"
        for subject, support in ranked
        if support > max(WORTH_TELLING * ranked[0][1], 0)
    ]
    where = f"It is clearest at {row['time']:.1f} s"
    return f"{where}, because of {listed(told)}." if told else f"{where}."

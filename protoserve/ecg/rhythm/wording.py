"""An episode in words: what it is, and why."""

from protoserve.kinds import WORTH_TELLING, listed
from protoserve.kinds.rhythm import FIGURES, RhythmStrips
from protoserve.results import Results

BY_A_PERSON = "marked by a person"  # an episode's rule
SUSTAINED_S = 30
_NAMES = {
    "VF": "Ventricular fibrillation or flutter",
    "AF": "Atrial fibrillation or flutter",
    "AV block": "AV block",
    "idioventricular": "Idioventricular rhythm",
    "SVT": "Supraventricular tachycardia",
    "paced": "Paced rhythm",
}
_HARMLESS = ("organised", "noise", "sinus", "other")  # what a network's finding is set against
_MOST_REASONS = 3
_CLEAR = 0.8  # the probability of a kind
_KINDS = {
    "AF": {"fibrillation": "fibrillation", "flutter": "flutter"},
    "AV block": {
        "wenckebach": "second-degree block, Mobitz I (Wenckebach)",
        "mobitz_2": "second-degree block, Mobitz II",
        "two_to_one": "second-degree block, 2:1",
        "complete": "third-degree (complete) block",
    },
}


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


def _particulars(label: str, strip: RhythmStrips, fs: float) -> str:
    """Its kind where that is clear, and any P waves that are not conducted."""
    figures = dict(zip(FIGURES, strip.figures[0].tolist(), strict=True))
    kinds = [words for kind, words in _KINDS.get(label, {}).items() if figures[kind] > _CLEAR]
    sentences = [f"It looks like {words}." for words in kinds]
    if label == "AV block":
        start, step = strip.place[0].tolist()
        times = [f"{(start - at * step) / fs:.1f} s" for at in strip.p_waves[0].tolist() if at < 0]
        form = "The P waves at {} were" if len(times) > 1 else "The P wave at {} was"
        sentences += [f"{form.format(listed(times, 6))} not conducted." for _ in times[:1]]
    return " ".join(["", *sentences])


def network_reasons(label: str, example: Results) -> str:
    """What speaks for the episode's label at its clearest, against the likeliest harmless class."""
    (row,), spec = example.to_dicts(), example.bundle.manifest.input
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
    words = f"{where}, because of {listed(told)}." if told else f"{where}."
    if isinstance(example.elements, RhythmStrips) and row["time"]:
        words += _particulars(label, example.elements, row["sample"] / row["time"])
    return words

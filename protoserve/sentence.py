"""An explanation as one sentence."""

from collections.abc import Mapping
from typing import Any

from protoserve.inputs.beats import NAMES
from protoserve.manifest import Prototype

_BEAT_LABELS = {
    "N": "Normal",
    "S": "Supraventricular",
    "V": "Ventricular",
    "F": "Fusion",
    "Q": "Paced or unknown",
}
_WORTH_TELLING = 0.25  # of the strongest support
_REGIONS = {"before the QRS": "the stretch before the QRS", "ST-T": "the ST-T stretch"}


def _quoted(text: str, most: int) -> str:
    text = " ".join(text[: 2 * most].split())
    return f"“{text}”" if len(text) <= most else f"“{text[: most - 1]}…”"


def _listed(items: list[str], most: int = 3) -> str:
    if len(items) > most:
        items = [*items[:most], f"{len(items) - most} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _subject(
    evidence: dict[str, Any], kind: str, source: Any, prototypes: Mapping[str, Prototype]
) -> str:
    spans = evidence["spans"]
    if not spans:
        if not evidence["prototypes"]:
            return "the whole input"
        prototype = prototypes[evidence["prototypes"][0]["id"]]
        return f"its link to the {prototype.label} example {_quoted(prototype.input, 50)}"
    if kind == "beat":
        names = dict.fromkeys(span["name"] for span in spans)
        words = {name: _REGIONS.get(name, f"the {name}") for name in names}
        if "rhythm" in names:
            words["rhythm"] = "its timing ({interval_s:.2f} s, usually {usual_s:.2f} s)".format(
                **evidence["rhythm"]
            )
        return _listed(list(words.values()), 5)
    if kind == "series":
        return "samples " + _listed([f"{span['start']}–{span['end'] - 1}" for span in spans])
    texts = source if kind == "pair" else [source]
    pieces = [texts[span.get("name") == "second"][span["start"] : span["end"]] for span in spans]
    if kind == "symbols":
        pieces.sort(key=len, reverse=True)
    return _listed([_quoted(piece, 30) for piece in dict.fromkeys(pieces)])


def _pooled(evidence: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Heads share a beat's few regions, so the case for and the case against are one each."""
    least = _WORTH_TELLING * max((abs(piece["support"]) for piece in evidence), default=0)
    sides = ([piece for piece in evidence if sign * piece["support"] > least] for sign in (1, -1))
    return [
        {
            "support": sum(piece["support"] for piece in side),
            "spans": sorted(
                (span for piece in side for span in piece["spans"]),
                key=lambda span: NAMES.index(span["name"]),
            ),
            "prototypes": [],
            "rhythm": next((piece["rhythm"] for piece in side if "rhythm" in piece), None),
        }
        for side in sides
        if side
    ]


def tell(
    row: dict[str, Any], rival: str, kind: str, source: Any, prototypes: Mapping[str, Prototype]
) -> str:
    """Pieces of evidence about the same thing are told as one, with their supports added."""
    label = row["label"]
    supports: dict[str, float] = {}
    for evidence in _pooled(row["evidence"]) if kind == "beat" else row["evidence"]:
        subject = _subject(evidence, kind, source, prototypes)
        supports[subject] = supports.get(subject, 0) + evidence["support"]
    supports["the model's bias"] = row["bias"][label] - row["bias"][rival]
    ranked = sorted(supports.items(), key=lambda item: -item[1])
    reasons = [item for item in ranked[:2] if item[1] > _WORTH_TELLING * ranked[0][1]] or ranked[:1]
    percent = row["probabilities"][label] * 100
    names = (
        (_BEAT_LABELS.get(label, label), _BEAT_LABELS.get(rival, rival).lower())
        if kind == "beat"
        else (label, rival)
    )
    sentence = (
        f"{names[0]} ({'over 99' if percent > 99 else round(percent)}%) rather than {names[1]}"
    )
    sentence += ", because of " + " and of ".join(
        f"{what} [{value:+.1f}]" for what, value in reasons
    )
    if len(ranked) > 1 and ranked[-1][1] < -_WORTH_TELLING * abs(ranked[0][1]):
        sentence += ", despite {} [{:+.1f}]".format(*ranked[-1])
    return sentence + "."

"""An explanation as one sentence."""

from collections.abc import Mapping
from typing import Any

from protoserve.bundle.manifest import Prototype
from protoserve.kinds import WORTH_TELLING, Spec, quoted


def _subject(
    evidence: dict[str, Any], spec: Spec, source: Any, prototypes: Mapping[str, Prototype]
) -> str:
    if evidence["spans"]:
        return spec.subject(evidence, source)
    if not evidence["prototypes"]:
        return "the whole input"
    prototype = prototypes[evidence["prototypes"][0]["id"]]
    return f"its link to the {prototype.label} example {quoted(prototype.input, 50)}"


def tell(
    row: dict[str, Any], rival: str, spec: Spec, source: Any, prototypes: Mapping[str, Prototype]
) -> str:
    """Pieces of evidence about the same thing are told as one, with their supports added."""
    label = row.get("model_label", row["label"])
    supports: dict[str, float] = {}
    for evidence in spec.pooled(row["evidence"]):
        subject = _subject(evidence, spec, source, prototypes)
        supports[subject] = supports.get(subject, 0) + evidence["support"]
    supports["the model's bias"] = row["bias"][label] - row["bias"][rival]
    ranked = sorted(supports.items(), key=lambda item: -item[1])
    reasons = [item for item in ranked[:2] if item[1] > WORTH_TELLING * ranked[0][1]] or ranked[:1]
    percent = row["probabilities"][label] * 100
    name, other = spec.class_names(label, rival)
    sentence = f"{name} ({'over 99' if percent > 99 else round(percent)}%) rather than {other}"
    sentence += ", because of " + " and of ".join(
        f"{what} [{value:+.1f}]" for what, value in reasons
    )
    if len(ranked) > 1 and ranked[-1][1] < -WORTH_TELLING * abs(ranked[0][1]):
        sentence += ", despite {} [{:+.1f}]".format(*ranked[-1])
    if row.get("labelled_by") == "person":
        return f"{_by_a_person(row, spec)} The model said: {sentence}."
    return sentence + "."


def _by_a_person(row: dict[str, Any], spec: Spec) -> str:
    return f"A person labelled it {spec.class_names(row['label'], row['label'])[1]}."


def added(row: dict[str, Any], spec: Spec) -> str:
    return f"{_by_a_person(row, spec)} They added it, so the model says nothing about it."

"""An explanation as one sentence."""

from collections.abc import Mapping
from typing import Any

from protoserve.bundle.manifest import Prototype
from protoserve.kinds import WORTH_TELLING, Spec, quoted

_UNFAMILIAR = "This is like nothing in the training data, so do not rely on the answer."


def _subject(
    evidence: dict[str, Any],
    favoured: str,
    spec: Spec,
    source: Any,
    prototypes: Mapping[str, Prototype],
) -> str:
    """No example is named for a piece of evidence unless it is of the class that this favours."""
    if evidence["spans"] and not spec.likens:
        return spec.subject(evidence, source)
    if not evidence["prototypes"]:
        return "the whole input"
    linked = (prototypes[near["id"]] for near in evidence["prototypes"])
    example = next((one for one in linked if one.label == favoured), None)
    if evidence["spans"]:
        likeness = f", which is like {quoted(example.input, 100)}" if example else ""
        return spec.subject(evidence, source) + likeness
    if example is None:
        return "its other links"
    return f"its link to the {example.label} example {quoted(example.input, 50)}"


def _by_prototype(evidence: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The edges of several heads to one prototype count as one."""
    if not evidence or evidence[0]["spans"] or not evidence[0]["prototypes"]:
        return evidence
    edges: dict[str, dict[str, Any]] = {}
    for edge in evidence:
        if (earlier := edges.get(name := edge["prototypes"][0]["id"])) is not None:
            edge = edge | {"support": edge["support"] + earlier["support"]}
        edges[name] = edge
    return list(edges.values())


def tell(
    row: dict[str, Any], rival: str, spec: Spec, source: Any, prototypes: Mapping[str, Prototype]
) -> str:
    """Pieces of evidence about the same thing are told as one, with their supports added."""
    label = row.get("model_label", row["label"])
    supports: dict[str, float] = {}
    for evidence in spec.pooled(_by_prototype(row["evidence"])):
        favoured = label if evidence["support"] >= 0 else rival
        subject = _subject(evidence, favoured, spec, source, prototypes)
        supports[subject] = supports.get(subject, 0) + evidence["support"]
    supports["the model's bias"] = row["bias"][label] - row["bias"][rival]
    ranked = sorted(supports.items(), key=lambda item: -item[1])
    reasons = [item for item in ranked[:2] if item[1] > WORTH_TELLING * ranked[0][1]] or ranked[:1]
    percent = row["probabilities"][label] * 100
    name, other = spec.class_names(label, rival)
    sentence = f"{name} ({'over 99' if percent > 99 else round(percent)}%) rather than {other}"
    sentence += ", because of " + f"{',' * spec.likens} and of ".join(
        f"{what} [{value:+.1f}]" for what, value in reasons
    )
    if len(ranked) > 1 and ranked[-1][1] < -WORTH_TELLING * abs(ranked[0][1]):
        sentence += ", despite {} [{:+.1f}]".format(*ranked[-1])
    sentence += f". {_UNFAMILIAR}" if row["unfamiliar"] else "."
    if row.get("labelled_by") == "person":
        return f"{_by_a_person(row, spec)} The model said: {sentence}"
    return sentence


def _by_a_person(row: dict[str, Any], spec: Spec) -> str:
    return f"A person labelled it {spec.class_names(row['label'], row['label'])[1]}."


def added(row: dict[str, Any], spec: Spec) -> str:
    return f"{_by_a_person(row, spec)} They added it, so the model says nothing about it."

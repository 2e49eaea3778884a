"""An explanation as one sentence."""

from collections.abc import Mapping
from typing import Any

from protoserve.bundle.manifest import Prototype
from protoserve.kinds import WORTH_TELLING, Spec, listed, quoted

_LEAST_RIVALRY = 0.05  # in logits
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
    alike = (near for near in evidence["prototypes"] if spec.is_alike(near["similarity"]))
    linked = (prototypes[near["id"]] for near in alike)
    example = next((one for one in linked if one.label == favoured), None)
    if evidence["spans"]:
        return spec.subject(evidence, source) + (spec.likeness(example) if example else "")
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


def _percent(probability: float) -> str:
    return "over 99%" if probability * 100 > 99 else f"{round(probability * 100)}%"


def _reasons(supports: dict[str, float], spec: Spec) -> str:
    ranked = sorted(supports.items(), key=lambda item: -item[1])
    if not any(supports.values()):
        return ", with no evidence for any class"
    reasons = [item for item in ranked[:2] if item[1] > WORTH_TELLING * ranked[0][1]] or ranked[:1]
    words = ", because of " + f"{',' * spec.likens} and of ".join(
        f"{what} [{value:+.1f}]" for what, value in reasons
    )
    if len(ranked) > 1 and ranked[-1][1] < -WORTH_TELLING * abs(ranked[0][1]):
        words += ", despite {} [{:+.1f}]".format(*ranked[-1])
    return words


def _is_real(rival: str, row: dict[str, Any], spec: Spec) -> bool:
    """Where prototypes vote for their own class, nothing at all may speak for the runner-up."""
    if not spec.likens or len(row["bias"]) == 2 or "against" in row:
        return True
    return bool(abs(row["logits"][rival] - row["bias"][rival]) >= _LEAST_RIVALRY)


def _is_missing(rival: str, label: str, row: dict[str, Any]) -> bool:
    """Whether so little speaks for the rival that the label needs no evidence of its own."""
    own = sum(max(piece["support"], 0) for piece in row["evidence"])
    return bool(row["logits"][label] - row["logits"][rival] > own)


def _about_the_label(
    row: dict[str, Any], rival: str, spec: Spec, source: Any, prototypes: Mapping[str, Prototype]
) -> str:
    """Pieces of evidence about the same thing are told as one, with their supports added."""
    label = row.get("model_label", row["label"])
    name, other = spec.class_names(label, rival)
    contrast = f" rather than {other}" * _is_real(rival, row, spec)
    opening = f"{name} ({_percent(row['probabilities'][label])}){contrast}"
    if "reasons" in row:
        return opening + spec.reasons_words(row, label, rival)
    supports: dict[str, float] = {}
    for evidence in _by_prototype(row["evidence"]):
        favoured = label if evidence["support"] >= 0 else rival
        subject = _subject(evidence, favoured, spec, source, prototypes)
        supports[subject] = supports.get(subject, 0) + evidence["support"]
    bias = row["bias"][label] - row["bias"][rival]
    if bias <= 0:
        supports["the model's bias"] = bias
    elif not spec.tells_absence or _is_missing(rival, label, row):
        supports[spec.bias_words(rival)] = bias
    return opening + _reasons(supports, spec)


def _about_the_tags(
    row: dict[str, Any], spec: Spec, source: Any, prototypes: Mapping[str, Prototype]
) -> str:
    chances = row["probabilities"]
    clauses = []
    for tag in sorted(row["tags"], key=chances.get, reverse=True):
        piece = next((one for one in row["evidence"] if one["tag"] == tag), None)
        reason = ", from words that each count for little"
        if piece:
            subject = _subject(piece, tag, spec, source, prototypes)
            reason = _reasons({subject: piece["support"]}, spec)
        clauses.append(f"{tag} ({_percent(chances[tag])}){reason}")
    nearest = f"No tag. The nearest is {row['label']} ({_percent(chances[row['label']])})"
    return "; ".join(clauses) or nearest


def _about_the_flip(flip: dict[str, Any], spec: Spec, source: Any) -> str:
    words = [quoted(word, 30) for word in spec.excerpts(source, flip["spans"])]
    answer = f"{flip['label']} ({_percent(flip['probability'])})"
    return f"Without {listed(words, len(words))} it would be {answer}."


def tell(
    row: dict[str, Any], rival: str, spec: Spec, source: Any, prototypes: Mapping[str, Prototype]
) -> str:
    if "tags" in row:
        sentence = _about_the_tags(row, spec, source, prototypes)
    else:
        sentence = _about_the_label(row, rival, spec, source, prototypes)
    sentence += f". {_UNFAMILIAR}" if row["unfamiliar"] else "."
    if flip := row.get("flip"):
        sentence += f" {_about_the_flip(flip, spec, source)}"
    if row.get("labelled_by") == "person":
        return f"{_by_a_person(row, spec)} The model said: {sentence}"
    return sentence


def _by_a_person(row: dict[str, Any], spec: Spec) -> str:
    return f"A person labelled it {spec.class_names(row['label'], row['label'])[1]}."


def added(row: dict[str, Any], spec: Spec) -> str:
    return f"{_by_a_person(row, spec)} They added it, so the model says nothing about it."

"""The model card."""

from collections.abc import Iterable, Sequence
from typing import Any

from protoserve.bundle.manifest import Catalogue, Manifest
from protoserve_training.data.disclosure import SEVERAL
from protoserve_training.data.masking import described, masks_contact_details
from protoserve_training.families import family_of
from protoserve_training.run import Run


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def cell(value: Any) -> str:
        text = "–" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
        return " ".join(text.split()).replace("|", "\\|").replace("<", "&lt;")

    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines)


def _classes(figures: dict[str, Any]) -> str:
    return _table(
        ["Class", "Examples", "Recall", "Precision", "F1"],
        [
            [label, c["count"], c["recall"], c["precision"], c["f1"]]
            for label, c in figures["classes"].items()
        ],
    )


def _records(used: dict[str, list[str]]) -> str:
    titles = {
        "sets": "Further sets found",
        "train": "Long records trained on",
        "validation": "Held out",
    }
    return " ".join(f"{titles[part]}: {', '.join(names)}." for part, names in used.items() if names)


def _validation(manifest: Manifest) -> str:
    figures = manifest.metrics["validation"]
    sentences = [
        f"This split set the temperature and thresholds. Accuracy: {figures['accuracy']:.3f}."
    ]
    if figures.get("folds", 1) > 1:
        sentences.append(
            "The rows were few, so these figures are cross-validated, and the model was then "
            "trained on both parts."
        )
    if baseline := figures.get("baseline"):
        sentences.append(f"That of {baseline['name']}: {baseline['accuracy']:.3f}.")
    if teacher := manifest.provenance["recipe"]["data"].get("teacher"):
        sentences.append(
            f"All labels are model-labelled, by {teacher}. So these figures say how often the two "
            f"models agree, which is on {figures['accuracy']:.1%} of the texts, and not how often "
            "they are right."
        )
    if manifest.thresholds:
        sentences.append("It gives tags, and a row counts as right only if all of them are.")
    return " ".join(sentences)


def model_card(manifest: Manifest, run: Run, catalogue: Catalogue) -> str:
    data, metrics, noun = run.recipe.data, manifest.metrics, manifest.input.noun
    parts = [
        f"# {manifest.name}",
        f"{family_of(run.recipe).noun} that classifies {noun}, in {manifest.precision}."
        + " It is no medical device: do not use it to diagnose or treat anyone."
        * manifest.input.medical,
        "## Data",
        data.credit.strip(),
        _records(run.data.get("records", {})),
        f"Masked in its texts: {described(run.data['masked'])}." if "masked" in run.data else "",
        f"It shows only ordinary words, and those that occur in {SEVERAL} training texts or more."
        * masks_contact_details(data.model_dump(), manifest.input),
        _table(
            ["Class", "Training", "Validation"],
            [[c, run.data["train"][c], run.data["validation"][c]] for c in run.labels],
        ),
        "## Validation",
        _validation(manifest),
        _classes(metrics["validation"]),
    ]
    if test := metrics.get("test"):
        parts.append("## Test")
        if detection := test.get("detection"):
            parts.append(
                f"From the raw signal of records {', '.join(test['records'])}. Detection finds "
                f"{detection['recall']:.2%} of beats, and {detection['precision']:.2%} of "
                "what it finds are beats."
            )
        parts.append(_classes(test))
    if manifest.unfamiliar_below is not None:
        parts.append(
            f"An input is unfamiliar below a familiarity of {manifest.unfamiliar_below:.3f}, "
            f"which is set for {run.recipe.training.unfamiliar_share:.0%} of the validation data."
        )
    if catalogue.prototypes and not catalogue.heads:
        parts += [
            "## Prototypes",
            "They are real parts of the training data, which anyone with the bundle can read.",
        ]
    elif catalogue.prototypes:
        kept = (
            "averages of several training examples"
            if catalogue.prototypes[0].averaged
            else "real training examples"
        )
        parts += [
            "## Heads",
            f"The bundle's prototypes are {kept}. "
            "Each cell is "
            "the share of a class in which the head gives evidence, and its mean support "
            "for that class.",
            _table(
                ["Head", *run.labels],
                [
                    [
                        head.head,
                        *(
                            f"{head.use[c]:.0%}, {head.support[c]:+.1f}" if c in head.use else None
                            for c in run.labels
                        ),
                    ]
                    for head in catalogue.heads
                ],
            ),
        ]
    limits = data.limits.strip() or "It has been measured only on data like its training data."
    return "\n\n".join(filter(None, [*parts, "## Limits", limits])) + "\n"

"""What follows the last epoch: prototypes, calibration, and the threshold of the unfamiliar."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.special import logit

from protoserve._core.arrays import Array
from protoserve.bundle.manifest import (
    Catalogue,
    HeadStatistics,
    Prototype,
    Slot,
    places_of,
    with_votes,
)
from protoserve.errors import InputWarning
from protoserve.results.outputs import Outputs
from protoserve_training import calibration
from protoserve_training.data.examples import Dataset
from protoserve_training.evaluation.scores import classification, tagging
from protoserve_training.inference import answers
from protoserve_training.models.evidence import Classifier
from protoserve_training.models.voting import Voting
from protoserve_training.prototypes.choice import real_sample
from protoserve_training.run import Outcome, Run

_SAMPLES, _SAMPLE_ELEMENTS = 300, 300_000


def scores(
    logits: Array, dataset: Dataset, thresholds: dict[str, float] | None = None
) -> dict[str, Any]:
    """On the validation data. A tag without a threshold needs a half."""
    held_out = dataset.validation
    if dataset.tagged and held_out.targets is not None:
        cutoffs = logit(list(thresholds.values())) if thresholds else 0
        return tagging(held_out.targets > 0.5, logits >= cutoffs, dataset.labels)
    return classification(held_out.labels, logits.argmax(axis=1), dataset.labels)


def validate(
    model: Classifier, dataset: Dataset, watched: list[str]
) -> tuple[dict[str, Any], Outputs]:
    outputs = answers(model, dataset.validation.elements)
    figures = scores(outputs.logits, dataset)
    f1s = [figures["classes"][label]["f1"] or 0 for label in watched]
    figures["score"] = float(np.mean(f1s)) if f1s else figures["macro_f1"]
    if model.selects:
        figures["head_use"] = (outputs.weights > 0).mean(axis=0).tolist()
        figures["live_heads"] = sum(use > 0 for use in figures["head_use"])
    return figures, outputs


def with_uses(catalogue: Catalogue, outputs: Outputs, slot_prototypes: Array) -> Catalogue:
    """A prototype is used where it is the nearest to the strongest evidence of a head."""
    rows, heads = len(outputs.weights), len(catalogue.heads)
    weights = outputs.weights.reshape(rows, heads, -1)
    closest = outputs.closest(slot_prototypes).reshape(weights.shape)
    leading = np.take_along_axis(closest, weights.argmax(axis=2)[..., None], axis=2)[..., 0]
    used = np.zeros((rows, len(catalogue.prototypes)), dtype=bool)
    used[np.nonzero(weights.any(axis=2))[0], leading[weights.any(axis=2)]] = True
    counted = zip(catalogue.prototypes, used.sum(axis=0).tolist(), strict=True)
    prototypes = [one.model_copy(update={"uses": count}) for one, count in counted]
    return catalogue.model_copy(update={"prototypes": prototypes})


def catalogue_of(
    prototypes: list[Prototype],
    heads: list[HeadStatistics],
    slots: list[Slot],
    outputs: Outputs,
    dataset: Dataset,
) -> Catalogue:
    """Of a model with heads. `outputs` are its answers on training examples."""
    if dead := [head.head for head in heads if not any(head.use.values())]:
        message = f"heads {dead} select nothing. Raise model.liveness, or lower model.heads."
        warnings.warn(message, InputWarning, stacklevel=1)
    if disclosure := dataset.disclosure:
        prototypes = [disclosure.shown_prototype(one, dataset.cutter.spec) for one in prototypes]
    catalogue = Catalogue(prototypes=prototypes, heads=heads)
    return with_uses(catalogue, outputs, places_of(slots, catalogue))


def samples_of(dataset: Dataset) -> tuple[list[Any], list[str]]:
    """Real training inputs of every class, and their labels."""
    affordable = int(_SAMPLE_ELEMENTS / dataset.train.elements.lengths.mean())
    samples = real_sample(dataset.train, max(min(_SAMPLES, affordable) // len(dataset.labels), 1))
    inputs = [samples.elements.source(row) for row in range(len(samples))]
    return inputs, [dataset.labels[label] for label in samples.labels]


def finish(
    model: Classifier,
    dataset: Dataset,
    run: Run,
    history: list[dict[str, Any]],
    choose_prototypes: Callable[[], Catalogue],
    calibrate: bool = True,
    last_step: Callable[[Outputs], None] | None = None,
) -> Outcome:
    """The prototypes are chosen once the bias has its offsets.

    `last_step` is given the answers on the validation data, after calibration has used them.
    """
    settings = run.recipe.training
    torch.manual_seed(settings.seed)
    for label, offset in settings.logit_offsets.items():
        model.bias.data[dataset.labels.index(label)] += offset
    catalogue = choose_prototypes()
    figures, outputs = validate(model, dataset, settings.watch_labels)
    logits, thresholds = outputs.logits, {}
    figures["temperature"] = calibration.temperature(logits, dataset) if calibrate else 1.0
    model.fold_temperature(figures["temperature"])
    logits = logits / figures["temperature"]
    if dataset.tagged:
        thresholds = calibration.tag_thresholds(logits, dataset)
        figures |= scores(logits, dataset, thresholds)
    elif settings.rare_class_lift:
        lifts = settings.rare_class_lift * calibration.rare_class_lifts(dataset.class_sizes)
        model.bias.data += torch.from_numpy(lifts).to(model.bias)
        figures |= scores(logits + lifts, dataset)
    if last_step:
        last_step(outputs)
    samples, sample_labels = samples_of(dataset)
    share, plain = settings.unfamiliar_share, run.input.plainness(dataset.validation.elements)
    return Outcome(
        history=history,
        validation=figures,
        catalogue=catalogue,
        samples=samples,
        sample_labels=sample_labels,
        thresholds=thresholds,
        unfamiliar_below=calibration.unfamiliar_below(outputs.familiarity(plain), share)
        if model.tables
        else None,
    )


def finish_voting(
    model: Voting, dataset: Dataset, run: Run, history: list[dict[str, Any]], catalogue: Catalogue
) -> Outcome:
    """It also learns how far its prototypes reach, and each is given its calibrated vote."""

    def set_reach(outputs: Outputs) -> None:
        model.reach.fill_(calibration.reach(outputs))

    outcome = finish(model, dataset, run, history, lambda: catalogue, last_step=set_reach)
    every = torch.arange(len(model.kin), device=model.kin.device)
    votes = model.strengths * model.ballots(every)[every, model.kin]
    return outcome.model_copy(update={"catalogue": with_votes(catalogue, votes.cpu().numpy())})

"""SESM's own evidence against Captum's attributions.

    python benchmarks/faithfulness.py --data DATA [--work runs] [beats] [windows] [passages] [yelp]

Each method picks as many elements as the top three pieces of evidence hold. Comprehensiveness is
the fall in the label's probability without them; sufficiency is the fall with nothing but them.
No gradient passes a hard mask, which handicaps integrated gradients.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from captum.attr import IntegratedGradients, Occlusion
from papers import measure, run_folder
from published import kept_at, of_recipe, of_shipped_bundle, publish, this_command
from torch import Tensor

import protoserve
from protoserve._core.arrays import Array
from protoserve.ecg.scored import join
from protoserve.kinds import Elements
from protoserve.results import Results
from protoserve.tables.files import Columns
from protoserve_export import export
from protoserve_training.ecg.records import annotated_records
from protoserve_training.evaluation.faithfulness import fall, random_spans, selected
from protoserve_training.kinds import kind_of
from protoserve_training.loop import tensors
from protoserve_training.models.evidence import Classifier
from protoserve_training.opening import load_run, open_start
from protoserve_training.recipe import load_recipe
from protoserve_training.training import train_on

_ROWS = 1000
_RECIPES = {"windows": "ecg-window", "passages": "ecg-passage", "yelp": "text-sesm"}
Rows = dict[str, dict[str, Any]]


def _attributed(
    network: Classifier, results: Results, counts: Array, occlude: bool = False
) -> Array:
    """(row, element): the `counts` elements with the most attribution."""
    elements = results.elements
    blank = elements.blanked(np.ones((len(elements), elements.lengths.max()), dtype=bool))
    feed, neutral = (
        network.features(tensors(one.feed(), torch.device("cpu"))) for one in (elements, blank)
    )
    segments, words = feed.get("segments"), not feed["elements"].is_floating_point()
    # Ids have no gradient, so words are attributed at their vectors.
    inputs, baselines = (
        network.embedding(one["elements"]).detach() if words else one["elements"]
        for one in (feed, neutral)
    )

    def probabilities(values: Tensor, segments: Tensor | None) -> Tensor:
        evidence = network.read(values, segments) if words else network(values, segments)
        return network.logits(evidence).softmax(dim=1)

    shared = {
        "baselines": baselines,
        "target": results.logits.argmax(axis=1).tolist(),
        "additional_forward_args": (segments,),
    }
    if occlude:
        scores = Occlusion(probabilities).attribute(inputs, (1, inputs.shape[2]), **shared)
    else:
        gradients = IntegratedGradients(probabilities)
        scores = gradients.attribute(inputs, n_steps=50, internal_batch_size=_ROWS, **shared)
    scores = scores.sum(dim=2).detach().numpy()
    scores = scores if segments is None else np.where(segments.numpy() > 0, scores, -np.inf)
    return np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1) < counts[:, None]


def compare(
    model: protoserve.Model, network: Classifier, inputs: Elements, label: str | None
) -> dict[str, Any]:
    """For each method, its comprehensiveness and its sufficiency."""
    results = model.network.explain(inputs)
    results = results if label is None else results[results.labels == label]
    results = results[np.random.default_rng(0).permutation(len(results))[:_ROWS]]
    ours, lengths = selected(results), results.elements.lengths
    counts = ours.sum(axis=1)
    picks = {
        "Own evidence": ours,
        "Random spans": random_spans(ours, lengths, np.random.default_rng(0)),
        "Occlusion": _attributed(network, results, counts, occlude=True),
        "Integrated gradients": _attributed(network, results, counts),
    }
    falls = {
        method: [fall(model, results, pick).mean(), fall(model, results, ~pick).mean()]
        for method, pick in picks.items()
    }
    return {"chosen": counts.mean(), "elements": lengths.mean(), "falls": falls}


def beats(data: Path, work: Path) -> Rows:
    headers = annotated_records(data / "mitdb", ["DS2"])
    found = join([protoserve.ecg.score(header, lead=1) for header in headers]).elements
    model, network = protoserve.load("ecg"), open_start("ecg").model
    return {f"Beats called {label}": compare(model, network, found, label) for label in "SV"}


def _rhythms(name: str, noun: str, labels: list[str], data: Path, work: Path) -> Rows:
    """The bundle keeps no weights of these for torch, so they are trained again."""
    recipe = load_recipe(name)
    dataset, run = kind_of(recipe.data.kind).load(recipe, data, None), kept_at(work, name, recipe)
    if not (bundle := run.with_suffix(".bundle")).exists():
        train_on(recipe, dataset, run)
        export(run, bundle)
    model, network, held = protoserve.load(bundle), load_run(run)[2], dataset.validation.elements
    return {f"{noun} called {label}": compare(model, network, held, label) for label in labels}


def windows(data: Path, work: Path) -> Rows:
    return _rhythms("ecg-window", "Windows", ["VT", "VF"], data, work)


def passages(data: Path, work: Path) -> Rows:
    return _rhythms("ecg-passage", "Passages", ["AF", "other"], data, work)


def yelp(data: Path, work: Path) -> Rows:
    measure("yelp", 0, data, work / "papers", train_only=False)
    run = run_folder("yelp", 0, work / "papers")
    model = protoserve.load(run.with_suffix(".bundle"))
    rows = model.manifest.read(data / "yelp-sentences" / "test.csv", Columns(), labelled=False)
    inputs = model.network.cut(rows.inputs)
    return {"Yelp sentences": compare(model, load_run(run)[2], inputs, None)}


def main() -> None:
    parts = {part.__name__: part for part in (beats, windows, passages, yelp)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("runs"))
    parser.add_argument("parts", nargs="*", default=list(parts))
    options = parser.parse_args()
    for name in options.parts:
        rows = parts[name](options.data, options.work)
        print(rows)
        subject = of_recipe(_RECIPES[name]) if name in _RECIPES else of_shipped_bundle()
        command = this_command(without=[other for other in options.parts if other != name])
        publish(f"faithfulness/{name}", [subject], rows, command)


if __name__ == "__main__":
    main()

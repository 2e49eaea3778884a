"""SESM's own evidence against Captum's attributions.

    python benchmarks/faithfulness.py --data DATA [--work runs] [beats] [windows] [passages] [yelp]

Each method picks as many elements as the top three pieces of evidence hold. Comprehensiveness is
the fall in the label's probability without them; sufficiency is the fall with nothing but them.
No gradient passes a hard mask, so integrated gradients is also run on the black-box twin, and
judged there: on the inputs that the twin labels alike, by the twin's own probabilities.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from captum.attr import IntegratedGradients, Occlusion
from ecg_seeds import dataset_of, trained
from papers import measure, run_folder
from torch import Tensor

import protoserve
from protoserve._core.arrays import Array
from protoserve.ecg.scored import join
from protoserve.kinds import Elements
from protoserve.results import Results
from protoserve.tables.files import Columns
from protoserve_training.ecg.records import annotated_records
from protoserve_training.evaluation.faithfulness import fall, random_spans, selected
from protoserve_training.loop import tensors
from protoserve_training.opening import load_run

_ROWS = 1000


def _attributed(run: Path, results: Results, counts: Array, occlude: bool = False) -> Array:
    """(row, element): the `counts` elements with the most attribution."""
    network, elements = load_run(run)[2], results.elements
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


def _cell(model: protoserve.Model, results: Results, pick: Array) -> str:
    return f"{fall(model, results, pick).mean():.3f} / {fall(model, results, ~pick).mean():.3f}"


def compare(name: str, run: Path, twin: Path | None, inputs: Elements, label: str | None) -> None:
    model = protoserve.load(run.with_suffix(".bundle"))
    results = model.network.explain(inputs)
    results = results if label is None else results[results.labels == label]
    results = results[np.random.default_rng(0).permutation(len(results))[:_ROWS]]
    ours, lengths = selected(results), results.elements.lengths
    counts = ours.sum(axis=1)
    picks = [ours, random_spans(ours, lengths, np.random.default_rng(0))]
    picks += [_attributed(run, results, counts, occlude) for occlude in (True, False)]
    cells = [_cell(model, results, pick) for pick in picks] + [""]
    if twin:
        rival = protoserve.load(twin.with_suffix(".bundle"))
        theirs = rival.network.explain(results.elements)
        alike = theirs.labels == results.labels
        cells[-1] = _cell(rival, theirs[alike], _attributed(twin, theirs[alike], counts[alike]))
    size = f"{counts.mean():.1f} of {lengths.mean():.0f}"
    print(f"| {name} | {len(results)} | {size} | {' | '.join(cells)} |", flush=True)


def _ecg(
    recipe: str, noun: str, inputs: Elements, labels: list[str], data: Path, work: Path
) -> None:
    run = trained(recipe, data, work / "ecg")
    # The rhythm models' twins read the same few traits, so they would add nothing.
    twin = trained(recipe, data, work / "ecg", twin=True) if recipe == "ecg" else None
    for label in labels:
        compare(f"{noun} called {label}", run, twin, inputs, label)


def _held_out(name: str, data: Path) -> Elements:
    return dataset_of(name, data).validation.elements


def beats(data: Path, work: Path) -> None:
    headers = annotated_records(data / "mitdb", ["DS2"])
    found = join([protoserve.ecg.score(header, lead=1) for header in headers])
    _ecg("ecg", "Beats", found.elements, ["S", "V"], data, work)


def windows(data: Path, work: Path) -> None:
    _ecg("ecg-window", "Windows", _held_out("ecg-window", data), ["VT", "VF"], data, work)


def passages(data: Path, work: Path) -> None:
    _ecg("ecg-passage", "Passages", _held_out("ecg-passage", data), ["AF", "other"], data, work)


def yelp(data: Path, work: Path) -> None:
    measure("yelp", 0, data, work / "papers", train_only=False)
    run = run_folder("yelp", 0, work / "papers")
    model = protoserve.load(run.with_suffix(".bundle"))
    rows = model.manifest.read(data / "yelp-sentences" / "test.csv", Columns(), labelled=False)
    compare("Yelp sentences", run, None, model.network.cut(rows.inputs), None)


def main() -> None:
    parts = {part.__name__: part for part in (beats, windows, passages, yelp)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("runs"))
    parser.add_argument("parts", nargs="*", default=list(parts))
    options = parser.parse_args()
    methods = (
        "Own evidence | Random spans | Occlusion | Integrated gradients | The same on the twin"
    )
    print(f"| Inputs | Rows | Elements | {methods} |\n" + "|---" * 8 + "|")
    for name in options.parts:
        parts[name](options.data, options.work)


if __name__ == "__main__":
    main()

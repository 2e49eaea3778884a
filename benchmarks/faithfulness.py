"""SESM's own evidence against Captum's attributions, on the same model.

    python benchmarks/faithfulness.py --data DATA [--work runs]

Each method picks as many elements as the top three pieces of evidence hold. Comprehensiveness is
the fall in the label's probability without them; sufficiency is the fall with nothing but them.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from captum.attr import IntegratedGradients, Occlusion
from ecg_seeds import shipped_run
from papers import measure
from torch import Tensor

import protoserve
from protoserve._core.arrays import Array
from protoserve.ecg.scored import join
from protoserve.model import Model
from protoserve.results import Results
from protoserve.tables.files import Columns
from protoserve_training.ecg.records import annotated_records
from protoserve_training.evaluation.faithfulness import fall, random_spans, selected
from protoserve_training.loop import tensors
from protoserve_training.models.sesm import Sesm
from protoserve_training.run import load_run

_ROWS = 1000


def _strongest(scores: Array, counts: Array, lengths: Array) -> Array:
    scores = np.where(np.arange(scores.shape[1]) < lengths[:, None], scores, -np.inf)
    return np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1) < counts[:, None]


def compare(name: str, model: Model, run: Path, results: Results) -> None:
    results = results[np.random.default_rng(0).permutation(len(results))[:_ROWS]]
    network, elements = load_run(run)[2], results.elements
    assert isinstance(network, Sesm)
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
    attributions = {
        "integrated gradients": IntegratedGradients(probabilities).attribute(
            inputs, n_steps=50, internal_batch_size=_ROWS, **shared
        ),
        "occlusion": Occlusion(probabilities).attribute(inputs, (1, inputs.shape[2]), **shared),
    }
    ours = selected(results.outputs)
    picks = {
        "own evidence": ours,
        "random spans": random_spans(ours, elements.lengths, np.random.default_rng(0)),
    }
    for method, scores in attributions.items():
        picks[method] = _strongest(
            scores.sum(dim=2).detach().numpy(), ours.sum(axis=1), elements.lengths
        )
    cells = [
        f"{fall(model, results, pick).mean():.3f} / {fall(model, results, ~pick).mean():.3f}"
        for pick in picks.values()
    ]
    print(
        f"| {name} | {ours.sum(axis=1).mean():.1f} of {elements.lengths.mean():.0f} | "
        f"{' | '.join(cells)} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("runs"))
    options = parser.parse_args()
    mitdb, papers = options.data / "mitdb", options.work / "papers"
    print(
        "| Inputs | Elements | Own evidence | Random spans | Integrated gradients | Occlusion |\n"
        + "|---" * 6
        + "|"
    )
    beats = join([protoserve.ecg.score(header) for header in annotated_records(mitdb, ["DS2"])])
    for label in "SV":
        compare(
            f"DS2 beats called {label}",
            protoserve.load(),
            shipped_run(mitdb, options.work / "ecg"),
            beats[beats.labels == label],
        )
    measure("yelp", 0, options.data, papers, train_only=False)
    model = protoserve.load(papers / "yelp-0.bundle")
    rows = model.manifest.read(
        options.data / "yelp-sentences" / "test.csv", Columns(), labelled=False
    )
    compare("Yelp sentences", model, papers / "yelp-0", model.explain(rows.inputs))


if __name__ == "__main__":
    main()

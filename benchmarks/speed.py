"""Every speed figure, each beside its rival in the same run, on the same cores.

    python benchmarks/speed.py --data DATA [--work runs] [GROUP ...]

The groups are recordings, weeks, beats, neurokit and texts.
Models that are missing from the work folder are trained first, which takes an hour.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from captum.attr import IntegratedGradients, KernelShap
from rival_cnn import Cnn, features_of, trained_cnn
from speed_files import recordings, weeks
from speed_streams import packets
from text import MINILM, trained_on
from timing import race, row

import protoserve
from protoserve._core.device import Session, core_count
from protoserve.ecg.annotations import LABELS
from protoserve.ecg.scored import join
from protoserve.kinds.beat import ELEMENTS
from protoserve.signals.formats import open_recording
from protoserve.tables.files import Columns
from protoserve_export import export
from protoserve_export.tracing import trace
from protoserve_training.ecg.records import annotated_records
from protoserve_training.evaluation.ec57 import NONE, compare
from protoserve_training.evaluation.scores import classification
from protoserve_training.loop import Batch


def _fastest(run: Callable[[Batch], object], feed: Batch, threads: int) -> Callable[[], object]:
    """The rival at the batch size that suits it best."""

    def at(size: int) -> Callable[[], object]:
        starts = range(0, len(next(iter(feed.values()))), size)
        batches = [{name: x[at : at + size] for name, x in feed.items()} for at in starts]
        return lambda: list(ThreadPoolExecutor(threads).map(run, batches))

    trials = race({str(size): at(size) for size in (128, 256, 1024, 4096)}, rounds=2)
    return at(int(min(trials, key=lambda size: trials[size].min())))


def beats(data: Path, work: Path, untrained: bool = False) -> None:
    model, cores = protoserve.load(device="cpu"), core_count()
    compared = [
        compare(model, header, 1, True) for header in annotated_records(data / "mitdb", ["DS2"])
    ]
    results, truth = (
        join([one.beats for one in compared]),
        np.concatenate([one.truth for one in compared]),
    )
    inputs = features_of(results.elements)
    features = {"elements": inputs.numpy()}
    cnn = Cnn().eval() if untrained else trained_cnn(data, work)
    plain = Session(
        trace(cnn, {"elements": inputs[:3]}, {0: "batch"}, ["logits"]).SerializeToString(),
        threads=1,
    )
    called = cnn(inputs).argmax(dim=1)
    baseline, groups = (
        features_of(results.elements.blanked(np.ones((len(results), ELEMENTS), bool))),
        torch.arange(ELEMENTS)[None, :, None],
    )

    def gradients() -> object:
        return IntegratedGradients(cnn).attribute(
            inputs[:400], baseline[:400], called[:400], n_steps=50, internal_batch_size=2000
        )

    def shap() -> object:
        options = {"feature_mask": groups, "n_samples": 200, "perturbations_per_eval": 200}
        return [
            KernelShap(cnn).attribute(
                inputs[i : i + 1], baseline[i : i + 1], int(called[i]), **options
            )
            for i in range(10)
        ]

    seconds = race(
        {
            "ours": lambda: model.network.explain(results.elements),
            "cnn": _fastest(lambda x: plain.run(["logits"], x), features, cores),
            "gradients": gradients,
            "shap": shap,
        }
    )
    ours, name = len(results) / seconds["ours"], "Explained beats a second"
    row(
        name, ours, "Integrated gradients on the CNN, 50 steps", 400 / seconds["gradients"], "≥ 500"
    )
    row(name, ours, "KernelSHAP on the CNN, 200 samples", 10 / seconds["shap"])
    row(name, ours, "The CNN in ONNX Runtime, unexplained", len(results) / seconds["cnn"], "≥ 2")
    answers = {"ours": results.logits.argmax(axis=1), "the CNN": called.numpy()}
    for who, labels in () if untrained else answers.items():
        classes = classification(truth[truth < NONE], labels[truth < NONE], LABELS)["classes"]
        print(
            f"DS2 at reference positions, {who}: S F1 {classes['S']['f1']:.3f}, V F1 "
            f"{classes['V']['f1']:.3f}",
            file=sys.stderr,
        )


def neurokit(data: Path, work: Path) -> None:
    import neurokit2

    half_hour = open_recording(data / "mitdb" / "100").whole()[:648_000]
    seconds = race(
        {
            "ours": lambda: protoserve.ecg.score(half_hour, 360),
            "theirs": lambda: neurokit2.ecg_process(half_hour, 360),
        },
        rounds=3,
    )
    row(
        "Milliseconds for 30 minutes of ECG",
        seconds["ours"] * 1e3,
        "NeuroKit2's `ecg_process`",
        seconds["theirs"] * 1e3,
        "≥ 30",
        invert=True,
    )


def texts(data: Path, work: Path) -> None:
    """The pipeline gets the tweets sorted, and its best batch size."""
    import transformers

    run, files = trained_on("tweets", 0, data, work / "text", MINILM)
    if not (quantised := run.with_suffix(".int8")).exists():
        export(run, quantised, quantize="int8")
    full, int8 = (protoserve.load(run.with_suffix(s), device="cpu") for s in (".bundle", ".int8"))
    rows = full.manifest.read(files["test"], Columns(), labelled=True)
    tweets = rows.inputs[:500]
    pipeline = transformers.pipeline("text-classification", MINILM, device="cpu")
    in_order = sorted(tweets, key=lambda text: len(pipeline.tokenizer(text)["input_ids"]))
    sizes = {str(n): partial(pipeline, in_order, batch_size=n) for n in (16, 64)}
    ours = {
        "int8": lambda: int8.explain(tweets).to_dicts(),
        "fp32": lambda: full.explain(tweets).to_dicts(),
    }
    seconds = race(ours | sizes, rounds=3)
    theirs = len(tweets) / min((seconds[size] for size in sizes), key=np.median)
    for precision, goal in (("int8", "≥ 2"), ("fp32", "")):
        name = f"Explained tweets a second, {precision}"
        row(name, len(tweets) / seconds[precision], "The `transformers` pipeline", theirs, goal)
    accuracy = np.mean(int8.explain(rows.inputs).labels == rows.labels)
    print(f"Accuracy in int8: {accuracy:.4f}", file=sys.stderr)


def main() -> None:
    groups = {
        group.__name__: group for group in (recordings, weeks, packets, beats, neurokit, texts)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(groups))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("runs"))
    parser.add_argument("--untrained", action="store_true", help="time the CNN without training it")
    options = parser.parse_args()
    groups["beats"] = partial(beats, untrained=options.untrained)
    options.work.mkdir(exist_ok=True)
    warnings.simplefilter("ignore")
    torch.set_num_threads(core_count())
    print("| Work | Ours | Against | Theirs | Ratio | Target |\n|---|---|---|---|---|---|")
    for name in options.groups:
        groups[name](options.data, options.work)


if __name__ == "__main__":
    main()

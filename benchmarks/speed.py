"""Every speed figure, each beside its rival in the same run, on the same cores.

    python benchmarks/speed.py --data DATA [--work runs] [--openecg PYTHON] [GROUP ...]

The groups are recordings, start, weeks, packets, beats, neurokit, texts and openecg. The last needs
the Python of an environment with `openecg[report]` and scipy.
The text model is trained first, unless it is in the work folder.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from captum.attr import IntegratedGradients, KernelShap
from published import of_recipe, of_shipped_bundle, publish, this_command
from rival_cnn import Cnn, features_of
from speed_files import openecg, recordings, start, weeks
from speed_streams import packets
from text import MINILM, trained_on
from timing import Row, race, row

import protoserve
from protoserve._core.device import Session, core_count
from protoserve.ecg.scored import join
from protoserve.kinds.beat import ELEMENTS
from protoserve.signals.formats import open_recording
from protoserve.tables.files import Columns
from protoserve_export import export
from protoserve_export.tracing import trace
from protoserve_training.ecg.records import annotated_records
from protoserve_training.evaluation.ec57 import compare
from protoserve_training.loop import Batch


def _fastest(run: Callable[[Batch], object], feed: Batch, threads: int) -> Callable[[], object]:
    """The rival at the batch size that suits it best."""

    def at(size: int) -> Callable[[], object]:
        starts = range(0, len(next(iter(feed.values()))), size)
        batches = [{name: x[at : at + size] for name, x in feed.items()} for at in starts]
        return lambda: list(ThreadPoolExecutor(threads).map(run, batches))

    trials = race({str(size): at(size) for size in (128, 256, 1024, 4096)}, rounds=2)
    return at(int(min(trials, key=lambda size: trials[size].min())))


def beats(data: Path, work: Path) -> Iterator[Row]:
    model, cores = protoserve.load(device="cpu"), core_count()
    compared = [
        compare(model, header, 1, True) for header in annotated_records(data / "mitdb", ["DS2"])
    ]
    results = join([one.beats for one in compared])
    inputs = features_of(results.elements)
    features = {"elements": inputs.numpy()}
    cnn = Cnn().eval()  # its speed does not depend on its weights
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
    yield row(
        name, ours, "Integrated gradients on the CNN, 50 steps", 400 / seconds["gradients"], "≥ 500"
    )
    yield row(name, ours, "KernelSHAP on the CNN, 200 samples", 10 / seconds["shap"])
    yield row(
        name, ours, "The CNN in ONNX Runtime, unexplained", len(results) / seconds["cnn"], "≥ 2"
    )


def neurokit(data: Path, work: Path) -> Iterator[Row]:
    import neurokit2

    half_hour = open_recording(data / "mitdb" / "100").whole()[:648_000]
    seconds = race(
        {
            "ours": lambda: protoserve.ecg.score(half_hour, 360),
            "theirs": lambda: neurokit2.ecg_process(half_hour, 360),
        },
        rounds=3,
    )
    yield row(
        "Milliseconds for 30 minutes of ECG",
        seconds["ours"] * 1e3,
        "NeuroKit2's `ecg_process`",
        seconds["theirs"] * 1e3,
        "≥ 30",
        invert=True,
    )


def texts(data: Path, work: Path) -> Iterator[Row]:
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
        yield row(
            name, len(tweets) / seconds[precision], "The `transformers` pipeline", theirs, goal
        )


def main() -> None:
    every = recordings, start, weeks, packets, beats, neurokit, texts
    groups = {group.__name__: group for group in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(groups))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("runs"))
    parser.add_argument("--openecg")
    options = parser.parse_args()
    if options.openecg:
        groups["openecg"] = partial(openecg, python=options.openecg)
    if unknown := set(options.groups) - set(groups):
        parser.error(f"no group {unknown.pop()}. There are {', '.join(groups)}")
    options.work.mkdir(exist_ok=True)
    warnings.simplefilter("ignore")
    torch.set_num_threads(core_count())
    for name in options.groups:
        rows = list(groups[name](options.data, options.work))
        subject = of_recipe("text") if name == "texts" else of_shipped_bundle()
        command = this_command(without=[other for other in options.groups if other != name])
        publish(f"speed/{name}", [subject], rows, command, timed=True)


if __name__ == "__main__":
    main()

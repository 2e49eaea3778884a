"""Every speed figure, each beside its rival in the same run, on the same cores.

    python benchmarks/speed.py --data DATA [--work runs] [GROUP ...]

The groups are beats, recordings, weeks, neurokit and tweets.
Models that are missing from the work folder are trained first, which takes half an hour.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import torch
from captum.attr import IntegratedGradients, KernelShap, LayerIntegratedGradients
from ecg_seeds import trained
from paper_data import task_files
from papers import measure
from rival_cnn import features_of, trained_cnn
from timing import race, row

import protoserve
from protoserve._core.device import Session, core_count
from protoserve.ecg.formats import open_recording
from protoserve.ecg.formats.annotations import LABELS
from protoserve.ecg.scored import join
from protoserve.kinds.beat import ELEMENTS
from protoserve.kinds.text import TextSpec
from protoserve.tables.files import Columns, read_rows
from protoserve_export import export
from protoserve_export.graph import Explaining
from protoserve_export.tracing import trace
from protoserve_training.ecg.records import annotated_records
from protoserve_training.evaluation.ec57 import NONE, compare
from protoserve_training.evaluation.scores import classification
from protoserve_training.loop import Batch, tensors
from protoserve_training.run import load_run

_SCORE = "-m", "protoserve", "score", "--device", "cpu"
_PEER = """
import sys, wfdb, sleepecg
for name in sys.argv[1:]:
    record = wfdb.rdrecord(name, channels=[0])
    sleepecg.detect_heartbeats(record.p_signal[:, 0], record.fs)
"""


def _fastest(run: Callable[[Batch], object], feed: Batch, threads: int) -> Callable[[], object]:
    """The rival at the batch size that suits it best."""

    def at(size: int) -> Callable[[], object]:
        starts = range(0, len(next(iter(feed.values()))), size)
        batches = [{name: x[at : at + size] for name, x in feed.items()} for at in starts]
        return lambda: list(ThreadPoolExecutor(threads).map(run, batches))

    trials = race({str(size): at(size) for size in (128, 256, 1024, 4096)}, rounds=2)
    return at(int(min(trials, key=lambda size: trials[size].min())))


def beats(data: Path, work: Path) -> None:
    model, cores = protoserve.load(device="cpu"), core_count()
    compared = [
        compare(model, header, 1, True) for header in annotated_records(data / "mitdb", ["DS2"])
    ]
    results, truth = (
        join([one.beats for one in compared]),
        np.concatenate([one.truth for one in compared]),
    )
    feed, inputs = results.elements.feed(), features_of(results.elements)
    features = {"elements": inputs.numpy()}
    cnn, eager = (
        trained_cnn(data, work / "cnn.safetensors"),
        Explaining(load_run(trained("ecg", data, work / "ecg"))[2]),
    )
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
            "ours": _fastest(model.network.call, feed, cores),
            "cnn": _fastest(lambda x: plain.run(["logits"], x), features, cores),
            "eager": _fastest(
                torch.inference_mode()(lambda x: eager(**tensors(x, torch.device("cpu")))), feed, 1
            ),
            "gradients": gradients,
            "shap": shap,
        }
    )
    ours, name = len(results) / seconds["ours"], "Explained beats a second"
    row(
        name, ours, "Integrated gradients on the CNN, 50 steps", 400 / seconds["gradients"], "≥ 300"
    )
    row(name, ours, "KernelSHAP on the CNN, 200 samples", 10 / seconds["shap"])
    row(name, ours, "The CNN in ONNX Runtime, unexplained", len(results) / seconds["cnn"], "≥ 2")
    row(name, ours, "Our model in eager torch", len(results) / seconds["eager"], "≥ 1.3")
    for who, labels in (("ours", results.logits.argmax(axis=1)), ("the CNN", called.numpy())):
        classes = classification(truth[truth < NONE], labels[truth < NONE], LABELS)["classes"]
        print(
            f"DS2 at reference positions, {who}: S F1 {classes['S']['f1']:.3f}, V F1 "
            f"{classes['V']['f1']:.3f}",
            file=sys.stderr,
        )


def _process(*command: object) -> tuple[float, float]:
    """Seconds, and peak resident megabytes."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen([sys.executable, *map(str, command)], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start, peak / 1e6


def _long_record(folder: Path, data: Path, days: int) -> Path:
    headers = sorted((data / "mitdb").glob("*.hea"))
    half_hours = [open_recording(header).whole()[:648_000] for header in headers]
    day = (np.concatenate(half_hours) * 200).round().astype("<i2")
    with (folder / f"days{days}.dat").open("wb") as file:
        for _ in range(days):
            day.tofile(file)
    (folder / f"days{days}.hea").write_text(
        f"days{days} 1 360 {len(day) * days}\ndays{days}.dat 16 200 16 0 0 0 0 II\n"
    )
    return folder / f"days{days}"


def recordings(data: Path, work: Path) -> None:
    headers = sorted((data / "mitdb").glob("*.hea"))
    with tempfile.TemporaryDirectory(dir=work) as name:
        folder = Path(name)
        one = _long_record(folder, data, 1)
        seconds = race(
            {
                "archive": lambda: _process(
                    *_SCORE, data / "mitdb", "--lead", 1, "-o", f"{tempfile.mkdtemp(dir=folder)}/"
                ),
                "archive's peer": lambda: _process(
                    "-c", _PEER, *(h.with_suffix("") for h in headers)
                ),
                "day": lambda: _process(*_SCORE, one, "-o", folder / "out.parquet"),
                "day's peer": lambda: _process("-c", _PEER, one),
            },
            rounds=3,
        )
        peer = "Reading with wfdb, and finding beats with sleepecg"
        row(
            "Seconds for the 48 records to Parquet",
            seconds["archive"],
            peer,
            seconds["archive's peer"],
            "≤ 1.5",
        )
        row(
            "Seconds for one 24-hour file to Parquet",
            seconds["day"],
            peer,
            seconds["day's peer"],
            "≤ 1.5",
        )


def weeks(data: Path, work: Path) -> None:
    with tempfile.TemporaryDirectory(dir=work) as name:
        folder = Path(name)
        one, ten = (_long_record(folder, data, days) for days in (1, 10))
        short, long = np.array(
            [
                [_process(*_SCORE, path, "-o", folder / "out.parquet") for path in (one, ten)]
                for _ in range(2)
            ]
        ).transpose(1, 2, 0)
        row("Seconds for 240 hours", long[0], "24 hours", short[0], "≤ 11")
        row("Peak MB for 240 hours", long[1], "24 hours", short[1], "≤ 1.3")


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


def tweets(data: Path, work: Path) -> None:
    import transformers

    measure("tweets", 0, data, work / "papers", train_only=False)
    run = work / "papers" / "tweets-0"
    if not (quantised := work / "papers" / "tweets-0-int8").exists():
        export(run, quantised, quantize="int8")
    rows = read_rows(
        task_files("tweets", data, work / "papers")["test"],
        TextSpec.cells,
        Columns(),
        labelled=True,
    )
    full, int8 = (
        protoserve.load(path, device="cpu") for path in (run.with_suffix(".bundle"), quantised)
    )
    encoder, texts = full.manifest.provenance["recipe"]["model"]["encoder"], rows.inputs[:256]
    pipeline = transformers.pipeline("text-classification", encoder, device="cpu", batch_size=32)

    def gradients() -> None:
        method = LayerIntegratedGradients(
            lambda ids: pipeline.model(ids).logits, pipeline.model.base_model.embeddings
        )
        for text in texts[:2]:
            ids = pipeline.tokenizer(text, return_tensors="pt")["input_ids"]
            method.attribute(ids, torch.zeros_like(ids), target=0, n_steps=50)

    seconds = race(
        {
            "int8": lambda: int8.explain(texts).to_dicts(),
            "fp32": lambda: full.explain(texts).to_dicts(),
            "pipeline": lambda: pipeline(texts),
            "gradients": gradients,
        },
        rounds=3,
    )
    for precision in ("int8", "fp32"):
        name, ours = f"Explained tweets a second, {precision}", len(texts) / seconds[precision]
        row(
            name,
            ours,
            "The `transformers` pipeline, batches of 32",
            len(texts) / seconds["pipeline"],
            "≥ 2",
        )
        row(name, ours, "Layer integrated gradients, 50 steps", 2 / seconds["gradients"], "≥ 100")
    exact, rounded = (model.explain(rows.inputs).labels for model in (full, int8))
    alone = [int8.explain([text]).labels[0] for text in texts]
    print(
        f"Tweet accuracy: fp32 {np.mean(exact == rows.labels):.4f}, int8 "
        f"{np.mean(rounded == rows.labels):.4f}. "
        "Int8 labels that change when a tweet is sent alone: "
        f"{np.sum(alone != rounded[: len(texts)])} of {len(texts)}",
        file=sys.stderr,
    )


def main() -> None:
    groups = {group.__name__: group for group in (beats, recordings, weeks, neurokit, tweets)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(groups))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("runs"))
    options = parser.parse_args()
    options.work.mkdir(exist_ok=True)
    warnings.simplefilter("ignore")
    torch.set_num_threads(core_count())
    print("| Work | Ours | Against | Theirs | Ratio | Target |\n|---|---|---|---|---|---|")
    for name in options.groups:
        groups[name](options.data, options.work)


if __name__ == "__main__":
    main()

"""What tuning gains on the patients that it is given, and what it costs on others.

    python benchmarks/ecg_tuning.py --data DATA [--part validation] [--set KEY=VALUE]

It tunes on the first half of the annotations of a few records, and is scored on their second half.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

import protoserve
from protoserve.ecg.annotations import LABELS, encode_annotations
from protoserve.signals.formats import files_of
from protoserve_export import export
from protoserve_training import train
from protoserve_training.ecg.corpus import Corpus
from protoserve_training.ecg.patients import annotations_of
from protoserve_training.ecg.records import annotated_records
from protoserve_training.evaluation import ec57
from protoserve_training.recipe import load_recipe, parse_override

HALF_S = 900


def write_first_half(header: Path, folder: Path) -> None:
    for file in files_of(header):
        shutil.copy(file, folder)
    samples, labels, _, _, fs, *_ = annotations_of(header)
    early = samples < HALF_S * fs
    content = encode_annotations(samples[early], [LABELS[i] for i in labels[early]], [], [], fs, {})
    (folder / f"{header.stem}.atr").write_bytes(content)


def f1s(model: protoserve.Model, headers: list[Path], start_s: float) -> str:
    total = 0
    for header in headers:
        beats, reference = ec57.compare(model, header, None, False).beats, annotations_of(header)
        late = reference.samples >= start_s * reference.fs
        reference = reference._replace(
            samples=reference.samples[late], labels=reference.labels[late], escapes=()
        )
        total = total + ec57.compared(beats[beats.times >= start_s], reference).matrix
    classes = ec57.figures(np.asarray(total))["classes"]
    return f"{classes['S']['f1']:.3f}, {classes['V']['f1']:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--part", choices=["validation", "reporting"], default="reporting")
    parser.add_argument("--set", action="append", default=[], type=parse_override)
    options = parser.parse_args()
    if options.part == "reporting":
        own = annotated_records(options.data / "svdb", ["svdb-test"])
        others = annotated_records(options.data / "mitdb", ["DS2"])
    else:
        held = Corpus(options.data, load_recipe("ecg").data).annotated("validation")
        own, others = held[1::2], held[::2]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for header in own:
            write_first_half(header, folder)
        began = time.perf_counter()
        train("ecg", folder, folder / "run", start="ecg", overrides=dict(options.set))
        print(f"Tuned on {len(own)} records in {time.perf_counter() - began:.0f} s.")
        export(folder / "run", folder / "bundle")
        print("| S F1, V F1 | Their second halves | Other patients |\n|---|---|---|")
        for title, bundle in (("Shipped", "ecg"), ("Tuned", folder / "bundle")):
            model = protoserve.load(bundle)
            print(f"| {title} | {f1s(model, own, HALF_S)} | {f1s(model, others, 0)} |")


if __name__ == "__main__":
    main()

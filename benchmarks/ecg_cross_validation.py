"""Cross-validate the `ecg` recipe over DS1's patients. DS2 is never read.

python benchmarks/ecg_cross_validation.py --data MITDB [--set KEY=VALUE ...]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from protoserve.ecg.formats.annotations import LABELS
from protoserve_training import train
from protoserve_training.evaluation.scores import per_class
from protoserve_training.recipe import parse_override

# Each fold holds some of the few patients with many supraventricular beats.
FOLDS = (
    "101 106 108 112 122 203 209",
    "109 115 119 124 201 205 207 220",
    "114 116 118 208 215 223 230",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--set", nargs="*", default=[])
    options = parser.parse_args()
    overrides, matrices = dict(map(parse_override, options.set)), []
    for fold in FOLDS:
        with tempfile.TemporaryDirectory() as out:
            held_out = {**overrides, "data.validation_records": fold.split()}
            matrices.append(
                np.array(train("ecg", options.data, out, overrides=held_out)["confusion"])
            )
    for name, matrix in [
        *zip(FOLDS, matrices, strict=True),
        ("all folds", np.sum(matrices, axis=0)),
    ]:
        classes = per_class(matrix, LABELS)
        cells = (
            f"{label} F1 {c['f1']:.3f} (Se {c['recall']:.3f}, +P {c['precision'] or 0:.3f})"
            for label in "SV"
            for c in [classes[label]]
        )
        print(f"{name:32} {'  '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()

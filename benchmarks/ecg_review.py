"""What a reader gains from 20 decisions a recording, and how true the variability is.

    python benchmarks/ecg_review.py --data DATA [--bundle ecg] [--part validation] [--lead 1]

The reader is simulated, and answers from the reference annotations. A group gets the label that
most of its beats have, which may be "artefact". Missed beats are not added, so they still count.
"""

import argparse
from pathlib import Path

import numpy as np

import protoserve
from protoserve.ecg.review.groups import MOST_GROUPS, groups_of, traits_of
from protoserve_training.ecg.corpus import Corpus
from protoserve_training.ecg.patients import N, annotations_of
from protoserve_training.ecg.records import annotated_records
from protoserve_training.evaluation import ec57
from protoserve_training.recipe import load_recipe


def decided(record: ec57.Compared, groups: list[np.ndarray]) -> np.ndarray:
    """The confusion matrix after one decision on each group."""
    matrix, called = record.matrix.copy(), record.beats.logits.argmax(axis=1)
    for rows in groups:
        truth = record.truth[rows]
        np.subtract.at(matrix, (truth, called[rows]), 1)
        np.add.at(matrix, (truth, np.bincount(truth).argmax()), 1)
    matrix[ec57.NONE, ec57.NONE] = 0
    return matrix


def readers(record: ec57.Compared) -> dict[str, np.ndarray]:
    traits = traits_of(record.beats)
    return {
        "The model alone": record.matrix,
        "The 20 least sure beats": decided(record, list(traits.sure.argsort()[:MOST_GROUPS, None])),
        "20 groups": decided(record, groups_of(traits)),
    }


def sdnn_error(record: ec57.Compared, header: Path) -> float | None:
    """None unless the record is clean: no fibrillation, and read throughout."""
    reference, summary = annotations_of(header), record.beats.summary
    if (
        len(reference.during("AFIB", "AFL"))
        or summary["analysable_s"] < 0.99 * summary["duration_s"]
    ):
        return None
    intervals_ms = np.diff(reference.samples) * 1000 / summary["fs"]
    normal = (reference.labels[1:] == N) & (reference.labels[:-1] == N) & (intervals_ms < 2000)
    return abs((summary["hrv"]["sdnn_ms"] or 0) / intervals_ms[normal].std(ddof=1) - 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--bundle", default="ecg")
    parser.add_argument("--part", choices=["validation", "reporting"], default="reporting")
    parser.add_argument("--lead", type=int, help="by default, both")
    options = parser.parse_args()
    if options.part == "reporting":
        headers = annotated_records(options.data / "mitdb", ["DS2"])
    else:
        headers = Corpus(options.data, load_recipe("ecg").data).annotated("validation")
    model = protoserve.load(options.bundle)
    records = [ec57.compare(model, header, options.lead, False) for header in headers]
    matrices = list(map(readers, records))
    print("| Reviewed | S F1 | V F1 |\n|---|---|---|")
    for name in matrices[0]:
        classes = ec57.figures(np.sum([one[name] for one in matrices], axis=0))["classes"]
        print(f"| {name} | {classes['S']['f1']:.3f} | {classes['V']['f1']:.3f} |")
    errors = {h.stem: sdnn_error(record, h) for h, record in zip(headers, records, strict=True)}
    errors = {name: error for name, error in errors.items() if error is not None}
    beyond = {name: f"{error:.1%}" for name, error in errors.items() if error > 0.05}
    print(f"SDNN on {len(errors)} clean records: median error {np.median([*errors.values()]):.1%}")
    print(f"Beyond 5 %: {beyond}")


if __name__ == "__main__":
    main()

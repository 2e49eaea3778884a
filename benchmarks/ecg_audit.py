"""Every beat's sentence, against its own figures and the reference annotations.

python benchmarks/ecg_audit.py --data DATA [--records DS2] [--bundle ecg]
"""

import argparse
from collections import Counter
from pathlib import Path

import protoserve
from protoserve.ecg.scored import join
from protoserve_training.ecg.patients import annotations_of
from protoserve_training.ecg.records import annotated_records
from protoserve_training.evaluation.audit import audit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--records", nargs="+", default=["DS2"])
    parser.add_argument("--bundle", default="ecg")
    options = parser.parse_args()
    model = protoserve.load(options.bundle)
    counts = Counter[str](backward=0, empty=0, false=0)
    for header in annotated_records(options.data / "mitdb", options.records):
        beats = join(list(protoserve.ecg.score_blocks(header, model=model)))
        counts.update(audit(beats, annotations_of(header)))
    for name, count in sorted(counts.items()):
        print(f"| {name} | {count:,} | {count / counts['sentences']:.2%} |")


if __name__ == "__main__":
    main()

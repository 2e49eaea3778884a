"""The QRS widths and P waves that sentences tell of, against the bounds that `ludb` annotates.

python benchmarks/ecg_waves.py --data DATA [--part validation]
"""

import argparse
from pathlib import Path

import numpy as np

import protoserve
from protoserve_training.ecg.calipers import marked_beats


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--part", choices=["validation", "reporting"], default="reporting")
    options = parser.parse_args()
    waves, true_ms, marked = marked_beats(options.data, options.part)
    ours_ms, p_wave = protoserve.load().bundle.calipers.measure(waves)
    errors_ms, constant_ms = ours_ms - true_ms, np.median(true_ms) - true_ms
    print(f"{len(waves):,} beats. QRS width: bias {errors_ms.mean():+.1f} ms, mean absolute error")
    print(f"{np.abs(errors_ms).mean():.1f} ms; a constant's is {np.abs(constant_ms).mean():.1f}.")
    for name, ours, true in (("Wide", ours_ms >= 120, true_ms >= 120), ("P", p_wave > 0.5, marked)):
        print(f"{name}: Se {ours[true].mean():.3f}, Sp {1 - ours[~true].mean():.3f}")


if __name__ == "__main__":
    main()

"""The QRS widths and P waves that sentences tell of, against the bounds that `ludb` annotates.

python benchmarks/ecg_waves.py --data DATA [--part validation]
"""

import argparse
from pathlib import Path

import numpy as np

import protoserve
from protoserve.kinds._beat_words import has_p_wave
from protoserve_training.ecg.calipers import marked_beats


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--part", choices=["validation", "reporting"], default="reporting")
    parser.add_argument("--bundle", default="ecg")
    options = parser.parse_args()
    waves, true_ms, marked, usual = marked_beats(options.data, options.part)
    calipers = protoserve.load(options.bundle).bundle.calipers
    ours_ms, p_wave = calipers.measure(waves)
    both = zip(p_wave, calipers.measure(usual)[1], strict=True)
    claimed = np.array([has_p_wave({"p_wave": a, "usual_p_wave": b, "AF": 0}) for a, b in both])
    errors_ms, constant_ms = ours_ms - true_ms, np.median(true_ms) - true_ms
    print(f"{len(waves):,} beats. QRS width: bias {errors_ms.mean():+.1f} ms, mean absolute error")
    print(f"{np.abs(errors_ms).mean():.1f} ms; a constant's is {np.abs(constant_ms).mean():.1f}.")
    for name, ours, true in (("Wide", ours_ms >= 120, true_ms >= 120), ("P", claimed, marked)):
        print(f"{name}: Se {ours[true].mean():.3f}, Sp {1 - ours[~true].mean():.3f}")


if __name__ == "__main__":
    main()

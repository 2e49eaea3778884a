"""How an ECG bundle fares in noise and on hand-held recordings, from one lead.

    python benchmarks/ecg_stress.py --data DATA [--bundle ecg] [--part validation]

Settings are chosen with `--part validation`, which reads nothing that is kept for reporting.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.signal import resample_poly
from scipy.stats import trim_mean

import protoserve
from protoserve.ecg.scored import Beats, join
from protoserve.signals.formats import open_recording
from protoserve_training.ecg.corpus import HANDHELD_FS, NOISE_FS, Corpus
from protoserve_training.ecg.patients import N, annotations_of
from protoserve_training.ecg.records import annotated_records
from protoserve_training.evaluation import ec57
from protoserve_training.evaluation.scores import confusion, per_class
from protoserve_training.recipe import load_recipe

RATIOS_DB, BURST_S = (12, 6, 0), 120
VERDICTS = {"N": "sinus", "A": "AF", "O": "other", "~": "unreadable"}


def scored(signal: np.ndarray, fs: float, model: protoserve.Model) -> Beats:
    return join(list(protoserve.ecg.score_blocks(signal, fs, model=model)))


def stressed(
    signal: np.ndarray, fs: float, normal: np.ndarray, noise: np.ndarray, ratio_db: float
) -> np.ndarray:
    """Two minutes clean, then two noisy. The ratio is as WFDB's `nst` defines it."""
    reach, second = round(0.05 * fs), round(fs)
    heights = [np.ptp(signal[max(at - reach, 0) : at + reach]) for at in normal[:300]]
    noise = resample_poly(noise - noise.mean(), second, NOISE_FS)
    size = trim_mean(noise[: len(noise) // second * second].reshape(-1, second).std(axis=1), 0.05)
    gain = trim_mean(heights, 0.05) / 8**0.5 / size / 10 ** (ratio_db / 20)
    noisy = np.arange(len(signal)) // (BURST_S * fs) % 2
    # Summing the steps leaves no jump where a burst starts or ends.
    steps = np.resize(np.diff(noise), len(signal))
    return signal + gain * np.cumsum(steps * noisy)


def noise_stress(headers: list[Path], motion: np.ndarray, model: protoserve.Model) -> None:
    print("| Noise | Read | Beat Se | Beat +P | V Se | V +P | False VT | False VF |")
    print("|---" * 8 + "|")
    rows: dict[str, list[ec57.Compared]] = {}
    for i, header in enumerate(headers):
        recording, reference = open_recording(header), annotations_of(header)
        signal, fs = recording.whole(), recording.fs
        normal, noise = reference.samples[reference.labels == N], motion[i % 2]
        for ratio_db in (np.inf, *RATIOS_DB):
            beats = scored(stressed(signal, fs, normal, noise, ratio_db), fs, model)
            name = f"{ratio_db} dB" if ratio_db in RATIOS_DB else "None"
            rows.setdefault(name, []).append(ec57.compared(beats[:], reference))
    rows["The three together"] = [one for db in RATIOS_DB for one in rows[f"{db} dB"]]
    for name, records in rows.items():
        report = ec57.report(list(map(str, range(len(records)))), records)
        v, episodes = report["classes"]["V"], report["episodes"]
        shares = [report["read"], *report["detection"].values(), v["recall"], v["precision"]]
        false = [episodes[label]["false"] + episodes[label]["not_judged"] for label in ("VT", "VF")]
        cells = [name, *(f"{share:.4f}" for share in shares), *map(str, false)]
        print(f"| {' | '.join(cells)} |", flush=True)


def pure_noise(noises: dict[str, np.ndarray], model: protoserve.Model) -> None:
    summaries = [scored(one, NOISE_FS, model).summary for both in noises.values() for one in both]
    read_s, whole_s, beats = (
        sum(one[key] for one in summaries) for key in ("analysable_s", "duration_s", "beats")
    )
    episodes = Counter(episode["label"] for one in summaries for episode in one["episodes"])
    print(f"Pure noise, {whole_s:.0f} s: {read_s / whole_s:.2%} read, {beats} beats, {episodes}")


def handheld(corpus: Corpus, part: str, model: protoserve.Model) -> dict[str, float]:
    recordings, names = corpus.handheld(part), list(VERDICTS.values())
    summaries = [scored(one.signal, HANDHELD_FS, model).summary for one in recordings]
    normal = [s for s, one in zip(summaries, recordings, strict=True) if one.label == "N"]
    read_s, whole_s = (sum(one[key] for one in normal) for key in ("analysable_s", "duration_s"))
    truth = np.array([names.index(VERDICTS[one.label]) for one in recordings])
    matrix = confusion(truth, np.array([names.index(one["verdict"]) for one in summaries]), 4)
    f1s = {name: one["f1"] for name, one in per_class(matrix, names).items()}
    return {
        "Normal `cinc2017`: read": read_s / whole_s,
        "Normal `cinc2017`: with a V": np.mean([one["counts"]["V"] > 0 for one in normal]),
        "`cinc2017` verdict: mean F1": np.mean([f1s[name] for name in names[:3]]),
        **{f"`cinc2017` verdict: F1 of {name}": f1 for name, f1 in f1s.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--bundle", default="ecg")
    parser.add_argument("--part", choices=["validation", "reporting"], default="reporting")
    options = parser.parse_args()
    corpus, model = Corpus(options.data, load_recipe("ecg").data), protoserve.load(options.bundle)
    if options.part == "reporting":
        headers = annotated_records(options.data / "mitdb", ["DS2"])
    else:
        headers = corpus.annotated("validation")
    noises = corpus.noises(options.part)
    noise_stress(headers, noises["em"], model)
    pure_noise(noises, model)
    for name, figure in handheld(corpus, options.part, model).items():
        print(f"{name}: {figure:.4f}")


if __name__ == "__main__":
    main()

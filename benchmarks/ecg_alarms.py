"""False alarms: the 2015 Challenge's score from the ECG alone, and findings in healthy people.

    python benchmarks/ecg_alarms.py --data DATA [--bundle ecg] [--part validation]

An alarm is upheld if the last 16 s before it meet the Challenge's definition of its arrhythmia.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
from ecg_stress import scored

import protoserve
from protoserve.ecg.scored import Beats
from protoserve_training.ecg.corpus import Corpus
from protoserve_training.ecg.strips import Strip
from protoserve_training.recipe import load_recipe

LAST_S = 16
SERIOUS = ("AF", "SVT", "VT", "VF", "pause", "flatline")


def recordings(strips: list[Strip], model: protoserve.Model) -> Iterator[tuple[Strip, Beats]]:
    for _, same in groupby(strips, key=lambda strip: strip.name):
        leads = list(same)
        yield leads[0], scored(np.column_stack([one.signal for one in leads]), leads[0].fs, model)


def _rates(times: np.ndarray, intervals: int) -> np.ndarray:
    return 60 * intervals / (times[intervals:] - times[:-intervals])


def is_upheld(kind: str, beats: Beats) -> bool:
    """The rates have a margin of a tenth, as the experts' verdicts do."""
    start_s = beats.summary["duration_s"] - LAST_S
    late = [one for one in beats.episodes if one.time + one.duration_s > start_s]
    labels = {one.label for one in late}
    times = beats.times[beats.times > start_s]
    if kind == "asystole":
        return any(one.label in ("pause", "flatline") and one.duration_s > 3.6 for one in late)
    if kind == "bradycardia":
        return bool((_rates(times, 4) < 46).any()) or "pause" in labels
    if kind == "tachycardia":
        return bool((_rates(times, 12) > 126).any()) or bool(labels & {"VT", "VF"})
    if kind == "VF":
        return any(one.label in ("VF", "VT") and one.duration_s > 3 for one in late)
    return "VF" in labels or any(one.label == "VT" and one.beats != 3 for one in late)


def alarms(corpus: Corpus, part: str, model: protoserve.Model) -> None:
    counts: dict[str, Counter[tuple[bool, bool]]] = {"all": Counter()}
    for strip, beats in recordings(corpus.strips(part, "cinc2015"), model):
        (kind,) = strip.findings - {"true"}
        for name in (kind, "all"):
            counts.setdefault(name, Counter())[
                "true" in strip.findings, is_upheld(kind, beats)
            ] += 1
    print("| Alarm | True: upheld, lost | False: dismissed, upheld | Score |\n|---|---|---|---|")
    for name, n in counts.items():
        right = n[True, True] + n[False, False]
        score = right / (right + n[False, True] + 5 * n[True, False])
        true, false = f"{n[True, True]}, {n[True, False]}", f"{n[False, False]}, {n[False, True]}"
        print(f"| {name} | {true} | {false} | {score:.3f} |")


def healthy(corpus: Corpus, part: str, model: protoserve.Model) -> None:
    every = [beats for _, beats in recordings(corpus.strips(part, "nsrdb"), model)]
    days = sum(beats.summary["duration_s"] for beats in every) / 86_400
    found = Counter(one.label for beats in every for one in beats.episodes if one.label in SERIOUS)
    print(f"nsrdb, {24 * days:.0f} hours: {found.total() / days:.1f} findings a day, {dict(found)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--bundle", default="ecg")
    parser.add_argument("--part", choices=["train", "validation", "reporting"], default="reporting")
    options = parser.parse_args()
    corpus = Corpus(options.data, load_recipe("ecg-window").data)
    model = protoserve.load(options.bundle)
    alarms(corpus, options.part, model)
    if options.part != "validation":  # nsrdb has too few records to spare any
        healthy(corpus, options.part, model)


if __name__ == "__main__":
    main()

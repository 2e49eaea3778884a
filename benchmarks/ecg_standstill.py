"""Standstill made in real records, and leads that only grow smaller.

    python benchmarks/ecg_standstill.py --data DATA [--records DS2] [--bundle ecg]

After a minute of a record's first lead, the heart stops for a while and then goes on. What is
heard meanwhile is muscle noise and wander from `nstdb`, with or without the record's own P wave.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import protoserve
from protoserve.ecg.annotations import LABELS, read_annotations
from protoserve.ecg.scored import join
from protoserve.signals.formats import open_recording
from protoserve_training.ecg.records import SETS

FS, BEFORE_S, AFTER_S = 360, 60, 40
LENGTHS_S = (5, 15, 45, 120, 300)
SHRUNK = (0.3, 0.15, 0.05)
MUSCLE_MV, WANDER_MV = 0.008, 0.03  # RMS
_P_WAVE = np.arange(int(-0.28 * FS), int(-0.07 * FS))  # from the R peak


def _p_wave(signal: np.ndarray, normal: np.ndarray) -> np.ndarray:
    wave = np.median(signal[normal[1:200, None] + _P_WAVE], axis=0)
    return wave - np.linspace(wave[0], wave[-1], len(wave))


def _background(noises: dict[str, np.ndarray], count: int, rng: np.random.Generator) -> np.ndarray:
    start = rng.integers(len(noises["ma"]) - count)
    muscle, wander = (noises[name][start : start + count] for name in ("ma", "bw"))
    both = MUSCLE_MV * muscle / muscle.std() + WANDER_MV * wander / wander.std()
    return both - np.linspace(both[0], both[-1], count)


def standstills(
    header: Path, noises: dict[str, np.ndarray], rng: np.random.Generator
) -> Iterator[tuple[tuple[int, bool], np.ndarray, float, float]]:
    """Its length and whether it has P waves; the signal; and the beats' times on either side."""
    signal, reference = (
        open_recording(header, lead="1").whole(),
        read_annotations(header.with_suffix(".atr")),
    )
    beats = reference.samples
    p_wave = _p_wave(signal, beats[reference.labels == LABELS.index("N")])
    last = int(np.searchsorted(beats, BEFORE_S * FS))
    last += int(np.diff(beats[last : last + 10]).argmax())
    cut = int(beats[last] + 0.6 * (beats[last + 1] - beats[last]))
    period = int(np.median(np.diff(beats[:200])))
    for length_s in LENGTHS_S:
        for with_p in (False, True):
            silence = signal[cut] + _background(noises, length_s * FS, rng)
            for start in range(period // 4, len(silence) - period, period) if with_p else ():
                silence[start : start + len(p_wave)] += p_wave
            made = np.concatenate([signal[:cut], silence, signal[cut : cut + AFTER_S * FS]])
            yield (length_s, with_p), made, beats[last] / FS, beats[last + 1] / FS + length_s


def _scored(signal: np.ndarray, model: protoserve.Model) -> protoserve.ecg.Beats:
    return join(list(protoserve.ecg.score_blocks(signal, FS, model=model)))


def is_whole(beats: protoserve.ecg.Beats, start_s: float, end_s: float) -> bool:
    ends_s = [
        (one.time, one.time + one.duration_s) for one in beats.episodes if one.label == "pause"
    ]
    return any(np.allclose(ends, (start_s, end_s), rtol=0, atol=2) for ends in ends_s)


def shrinking(header: Path, model: protoserve.Model) -> Iterator[tuple[float, float]]:
    """For each of `SHRUNK`, the seconds of pause that it adds, and the share of beats it keeps."""
    signal = open_recording(header, lead="1").whole()[: (BEFORE_S + 300) * FS]
    signal = signal - signal[BEFORE_S * FS]

    def figures(gain: float) -> tuple[float, int]:
        beats = _scored(signal * np.where(np.arange(len(signal)) < BEFORE_S * FS, 1, gain), model)
        pauses_s = sum(pause["duration_s"] for pause in beats.summary["pauses"])
        return pauses_s, int((beats.times > BEFORE_S).sum())

    true_s, count = figures(1)
    for pauses_s, found in map(figures, SHRUNK):
        yield pauses_s - true_s, found / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--records", default="DS2", choices=["DS1", "DS2"])
    parser.add_argument("--bundle", default="ecg")
    options = parser.parse_args()
    model, rng = protoserve.load(options.bundle), np.random.default_rng(0)
    part = slice(-600 * FS, None) if options.records == "DS2" else slice(-600 * FS)
    noises = {
        name: open_recording(options.data / "nstdb" / name, lead="1").whole()[part]
        for name in ("ma", "bw")
    }
    headers = [options.data / "mitdb" / f"{name}.hea" for name in SETS[options.records]]
    whole: dict[tuple[int, bool], list[bool]] = {}
    for header in headers:
        for kind, signal, *ends_s in standstills(header, noises, rng):
            whole.setdefault(kind, []).append(is_whole(_scored(signal, model), *ends_s))
    for with_p in (False, True):
        shares = (f"{length_s} s {np.mean(whole[length_s, with_p]):.2f}" for length_s in LENGTHS_S)
        print(f"One whole pause, {'with' if with_p else 'without'} P waves: {', '.join(shares)}")
    print(f"In all: {np.mean(list(whole.values())):.3f}")
    figures = np.array([list(shrinking(header, model)) for header in headers])
    for gain, (pauses_s, kept) in zip(SHRUNK, figures.transpose(1, 2, 0), strict=True):
        print(
            f"A lead at {gain} of its size for five minutes: {np.median(pauses_s):.0f} s of false "
            f"pause (the median), at most {pauses_s.max():.0f}; {kept.mean():.3f} of beats found"
        )


if __name__ == "__main__":
    main()

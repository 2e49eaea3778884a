"""Trials of standstill made in real records, and of leads that only grow smaller.

After a minute of a record's first lead, the heart stops for a while and then goes on. What remains
meanwhile is muscle noise and baseline wander, with or without the record's own P wave.
"""

import zlib
from itertools import product
from pathlib import Path

import numpy as np

from protoserve._core.arrays import Array
from protoserve_training.ecg.patients import N, annotations_of
from protoserve_training.evaluation.ec57 import WINDOW_S
from scorecard.annotated import read, spans_of
from scorecard.sheet import Reader, Sheet, score

LENGTHS_S = (5, 15, 45, 120, 300)
GAINS = (0.3, 0.15, 0.05)
_FS, _BEFORE_S, _AFTER_S, _SHRUNK_S = 360, 60, 40, 300
_MUSCLE_MV, _WANDER_MV = 0.008, 0.03  # RMS
_WHOLE_WITHIN_S = 2
_P_WAVE = np.arange(int(-0.28 * _FS), int(-0.07 * _FS))  # from the R peak


def name_of(length_s: int, with_p: bool) -> str:
    return f"standstill of {length_s} s{' with P waves' * with_p}"


def _p_wave(signal: Array, normal: Array) -> Array:
    wave = np.median(signal[normal[1:200, None] + _P_WAVE], axis=0)
    return np.asarray(wave - np.linspace(wave[0], wave[-1], len(wave)))


def _background(noises: dict[str, Array], count: int, rng: np.random.Generator) -> Array:
    """The noise is repeated where there is too little of it."""
    start = int(rng.integers(noises["ma"].shape[1]))
    muscle, wander = (_mirrored(noises[name][0], start, count) for name in ("ma", "bw"))
    both = _MUSCLE_MV * muscle / muscle.std() + _WANDER_MV * wander / wander.std()
    return np.asarray(both - np.linspace(both[0], both[-1], count))


def _mirrored(noise: Array, start: int, count: int) -> Array:
    return np.pad(noise, (0, count), "reflect")[start : start + count]


def standstills(header: Path, noises: dict[str, Array], model: Reader) -> Sheet:
    signal, reference, sheet = read(header, "1")[0], annotations_of(header), Sheet(header.stem)
    rng, beats = np.random.default_rng(zlib.crc32(header.stem.encode())), reference.samples
    p_wave = _p_wave(signal, beats[reference.labels == N])
    last = int(np.searchsorted(beats, _BEFORE_S * _FS))
    last += int(np.diff(beats[last : last + 10]).argmax())
    cut = int(beats[last] + 0.6 * (beats[last + 1] - beats[last]))
    period = int(np.median(np.diff(beats[:200])))
    for length_s, with_p in product(LENGTHS_S, (False, True)):
        silence = signal[cut] + _background(noises, length_s * _FS, rng)
        for start in range(period // 4, len(silence) - period, period) if with_p else ():
            silence[start : start + len(p_wave)] += p_wave
        made = np.concatenate([signal[:cut], silence, signal[cut : cut + _AFTER_S * _FS]])
        scored, name = score(made, _FS, model), name_of(length_s, with_p)
        true_s = np.array([beats[last] / _FS, beats[last + 1] / _FS + length_s])
        if (np.abs(spans_of(scored.beats, "pause") - true_s) <= _WHOLE_WITHIN_S).all(axis=1).any():
            sheet.counts.update([f"right {name}", "right standstill"])
            continue
        times_s = scored.beats.times
        false_s = times_s[(times_s > true_s[0] + 1) & (times_s < true_s[1] - 1)]
        for kind in (name, "standstill"):
            sheet.errors(f"missed {kind}", [false_s[0] if len(false_s) else true_s[0]], scored)
    return sheet


def shrinking(header: Path, model: Reader) -> Sheet:
    """The pause that each gain adds, and the beats that it loses, against the lead as it is."""
    signal, sheet = read(header, "1")[0][: (_BEFORE_S + _SHRUNK_S) * _FS], Sheet(header.stem)
    signal = signal - signal[_BEFORE_S * _FS]
    whole = score(signal, _FS, model).beats
    late_s, true_s = whole.times[whole.times > _BEFORE_S], np.diff(spans_of(whole, "pause")).sum()
    sheet.counts["records"] = 1
    for gain in GAINS:
        gains = np.where(np.arange(len(signal)) < _BEFORE_S * _FS, 1, gain)
        scored = score(signal * gains, _FS, model)
        apart_s = np.abs(late_s[:, None] - scored.beats.times).min(axis=1, initial=np.inf)
        sheet.counts[f"right beat at {gain}"] = int((apart_s <= WINDOW_S).sum())
        sheet.errors(f"missed beat at {gain}", late_s[apart_s > WINDOW_S], scored)
        pauses, kind = spans_of(scored.beats, "pause"), f"false pause seconds at {gain}"
        sheet.counts[kind] = max(round(np.diff(pauses).sum() - true_s), 0)
        if sheet.counts[kind]:
            sheet.show(kind, pauses[np.diff(pauses).argmax(), 0], scored)
    return sheet

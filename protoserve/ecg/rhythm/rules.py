"""The episodes that follow from beats' labels and intervals.

Every rule looks only back, and only a few beats, so a stream finds what a file does. Arrays are
(stream, beat).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array, latest, moving_sum
from protoserve.bundle.pipeline import Rules
from protoserve.ecg.rhythm.limits import RateLimits

_RULED = "NVSQ"  # the labels that rules speak of
N, V, S, Q, OTHER = range(len(_RULED) + 1)


class Rule(NamedTuple):
    label: str
    words: str
    back: Array  # where it holds, over how many intervals up to the beat; 0 elsewhere
    sure: Array | None = None  # an episode needs one such beat; None means that any will do


def label_codes(labels: Array) -> Array:
    codes = np.full(len(labels), OTHER, np.int8)
    for code, label in enumerate(_RULED):
        codes[labels == label] = code
    return codes


def _streak(flags: Array) -> Array:
    return np.asarray(np.arange(flags.shape[1]) - latest(~flags))


def _earlier(flags: Array, steps: int) -> Array:
    return np.hstack([np.zeros((len(flags), steps), bool), flags])[:, : flags.shape[1]]


def _run(label: str, beat: int, codes: Array, rr_s: Array, rules: Rules) -> Rule:
    ectopic = codes == beat
    intervals = rules.run_beats - 1
    goes_on = ectopic & _earlier(ectopic, 1) & (rr_s <= 60 / rules.run_ends_bpm)
    fast = moving_sum(rr_s, intervals) <= intervals * 60 / rules.fast_bpm
    words = f"{rules.run_beats} or more {_RULED[beat]} beats in a row"
    words += f" that reach {rules.fast_bpm:g} a minute"
    return Rule(label, words, goes_on.astype(int), fast & (_streak(goes_on) >= intervals))


def _pattern(label: str, period: int, codes: Array, linked: Array, rules: Rules) -> Rule:
    beats = rules.bigeminy_cycles * period
    holds = _streak(linked) >= beats - 1
    for back in range(beats):
        holds &= _earlier(codes == (N if back % period else V), back)
    pattern = " ".join("N" * (period - 1) + "V")
    words = f"{pattern}, {rules.bigeminy_cycles} or more times in a row"
    return Rule(label, words, holds * (beats - 1))


def _mostly(flags: Array, valid: Array, needed: tuple[int, int]) -> Array:
    """Where enough of the last few are flagged: how far back the first of those is."""
    few, least = needed
    holds = flags & (moving_sum(flags.astype(np.int16), few) >= least) & (_streak(valid) >= few)
    beats = np.arange(flags.shape[1])
    coming = beats[-1] - latest(flags[:, ::-1])[:, ::-1]
    return np.asarray(holds * (beats - coming[:, (beats - few + 1).clip(0)]))


def _rate(label: str, fast: bool, bpm: float, valid: Array, rr_s: Array, rules: Rules) -> Rule:
    needed = rules.tachycardia if fast else rules.bradycardia
    few = needed[0]
    beyond_s = (60 / bpm - rr_s) * (1 if fast else -1)
    back = _mostly(beyond_s > 0, valid, needed) * (moving_sum(beyond_s, few) > 0)
    words = f"{'over' if fast else 'under'} {bpm:g} a minute for {few} intervals or more"
    return Rule(label, words + ", with few V beats" * fast, back + (back > 0))


def rules_over(
    codes: Array, rr_s: Array, old: int, rules: Rules, limits: RateLimits
) -> Iterator[Rule]:
    """Those that can hold at a beat from column `old` on. In most small steps, none can."""
    linked = ~np.isnan(rr_s)
    new = set(codes[:, old:].ravel().tolist())
    if V in new:
        yield _run("VT", V, codes, rr_s, rules)
        yield _pattern("bigeminy", 2, codes, linked, rules)
        yield _pattern("trigeminy", 3, codes, linked, rules)
    if S in new:
        yield _run("SVT", S, codes, rr_s, rules)
    if (rr_s[:, old:] < 60 / limits.fast_bpm).any():
        in_a_run = (codes == V) & _earlier(codes == V, 1)
        yield _rate("tachycardia", True, limits.fast_bpm, linked & ~in_a_run, rr_s, rules)
    if (rr_s[:, old:] > 60 / limits.slow_bpm).any():
        yield _rate("bradycardia", False, limits.slow_bpm, linked, rr_s, rules)
    if Q in new:
        words = "{1} or more of {0} beats in a row are Q".format(*rules.paced)
        yield Rule("paced", words, _mostly(codes == Q, linked, rules.paced))


def pause_words(rules: Rules) -> str:
    return f"no beat for {rules.pause_s:g} s or more, in a signal that is readable throughout"

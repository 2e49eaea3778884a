"""The episodes that follow from beats' labels and intervals.

Every rule looks only back, and only a few beats, so a stream finds what a file does.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array, latest, moving_sum
from protoserve.bundle.pipeline import Rules


class Rule(NamedTuple):
    """Its arrays have an entry for each beat."""

    label: str
    words: str
    back: Array  # where it holds, over how many intervals up to the beat; 0 elsewhere
    sure: Array | None = None  # an episode needs one such beat; None means that any will do


def _streak(flags: Array) -> Array:
    return np.asarray(np.arange(len(flags)) - latest(~flags))


def _earlier(flags: Array, steps: int) -> Array:
    return np.append(np.zeros(steps, bool), flags)[: len(flags)]


def _run(label: str, beat: str, labels: Array, before_s: Array, rules: Rules) -> Rule:
    ectopic, count = labels == beat, rules.run_beats - 1
    goes_on = ectopic & _earlier(ectopic, 1) & (before_s <= 60 / rules.run_ends_bpm)
    sure = (_streak(goes_on) >= count) & (
        moving_sum(before_s, count) <= count * 60 / rules.fast_bpm
    )
    words = (
        f"{rules.run_beats} or more {beat} beats in a row that reach {rules.fast_bpm:g} a minute"
    )
    return Rule(label, words, goes_on.astype(int), sure)


def _pattern(label: str, period: int, labels: Array, before_s: Array, rules: Rules) -> Rule:
    cycles, normal = rules.bigeminy_cycles, labels == "N"
    beats = cycles * period
    holds = _streak(~np.isnan(before_s)) >= beats - 1
    for back in range(beats):
        holds &= _earlier(normal if back % period else labels == "V", back)
    pattern = " ".join("N" * (period - 1) + "V")
    return Rule(label, f"{pattern}, {cycles} or more times in a row", holds * (beats - 1))


def _mostly(flags: Array, sound: Array, needed: tuple[int, int]) -> Array:
    """Where enough of the last few are flagged: how far back the first of those is."""
    few, least = needed
    holds = flags & (moving_sum(flags.astype(int), few) >= least) & (_streak(sound) >= few)
    coming = len(flags) - 1 - latest(flags[::-1])[::-1]
    beats = np.arange(len(flags))
    return np.asarray(holds * (beats - coming[(beats - few + 1).clip(0)]))


def _rate(label: str, sign: int, sound: Array, before_s: Array, rules: Rules) -> Rule:
    """`sign` is 1 for a fast rate, and -1 for a slow one."""
    bpm, needed = (
        (rules.fast_bpm, rules.tachycardia) if sign > 0 else (rules.slow_bpm, rules.bradycardia)
    )
    beyond, few = sign * (60 / bpm - before_s), needed[0]
    back = _mostly(beyond > 0, sound, needed) * (moving_sum(beyond, few) > 0)
    words = f"{'over' if sign > 0 else 'under'} {bpm:g} a minute for {few} intervals or more"
    return Rule(label, words + ", with few V beats" * (sign > 0), back + (back > 0))


def rules_over(labels: Array, before_s: Array, old: int, rules: Rules) -> Iterator[Rule]:
    """Those that can hold at a beat from `old` on. In most of a live stream's steps, none can."""
    linked, new, new_s = ~np.isnan(before_s), set(labels[old:].tolist()), before_s[old:]
    if "V" in new:
        yield _run("VT", "V", labels, before_s, rules)
        yield _pattern("bigeminy", 2, labels, before_s, rules)
        yield _pattern("trigeminy", 3, labels, before_s, rules)
    if "S" in new:
        yield _run("SVT", "S", labels, before_s, rules)
    if (new_s < 60 / rules.fast_bpm).any():
        in_a_run = (labels == "V") & _earlier(labels == "V", 1)
        yield _rate("tachycardia", 1, linked & ~in_a_run, before_s, rules)
    if (new_s > 60 / rules.slow_bpm).any():
        yield _rate("bradycardia", -1, linked, before_s, rules)
    if "Q" in new:
        words = "{1} or more of {0} beats in a row are Q".format(*rules.paced)
        yield Rule("paced", words, _mostly(labels == "Q", linked, rules.paced))


def pause_words(rules: Rules) -> str:
    return f"no beat for {rules.pause_s:g} s or more, in a signal that is readable throughout"

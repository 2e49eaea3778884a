"""Checking beats' sentences against their own figures and against reference annotations.

It reads the words, as a person would, and shares no threshold with the code that wrote them.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from protoserve.ecg.annotations import LABELS, Reference, within
from protoserve.ecg.scored import Beats
from protoserve_training.evaluation.ec57 import WINDOW_S, match

_ECTOPIC = r"being \d+% early|a wide QRS|QRS unlike|ST-T unlike|being absent|a change from|the VT"
_ORDINARY = r"on time|the same QRS|its P wave|the usual ST-T|not being early|the AF|nothing new"
_EMPTY = r"bias|no evidence|too little speaks"
_VAGUE = r"the fine shape|its place among|the pattern of"


class Truth(NamedTuple):
    """What the annotators say of one beat."""

    label: str
    interval_s: float
    usual_s: float
    in_af: bool
    in_vt: bool


def _is_backward(label: str, rival: str, words: str) -> bool:
    """Whether the words give a reason that speaks for the rival."""
    patterns = {
        "N": _ECTOPIC,
        "V": _ORDINARY + r"|a narrow QRS" + r"|early" * (rival == "S"),
        "S": r"on time|not being early|a wide QRS|QRS unlike" + r"|early" * (rival == "V"),
        "F": r"the same QRS|the usual ST-T",
        "Q": r"the same QRS|a narrow QRS",
    }
    return bool(re.search(patterns[label], words))


def _false_statements(sentence: str, truth: Truth) -> Iterator[str]:
    stated = re.search(r"\(([\d.]+) s, usually|pause of ([\d.]+) s", sentence)
    if stated and abs(float(stated[1] or stated[2]) - truth.interval_s) > 0.1:
        yield "interval"
    if re.search(r"being \d+% early", sentence) and truth.interval_s > 0.97 * truth.usual_s:
        yield "early"
    if "on time" in sentence and abs(truth.interval_s / truth.usual_s - 1) > 0.2:
        yield "on time"
    if "its P wave" in sentence and (truth.in_af or truth.label == "V"):
        yield "P wave"
    if "the AF around" in sentence and not truth.in_af:
        yield "AF"
    if "the VT around" in sentence and not truth.in_vt:
        yield "VT"
    if "the same QRS" in sentence and truth.label == "V":
        yield "same QRS"


def _truths(beats: Beats, reference: Reference) -> Iterator[Truth | None]:
    fs, samples = beats.summary["fs"], reference.samples
    intervals_s = np.diff(samples, prepend=np.nan) / fs
    between_beats = ~within((samples + np.roll(samples, 1)) / 2, reference.flutter)
    in_af = within(samples, reference.during("AFIB", "AFL"))
    in_vt = within(samples, reference.during("VT", "VFL", "VF"))
    for beat in match(samples, beats.samples, WINDOW_S * fs).tolist():
        if beat < 1:
            yield None
            continue
        recent = slice(max(beat - 79, 1), max(beat + 1, 9))
        usual_s = float(intervals_s[recent][between_beats[recent]].mean())
        label = LABELS[reference.labels[beat]]
        yield Truth(label, intervals_s[beat], usual_s, in_af[beat], in_vt[beat])


def _faults(row: dict[str, Any], truth: Truth | None) -> Iterator[str]:
    label, rival = sorted(row["logits"], key=row["logits"].get, reverse=True)[:2]
    reasons, _, against = row["sentence"].partition(", despite")
    if _is_backward(label, rival, reasons) or _is_backward(rival, label, against):
        yield "backward"
    if re.search(_EMPTY, reasons):
        yield "empty"
    elif len(re.findall(_VAGUE, reasons)) == reasons.count("["):
        yield "no measure"
    false = list(_false_statements(row["sentence"], truth)) if truth else []
    yield from ["false"] * bool(false) + [f"false: {name}" for name in false]


def sentence_faults(beats: Beats, reference: Reference) -> Iterator[list[str]]:
    """The faults of each beat's sentence."""
    for row, truth in zip(beats.to_dicts(), _truths(beats, reference), strict=True):
        yield list(_faults(row, truth))


def audit(beats: Beats, reference: Reference) -> Counter[str]:
    """How many `sentences` there are, and how many have each fault."""
    faults = Counter(chain.from_iterable(sentence_faults(beats, reference)))
    faults["sentences"] = len(beats)
    return faults

"""Segments of the sets that say something of a whole recording, and mark no beats.

They come without beats. `labelling` finds those, and gives them the classes that are noted here.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from protoserve.ecg.annotations import LABELS
from protoserve.ecg.signal.frames import FRAME
from protoserve.kinds import rhythm
from protoserve.kinds.beat import FS
from protoserve_training.ecg.corpus import HANDHELD_FS, Handheld
from protoserve_training.ecg.data import segments as label
from protoserve_training.ecg.data.annotated import resampled
from protoserve_training.ecg.data.segments import Segment, new_beats, new_tracks
from protoserve_training.ecg.strips import Strip

_ALARM_FRAMES = 16 * FS // FRAME  # before an alarm, that its experts judged
_HANDHELD = {  # by label: a source's name, its beats' classes, and its rhythms
    "N": ("healthy hand-held", label.N, label.PLAIN, rhythm.SINUS),
    "A": ("hand-held AF", label.N | label.V, label.AF, label.UNKNOWN),
    "O": ("other hand-held", label.ANY_BEAT, label.ANY_RHYTHM & ~label.AF, rhythm.OTHER),
    "~": ("noisy hand-held", label.ANY_BEAT, label.PLAIN, rhythm.NOISE),
}


class Unmarked(NamedTuple):
    source: str
    segment: Segment
    classes: int = label.ANY_BEAT


def _segment(leads: list[Strip], **tracks: int) -> Segment:
    signal = resampled(np.column_stack([one.signal for one in leads]), leads[0].fs)[0]
    unknown = new_tracks(signal.shape[1], beats_known=0, **tracks)
    return Segment(leads[0].name, signal, new_beats([], []), unknown)


def handheld(recording: Handheld) -> Unmarked:
    source, classes, rhythms, verdict = _HANDHELD[recording.label]
    lead = Strip(recording.name, "", recording.signal, HANDHELD_FS, frozenset())
    noise = label.UNKNOWN if verdict == rhythm.NOISE else 0
    segment = _segment([lead], rhythm=rhythms, noise=noise, p_known=rhythms == label.AF)
    segment.verdict = verdict
    if verdict == rhythm.OTHER:
        segment.tracks["waves"] |= label.VT_WAVES
    return Unmarked(source, segment, classes)


def _resting(leads: list[Strip]) -> Unmarked:
    findings, segment = leads[0].findings, _segment(leads)
    classes, source, tracks = label.N, "resting", segment.tracks
    if findings & {"atrial ectopy", "SVT"}:
        classes, source = classes | label.S, "resting, with ectopy"
    if "ventricular ectopy" in findings:
        classes, source = classes | label.V | label.F, "resting, with ectopy"
        segment.holds = LABELS.index("V")
    if "bundle branch block" in findings:
        source = "resting, with wide beats"
    if "heart block" in findings:
        tracks["rhythm"] |= label.BLOCK
    for finding, kind in (("AF", "fibrillation"), ("flutter", "flutter")):
        if finding in findings:
            tracks["rhythm"], tracks["kind"] = label.AF, rhythm.KINDS.index(kind)
            tracks["p_known"], source = 1, f"resting, in {kind}"
    if "paced" in findings:
        tracks["rhythm"], tracks["p_known"] = label.ANY_RHYTHM & ~label.VT, 0
        classes, source = classes | label.Q, "resting, with wide beats"
    return Unmarked(source, segment, classes)


def _alarm(leads: list[Strip]) -> Unmarked:
    findings = leads[0].findings
    segment = _segment(leads, rhythm=label.ANY_RHYTHM, waves=label.ANY_WAVES, noise=label.UNKNOWN)
    judged = segment.tracks[-_ALARM_FRAMES:]
    if "true" in findings and findings & {"VT", "VF"}:
        segment.holds = LABELS.index("V")
        return Unmarked("true alarms", segment)
    if findings & {"true", "tachycardia"} == {"true", "tachycardia"}:
        judged["waves"] &= ~label.VF_WAVES
    else:
        judged["rhythm"] &= ~label.VT
        judged["waves"] = label.ORGANISED
    return Unmarked("other alarms", segment)


def of_strips(strips: list[Strip]) -> Iterator[Unmarked]:
    for name, own in groupby(strips, key=lambda strip: strip.name):
        leads, source = list(own), name.partition("-")[0]
        if source == "cinc2015":
            yield _alarm(leads)
        elif source == "nsrdb":
            yield Unmarked("healthy Holter", _segment(leads), label.N | label.S)
        elif source == "afpdb":
            yield Unmarked("Holter without AF", _segment(leads))
        else:
            yield _resting(leads)

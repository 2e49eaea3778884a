"""Trials on records whose beats or rhythms are annotated."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.signal import resample_poly
from scipy.stats import trim_mean

from protoserve._core.arrays import Array
from protoserve.ecg.annotations import LABELS, Reference, within
from protoserve.ecg.review.groups import MOST_GROUPS, groups_of, traits_of
from protoserve.ecg.scored import Beats
from protoserve.signals.formats import open_recording
from protoserve_training.ecg.corpus import NOISE_FS
from protoserve_training.ecg.patients import N, Q, S, annotations_of
from protoserve_training.ecg.records import RHYTHMS
from protoserve_training.evaluation import ec57
from protoserve_training.evaluation.audit import sentence_faults
from protoserve_training.evaluation.episodes import TICKS
from scorecard.sheet import Reader, Scored, Sheet, score

_BURST_S = 120
_INSIDE_A_PAUSE_S = 0.25  # nearer to either end, a beat is the one that bounds it
_SDNN_TOLERANCE = 0.05
_EPISODES = {"VT": ("VT",), "VF": ("VF",), "AF": ("AF",), "VT or VF": ("VT", "VF")}


def read(header: Path, leads: str) -> tuple[Array, float]:
    """`leads` are channel numbers, such as "1" or "12"."""
    recordings = [open_recording(header, lead=lead) for lead in leads]
    return np.column_stack([one.whole() for one in recordings]).squeeze(), recordings[0].fs


def spans_of(beats: Beats, *labels: str) -> Array:
    """(episode, 2), in seconds."""
    own = [(one.time, one.time + one.duration_s) for one in beats.episodes if one.label in labels]
    return np.array(sorted(own)).reshape(-1, 2)


def count_time(sheet: Sheet, scored: Scored) -> None:
    summary = scored.beats.summary
    sheet.counts["records"] += 1
    sheet.counts["seconds"] += round(summary["duration_s"])
    sheet.counts["read"] += round(summary["analysable_s"])
    sheet.counts["unread"] += round(summary["duration_s"] - summary["analysable_s"])
    if summary["unreadable"]:
        longest = max(summary["unreadable"], key=lambda one: one["end"] - one["start"])
        sheet.show("unread", longest["start"] / scored.fs, scored)


def _count_beats(sheet: Sheet, scored: Scored, reference: Reference, record: ec57.Compared) -> None:
    found, called = record.beats, record.beats.logits.argmax(axis=1)
    partners = ec57.match(reference.samples, found.samples, ec57.WINDOW_S * scored.fs)
    answers = np.full(len(reference.samples), ec57.NONE)
    answers[partners[partners >= 0]] = called[partners >= 0]
    judged, times_s = ~within(reference.samples, reference.flutter), reference.samples / scored.fs
    sheet.counts["right beat"] += int((judged & (answers != ec57.NONE)).sum())
    sheet.errors("missed beat", times_s[judged & (answers == ec57.NONE)], scored, reference)
    sheet.errors("false beat", found.times[record.truth == ec57.NONE], scored, reference)
    for label in "SVQ":
        own = LABELS.index(label)
        true, false = judged & (reference.labels == own), (called == own) & (record.truth != own)
        sheet.counts[f"right {label}"] += int((true & (answers == own)).sum())
        sheet.errors(f"missed {label}", times_s[true & (answers != own)], scored, reference)
        sheet.errors(f"false {label}", found.times[false], scored, reference)
    in_af = within(found.samples, reference.fibrillation) & (called == S) & (record.truth != S)
    sheet.counts["seconds in AF"] += round(record.fibrillation_s)
    sheet.errors("false S in AF", found.times[in_af], scored, reference)


def _count_episodes(
    sheet: Sheet, scored: Scored, reference: Reference, record: ec57.Compared
) -> None:
    """The counts are EC57's. Seconds are only compared here to find the strips."""
    seconds = np.arange(0.5, len(scored.signal) / scored.fs)
    for name, labels in _EPISODES.items():
        tally, found = record.episodes[name], spans_of(scored.beats, *labels)
        true = reference.during(*(one for label in labels for one in RHYTHMS[label])) / scored.fs
        false = [span.mean() for span in found if not _overlaps(span, true)]
        wrong: dict[str, tuple[int, ArrayLike]] = {
            f"false {name}": (tally["called"] - tally["right"] + tally["not_judged"], false),
            f"missed {name}": (
                tally["episodes"] - tally["hit"],
                [span[0] for span in true if not _overlaps(span, found)],
            ),
            f"false {name} seconds": (
                round((tally["found"] - tally["both"]) / TICKS),
                seconds[within(seconds, found) & ~within(seconds, true)],
            ),
            f"missed {name} seconds": (
                round((tally["true"] - tally["both"]) / TICKS),
                seconds[within(seconds, true) & ~within(seconds, found)],
            ),
        }
        for kind, (count, times_s) in wrong.items():
            sheet.errors(kind, times_s if count else [], scored, reference)
            sheet.counts[kind] = count
        sheet.counts[f"right {name} seconds"] = round(tally["both"] / TICKS)
        sheet.counts[f"unread {name} seconds"] = round(tally["unread"] / TICKS)
        sheet.counts[f"found {name}"], sheet.counts[f"right {name}"] = tally["hit"], tally["right"]


def _overlaps(span: Array, others: Array) -> bool:
    return bool(((others[:, 0] < span[1]) & (others[:, 1] > span[0])).any())


def _count_findings(sheet: Sheet, scored: Scored, reference: Reference) -> None:
    times_s, beats = reference.samples / scored.fs, scored.beats
    insides = spans_of(beats, "pause") + np.array([_INSIDE_A_PAUSE_S, -_INSIDE_A_PAUSE_S])
    false = [span.mean() for span in insides if within(times_s, span[None]).any()]
    sheet.errors("false pause", false, scored, reference)
    if beats.summary["verdict"] == "AF" and not len(reference.fibrillation):
        sheet.errors("false AF verdict", spans_of(beats, "AF")[:1].mean(axis=1), scored, reference)
        sheet.counts["false AF verdict"] = 1
    paced_s = times_s[reference.labels == Q]
    in_episode = within(paced_s, spans_of(beats, "paced"))
    sheet.counts["right paced"] += int(in_episode.sum())
    sheet.errors("missed paced", paced_s[~in_episode], scored, reference)


def sheet_of(title: str, scored: Scored, reference: Reference) -> tuple[Sheet, ec57.Compared]:
    sheet, record = Sheet(title), ec57.compared(scored.beats[:], reference)
    count_time(sheet, scored)
    _count_beats(sheet, scored, reference, record)
    _count_episodes(sheet, scored, reference, record)
    _count_findings(sheet, scored, reference)
    return sheet, record


def plain(header: Path, leads: str, model: Reader) -> Sheet:
    return sheet_of(header.stem, score(*read(header, leads), model), annotations_of(header))[0]


def with_sentences(header: Path, model: Reader) -> Sheet:
    """On two leads. Each sentence and the variability are checked too, and a reader corrects it."""
    scored, reference = score(*read(header, "12"), model), annotations_of(header)
    sheet, record = sheet_of(header.stem, scored, reference)
    faults = list(sentence_faults(scored.beats, reference))
    sheet.counts["sentences"] = len(faults)
    for fault in ("backward", "empty", "false", "no measure"):
        has_it = np.array([fault in own for own in faults], bool)
        sheet.errors(f"{fault} sentence", scored.beats.times[has_it], scored, reference)
    _count_variability(sheet, scored, reference)
    traits = traits_of(record.beats)
    least_sure = list(traits.sure.argsort()[:MOST_GROUPS, None])
    for reader, groups in (("groups", groups_of(traits)), ("beats", least_sure)):
        _count_reviewed(sheet, reader, scored, reference, record, groups)
    return sheet


def _count_reviewed(
    sheet: Sheet,
    reader: str,
    scored: Scored,
    reference: Reference,
    record: ec57.Compared,
    groups: list[Array],
) -> None:
    """A group gets the annotated label of most of its beats. Missed beats stay missed."""
    called, truth, times_s = record.beats.logits.argmax(axis=1), record.truth, record.beats.times
    for rows in groups:
        called[rows] = np.bincount(truth[rows]).argmax()
    for label in "SV":
        own, name = LABELS.index(label), f"{label} after {reader}"
        right = int(((called == own) & (truth == own)).sum())
        sheet.counts[f"right {name}"] = right
        sheet.errors(f"false {name}", times_s[(called == own) & (truth != own)], scored, reference)
        sheet.errors(f"missed {name}", times_s[(called != own) & (truth == own)], scored, reference)
        sheet.counts[f"missed {name}"] = int(record.matrix[own].sum()) - right


def _count_variability(sheet: Sheet, scored: Scored, reference: Reference) -> None:
    """Only of a record that has no fibrillation. An SDNN that is withheld counts as wrong."""
    if len(reference.during("AFIB", "AFL")):
        return
    intervals_ms = np.diff(reference.samples) * 1000 / scored.fs
    normal = (reference.labels[1:] == N) & (reference.labels[:-1] == N) & (intervals_ms < 2000)
    ours_ms = scored.beats.summary["hrv"]["sdnn_ms"] or 0
    if abs(ours_ms / intervals_ms[normal].std(ddof=1) - 1) <= _SDNN_TOLERANCE:
        sheet.counts["right SDNN"] = 1
    else:
        longest_s = reference.samples[intervals_ms.argmax()] / scored.fs
        sheet.errors("missed SDNN", [longest_s], scored, reference)


def stressed(signal: Array, fs: float, normal: Array, noise: Array, ratio_db: float) -> Array:
    """Two minutes clean, then two noisy. The ratio is as WFDB's `nst` defines it."""
    reach, second = round(0.05 * fs), round(fs)
    heights = [np.ptp(signal[max(at - reach, 0) : at + reach]) for at in normal[:300]]
    noise = resample_poly(noise - noise.mean(), second, NOISE_FS)
    size = trim_mean(noise[: len(noise) // second * second].reshape(-1, second).std(axis=1), 0.05)
    gain = trim_mean(heights, 0.05) / 8**0.5 / size / 10 ** (ratio_db / 20)
    noisy = np.arange(len(signal)) // (_BURST_S * fs) % 2
    # Summing the steps leaves no jump where a burst starts or ends.
    steps = np.resize(np.diff(noise), len(signal))
    return np.asarray(signal + gain * np.cumsum(steps * noisy))


def in_noise(header: Path, noise: Array, ratio_db: float, model: Reader) -> Sheet:
    (signal, fs), reference = read(header, "1"), annotations_of(header)
    noisy = stressed(signal, fs, reference.samples[reference.labels == N], noise, ratio_db)
    return sheet_of(f"{header.stem} at {ratio_db} dB", score(noisy, fs, model), reference)[0]

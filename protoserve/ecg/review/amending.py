"""A recording as it is after corrections. Nothing here needs the signal, or runs a network.

The report's `amending.js` follows this step by step, and a test in a browser holds the two equal.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.bundle.pipeline import Pipeline, Rules
from protoserve.ecg.annotations import ARTEFACT, within
from protoserve.ecg.findings import Finding
from protoserve.ecg.qrs.unreadable import Unreadable
from protoserve.ecg.review.corrections import Correction
from protoserve.ecg.review.episode_edits import REJECTED, edited, shared
from protoserve.ecg.rhythm.episodes import Episode, Log
from protoserve.ecg.rhythm.flatline import FLATLINE
from protoserve.ecg.rhythm.silence import Silence
from protoserve.ecg.rhythm.tracker import EpisodeTracker, Labelled, in_ticks
from protoserve.ecg.summary.stretches import Stretch
from protoserve.errors import InputError
from protoserve.results import Results

MARKED = "marked"  # the reason of a stretch that a person calls unreadable
_OF_A_BEAT = ("relabel", "add", "group")


class Amended(NamedTuple):
    """An entry for each beat that the model found or a person added, artefacts too."""

    samples: Array
    rows: Array  # its place among the model's beats, or -1
    corrected: Array  # the person's label, or ""
    labels: Array
    corrections: Sequence[Correction]  # with the samples of the beats that they mean


def _nearest(samples: Array, wanted: Array, reach: float) -> Array:
    """Each of `wanted`, moved to a sample if one is within reach; else -1."""
    padded = np.concatenate([[-np.inf], samples, [np.inf]])
    around = padded[np.searchsorted(samples, wanted)[:, None] + np.arange(2)]
    best = around[np.arange(len(wanted)), np.abs(around - wanted[:, None]).argmin(axis=1)]
    return np.where(np.abs(best - wanted) <= reach, best, -1).astype(np.int64)


def _placed(whole: Stretch, corrections: Sequence[Correction], rules: Rules) -> list[Correction]:
    wanted = np.array([one.sample for one in corrections], int)
    reach = rules.same_beat_s * whole.fs
    if (wanted >= whole.received).any():
        raise InputError(
            f"sample {wanted.max()} lies past the recording's {whole.received:,} samples. Give "
            "corrections that were made for this recording."
        )
    placed: list[Correction] = []
    added: list[int] = []
    for one, beat in zip(corrections, _nearest(whole.samples, wanted, reach).tolist(), strict=True):
        if one.action not in _OF_A_BEAT:
            placed.append(one.model_copy(update={"end": one.end and min(one.end, whole.received)}))
            continue
        beat = next((at for at in added if abs(at - one.sample) <= reach), -1) if beat < 0 else beat
        if beat >= 0:
            action = "relabel" if one.action == "add" else one.action
            placed.append(one.model_copy(update={"action": action, "sample": beat}))
        elif one.action == "add":
            placed.append(one)
            added.append(one.sample)
        else:
            raise InputError(
                f"there is no beat at sample {one.sample} to relabel. Give a beat's sample, and "
                "score with the leads and the model that the corrections were made on."
            )
    return placed


def _united(spans: Sequence[Unreadable]) -> list[Unreadable]:
    united: list[Unreadable] = []
    for span in sorted(spans):
        if united and span.start < united[-1].end:
            reason = MARKED if MARKED in (span.reason, united[-1].reason) else span.reason
            united[-1] = Unreadable(united[-1].start, max(span.end, united[-1].end), reason)
        else:
            united.append(span)
    return united


def _marked(corrections: Sequence[Correction]) -> list[Unreadable]:
    spans = [one for one in corrections if one.action == "unreadable"]
    return _united([Unreadable(one.sample, one.end or 0, MARKED) for one in spans])


def _edges(spans: Sequence[Unreadable]) -> Array:
    return np.array([span[:2] for span in spans], np.int64).reshape(-1, 2)


def _fibrillating(corrections: Sequence[Correction]) -> list[Unreadable]:
    """The stretches that a person marked as VF, and did not reject later."""
    spans: list[Unreadable] = []
    for one in (one for one in corrections if one.label == "VF"):
        first, end = one.sample, one.end or 0
        if one.action == "episode":
            spans = _united([*spans, Unreadable(first, end, MARKED)])
        else:
            shares = (shared(span[:2], (first, end)) / (span.end - span.start) for span in spans)
            spans = [span for span, share in zip(spans, shares, strict=True) if share < REJECTED]
    return spans


def _beatless(corrections: Sequence[Correction]) -> Array:
    return _edges(_united([*_marked(corrections), *_fibrillating(corrections)]))


def amended_beats(whole: Stretch, corrections: Sequence[Correction], rules: Rules) -> Amended:
    """Of two corrections of one beat the later holds, but its own outranks its group's.

    Marked noise or VF has only artefacts.
    """
    placed = _placed(whole, corrections, rules)
    said = {one.sample: one.label for one in placed if one.action == "group"}
    said |= {one.sample: one.label for one in placed if one.action in ("relabel", "add")}
    added = np.array([one.sample for one in placed if one.action == "add"], np.int64)
    order = np.argsort(samples := np.append(whole.samples, added), kind="stable")
    samples, rows = samples[order], np.where(order < len(whole.samples), order, -1)
    corrected = np.array([said.get(at, "") for at in samples.tolist()], dtype=str)
    corrected = np.where(within(samples, _beatless(placed)), ARTEFACT, corrected)
    labels = np.where(corrected == "", np.append(whole.labels, "")[rows], corrected)
    return Amended(samples, rows, corrected, labels, placed)


def _between(starts: Array, ends: Array, spans: Array) -> Array:
    """Whether any of the sorted, separate `spans` lies between each start and its end."""
    return np.asarray(
        np.searchsorted(spans[:, 0], ends, "right") > np.searchsorted(spans[:, 1], starts, "right")
    )


def intervals_of(whole: Stretch, beats: Amended, settings: Pipeline) -> Array:
    """`rr_previous_s` of the true beats. Those that follow one another as before keep theirs."""
    true = beats.labels != ARTEFACT
    samples, rows = beats.samples[true], beats.rows[true]
    starts, ends = samples[:-1], samples[1:]
    unknown = np.flatnonzero(np.isnan(whole.rr_previous_s))
    edges = np.concatenate([[-1], whole.samples, [whole.received]])
    unknown = np.append(unknown, len(whole.samples))  # nothing is known after the last beat
    gaps_s = (ends - starts) / whole.fs
    doubtful = _between(starts, ends - 1, np.column_stack([edges[unknown], edges[unknown + 1]]))
    broken = doubtful & (gaps_s >= settings.history.longest_next_s)
    broken |= _between(starts, ends, _edges(whole.unreadable))
    as_before = (rows[:-1] >= 0) & (np.diff(rows) == 1)
    gaps_s = np.where(broken, np.nan, gaps_s)
    gaps_s[as_before] = whole.rr_previous_s[rows[1:][as_before]]
    gaps_s[_between(starts, ends, _beatless(beats.corrections))] = np.nan
    return in_ticks(np.append(np.nan, gaps_s)[: len(samples)])


def needs_the_signal(episode: Episode) -> bool:
    """Whether it cannot be found again from the beats alone."""
    return episode.rule is None or episode.label == FLATLINE


def _standing(whole: Stretch, beats: Amended, rules: Rules) -> Iterator[Finding]:
    """What only the signal can show, less marked stretches.

    VT also loses the beats said not to be V, and a flatline is split by a beat that is added.
    """
    around = np.concatenate([[-np.inf], beats.samples, [np.inf]])
    denied = np.flatnonzero(~np.isin(beats.corrected, ("", "V")))
    marked = _beatless(beats.corrections)
    not_vt = np.vstack([marked, np.column_stack([around[denied], around[denied + 2]])])
    noise = _edges(_marked(beats.corrections))
    standing = filter(needs_the_signal, whole.episodes)
    added = beats.samples[beats.rows < 0]
    not_flat = np.vstack([marked, np.column_stack([added, added])])
    for finding in (episode.finding for episode in standing):
        cuts = {"VT": not_vt, "VF": noise, FLATLINE: not_flat}.get(finding.label, marked) / whole.fs
        cuts = cuts[(cuts[:, 0] < finding.end_s) & (cuts[:, 1] > finding.start_s)]
        starts = np.append(finding.start_s, np.sort(cuts[:, 1]))
        ends = np.append(np.sort(cuts[:, 0]), finding.end_s)
        for start_s, end_s in zip(starts.tolist(), ends.tolist(), strict=True):
            if end_s - start_s >= rules.shortest_kept_s or not len(cuts):
                yield finding._replace(start_s=start_s, end_s=end_s)


def _silences(
    whole: Stretch, samples: Array, unreadable: list[Unreadable], settings: Pipeline
) -> Iterator[tuple[int, float]]:
    """Each runs from what is now the last beat before its end, and stops at a marked stretch."""
    shortest = (settings.rules.open_pause_s or np.inf) * whole.fs
    for _, until in whole.silences:
        for last in samples[samples < until][-1:].tolist():
            end = min([until, *(span.start for span in unreadable if span.end > last)])
            if end - last >= shortest:
                yield last, end


def amended(
    whole: Stretch, beats: Amended, true: Labelled, none: Results, settings: Pipeline
) -> Stretch:
    """`true` are those of `beats` that are no artefacts. `none` has no rows."""
    unreadable = _united([*whole.unreadable, *_marked(beats.corrections)])
    interruptions = _united([*unreadable, *_fibrillating(beats.corrections)])
    silences = list(_silences(whole, true.samples, interruptions, settings))
    rules = settings.rules
    findings = list(_standing(whole, beats, rules))
    for sample, until in silences:
        beat = true.example(int(np.searchsorted(true.samples, sample)))
        findings.append(Silence(0, sample, until, beat).finding(rules, whole.fs))
    end_s = whole.received / whole.fs
    episodes = EpisodeTracker(rules, whole.fs, whole.rate_limits).over_recording(
        true, findings, end_s
    )
    episodes = edited(episodes, beats.corrections, true, none, whole.fs)
    return whole._replace(
        unreadable=unreadable,
        samples=true.samples,
        labels=true.labels,
        rr_previous_s=true.rr_previous_s,
        sure=true.sure,
        episodes=Log(episodes).in_order(),
        silences=silences,
        about=whole.about._replace(corrections=len(beats.corrections)),
    )

"""One stream's findings, joined into episodes that may still grow."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.bundle.pipeline import Rules
from protoserve.ecg.findings import Finding
from protoserve.ecg.rhythm.episodes import WITHOUT_BEATS, Episode

_NEAR_S = 1e-6
_MOST_OPEN = 32  # of a label. Without beats to age them, they would pile up
Tally = tuple[float, float, float]  # up to a beat: beats, valid intervals, and the seconds in those


class OpenEpisode(NamedTuple):
    finding: Finding
    first: Tally | None = None  # at its first beat
    last: Tally | None = None
    emitted: tuple[float, ...] | None = None  # its figures and merit, as last given out
    settled: bool = False  # nothing has changed since, and all its beats had come by then


def _rank(finding: Finding) -> tuple[bool, float]:
    """A network explains an episode before a rule does."""
    return finding.rule is None, finding.merit


def _merged(ours: OpenEpisode, later: OpenEpisode) -> OpenEpisode:
    one, other = ours.finding, later.finding
    end_s = max(one.end_s, other.end_s)
    best = max(one, other, key=_rank)
    finding = best._replace(start_s=one.start_s, end_s=end_s, sure=one.sure or other.sure)
    last = later.last if other.end_s > one.end_s else ours.last
    return OpenEpisode(finding, ours.first or later.first, last, ours.emitted)


def _joined(episodes: Iterable[OpenEpisode], rules: Rules) -> list[OpenEpisode]:
    joined: list[OpenEpisode] = []
    for one in sorted(episodes, key=lambda one: one.finding.start_s):
        # Two pauses share the beat between them, and stay two.
        reach_s = -rules.pause_overlap_s if one.finding.label == "pause" else _NEAR_S
        if joined and one.finding.start_s <= joined[-1].finding.end_s + reach_s:
            joined[-1] = _merged(joined[-1], one)
        else:
            joined.append(one)
    return joined


def _counted(one: OpenEpisode, times: Array, tallies: Array) -> OpenEpisode:
    finding = one.finding
    settled = bool(len(times) and times[-1] > finding.end_s)
    first, end = times.searchsorted([finding.start_s - _NEAR_S, finding.end_s + _NEAR_S])
    if first >= end:
        return one._replace(settled=settled)
    began_before = not first and one.first is not None and tallies[0, 0] >= one.first[0]
    opening = one.first if began_before else tuple(tallies[first].tolist())
    return OpenEpisode(finding, opening, tuple(tallies[end - 1].tolist()), one.emitted, settled)


def _episode(one: OpenEpisode, now_s: float) -> Episode:
    finding = one.finding
    duration_s = min(finding.end_s, now_s) - finding.start_s
    beats = intervals = seconds = 0.0
    if one.first and one.last and finding.label not in WITHOUT_BEATS:
        beats, intervals, seconds = np.subtract(one.last, one.first).tolist()
        beats += 1
    if finding.waves_bpm and (finding.label == "VF" or intervals < duration_s):
        rate = finding.waves_bpm
    else:
        rate = 60 * intervals / seconds if seconds else 60 / duration_s
    times = round(finding.start_s, 3), round(duration_s, 3)
    return Episode(finding.label, *times, int(beats), round(rate, 1), finding.rule, finding)


def grow(
    episodes: Iterable[OpenEpisode],
    findings: Iterable[Finding],
    times: Array,
    tallies: Array,
    now_s: float,
    rules: Rules,
) -> tuple[tuple[OpenEpisode, ...], list[Episode]]:
    """Those that stay open, and those that are new or have grown.

    `times` and `tallies` are of the last beats.
    """
    by_label: dict[str, list[OpenEpisode]] = {}
    for one in (*episodes, *map(OpenEpisode, findings)):
        by_label.setdefault(one.finding.label, []).append(one)
    horizon_s = times[-rules.joined_beats] if len(times) >= rules.joined_beats else 0
    still_open: list[OpenEpisode] = []
    grown = []
    for own in by_label.values():
        joined = _joined(own, rules)
        for place, one in enumerate(joined):
            if one.settled:
                continue
            joined[place] = one = _counted(one, times, tallies)
            if not one.finding.sure:
                continue
            episode = _episode(one, now_s)
            figures = episode.time, episode.duration_s, episode.beats, episode.rate
            emitted = *figures, one.finding.merit
            if emitted != one.emitted:
                grown.append(episode)
                joined[place] = one._replace(emitted=emitted)
        still_open += [one for one in joined if one.finding.end_s >= horizon_s][-_MOST_OPEN:]
    return tuple(still_open), grown

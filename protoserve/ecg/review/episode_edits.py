"""The episodes that a person rejects or marks. To change one is to do both."""

from collections.abc import Sequence

import numpy as np

from protoserve.ecg.findings import Finding
from protoserve.ecg.review.corrections import Correction
from protoserve.ecg.rhythm.episodes import WITHOUT_BEATS, Episode
from protoserve.ecg.rhythm.tracker import Labelled
from protoserve.ecg.rhythm.wording import BY_A_PERSON
from protoserve.results import Results

REJECTED = 0.5  # the share of an episode that a rejection must cover


def shared(first: Sequence[float], second: Sequence[float]) -> float:
    """The length that two stretches have in common; negative if they lie apart."""
    return min(first[1], second[1]) - max(first[0], second[0])


def _shared_s(episode: Episode, start_s: float, end_s: float) -> float:
    return shared((episode.time, episode.time + episode.duration_s), (start_s, end_s))


def _marked(
    label: str, start_s: float, end_s: float, beats: Labelled, none: Results, fs: float
) -> Episode:
    first, end = np.searchsorted(beats.samples, [start_s * fs - 1, end_s * fs + 1]).tolist()
    count = 0 if label in WITHOUT_BEATS else end - first
    intervals_s = beats.rr_previous_s[first + 1 : first + count]
    intervals_s = intervals_s[intervals_s > 0]
    rate = round(60 / float(intervals_s.mean()), 1) if len(intervals_s) else 0
    example = beats.example(min(first, len(beats.samples) - 1)) if len(beats.samples) else none
    finding = Finding(label, start_s, end_s, 0, example, rule=BY_A_PERSON)
    times = round(start_s, 3), round(end_s - start_s, 3)
    return Episode(label, *times, count, rate, BY_A_PERSON, finding)


def edited(
    episodes: list[Episode],
    corrections: Sequence[Correction],
    beats: Labelled,
    none: Results,
    fs: float,
) -> list[Episode]:
    """In the corrections' order. `none` stands in for the example where there is no beat.

    A rejection takes the episodes that lie at least half within it: one that has grown far beyond
    is another. A marked episode takes in those of its label that it overlaps.
    """
    for one in corrections:
        if one.action not in ("reject", "episode"):
            continue
        start_s, end_s = one.sample / fs, (one.end or 0) / fs
        least_share = REJECTED if one.action == "reject" else 1e-9
        taken = [
            episode
            for episode in episodes
            if episode.label == one.label
            and _shared_s(episode, start_s, end_s) >= least_share * episode.duration_s
        ]
        episodes = [episode for episode in episodes if episode not in taken]
        if one.action == "episode":
            start_s = min([start_s, *(episode.time for episode in taken)])
            end_s = max([end_s, *(episode.time + episode.duration_s for episode in taken)])
            episodes.append(_marked(one.label, start_s, end_s, beats, none, fs))
    return sorted(episodes, key=lambda episode: episode.time)

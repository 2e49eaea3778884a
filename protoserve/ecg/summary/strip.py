"""The stretch of signal that an episode's picture shows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from protoserve.ecg.rhythm.episodes import Episode
from protoserve.ecg.summary.stretches import Stretch, traces_between

_AROUND_S, _LONGEST_S = 2.5, 28


def strip_of(episode: Episode, stretches: Sequence[Stretch]) -> dict[str, Any] | None:
    """All of it, or of a long one the part around its example. None if its trace is gone."""
    fs = stretches[0].fs
    end_s = episode.time + episode.duration_s
    first_s, last_s = episode.time - _AROUND_S, end_s + _AROUND_S
    if last_s - first_s > _LONGEST_S:
        middle_s = float(episode.example.leading["time"][0])
        first_s = float(np.clip(middle_s - _LONGEST_S / 2, first_s, last_s - _LONGEST_S))
        last_s = first_s + _LONGEST_S
    if not (near := traces_between(stretches, first_s * fs, last_s * fs)):
        return None
    beats = [
        (sample / fs, label)
        for one in stretches
        for shown in [slice(*np.searchsorted(one.samples, [first_s * fs, last_s * fs]))]
        for sample, label in zip(one.samples[shown].tolist(), one.labels[shown], strict=True)
    ]
    return {
        "label": episode.label,
        "span": [episode.time, end_s],
        "first": near[0].start * near[0].step / fs,
        "fs": fs / near[0].step,
        "values": np.hstack([one.trace[0] for one in near]),
        "lead": near[0].leads[0],
        "beats": [{"time": time, "label": str(label)} for time, label in beats],
    }

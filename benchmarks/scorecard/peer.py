"""openecg, the best open model that installs, made to answer as a bundle does."""

import base64
import json
import subprocess
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple, Self

import numpy as np

from protoserve._core.arrays import Array
from protoserve.ecg.annotations import LABELS

_READER = Path(__file__).parents[1] / "openecg_reader.py"
_BEATS = {"vpc": "V", "fusion": "F", "paced": "Q", "unknown": "Q"}  # any other is N
_EPISODES = {"afib": "AF", "avb": "AV block"}
_VERDICTS = {"afib": "AF", "sinus": "sinus"}


class Span(NamedTuple):
    label: str
    time: float
    duration_s: float


@dataclass(frozen=True)
class PeerBeats:
    """As much of `Beats` as the scorecard counts by."""

    samples: Array
    times: Array
    labels: Array
    episodes: list[Span]
    summary: dict[str, Any]

    @property
    def logits(self) -> Array:
        return np.asarray(self.labels[:, None] == np.array(LABELS))

    def __getitem__(self, rows: Array | slice) -> Self:
        columns = self.samples[rows], self.times[rows], self.labels[rows]
        return replace(self, samples=columns[0], times=columns[1], labels=columns[2])


def _episodes(rhythms: list[str], duration_s: float) -> list[Span]:
    each_s = duration_s / len(rhythms)
    episodes, first = [], 0
    for rhythm, run in groupby(rhythms):
        count = len(list(run))
        if rhythm in _EPISODES:
            episodes.append(Span(_EPISODES[rhythm], first * each_s, count * each_s))
        first += count
    return episodes


class Peer:
    def __init__(self, python: str) -> None:
        """`python` is that of an environment with `openecg[report]` and scipy."""
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            [python, "-P", _READER], stdin=pipe, stdout=pipe, text=True
        )

    def read(self, signal: Array, fs: float) -> dict[str, Any]:
        assert self._process.stdin and self._process.stdout
        samples = base64.b64encode(signal.astype(np.float32).tobytes()).decode()
        print(json.dumps({"fs": fs, "float32": samples}), file=self._process.stdin, flush=True)
        return dict(json.loads(self._process.stdout.readline()))

    def close(self) -> None:
        self._process.communicate()

    def score(self, signal: Array, fs: float) -> PeerBeats:
        """Of one lead. It calls nothing unreadable."""
        reading, duration_s = self.read(signal, fs), len(signal) / fs
        times = np.array(reading["times"], float)
        labels = np.array([_BEATS.get(name, "N") for name in reading["beats"]], str)
        episodes = _episodes(reading["rhythms"], duration_s)
        summary = {
            "fs": fs,
            "duration_s": duration_s,
            "analysable_s": duration_s,
            "unreadable": [],
            "episodes": [one._asdict() for one in episodes],
            "verdict": _VERDICTS.get(mode(reading["rhythms"]), "other"),
        }
        return PeerBeats((times * fs).round().astype(int), times, labels, episodes, summary)

"""A flat or quiet signal after good beats, which cannot be called a pause.

Something unreadable lies between it and the last beat, so the heart may have stopped or an
electrode may have come loose. Either needs a reader's eyes.
"""

from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array, runs
from protoserve.bundle.pipeline import Rules
from protoserve.ecg.beats.timeline import Timeline
from protoserve.ecg.findings import Finding, Findings, one_row
from protoserve.ecg.qrs.detector import OUTPUTS, Reading
from protoserve.ecg.qrs.frames import Frames
from protoserve.results import Results
from protoserve.signals.resample import Quality

FLATLINE = "flatline"


class StillState(NamedTuple):
    since: Array  # (stream,): the sample since which the signal is still; -1 if it is not


class Still(NamedTuple):
    """A long stretch of still frames, as far as it has got. One that goes on is given again."""

    stream: int
    start: int
    end: int


def still_frames(reading: Reading) -> Array:
    """(stream, frame): no lead has a beat or anything as steep, and not all are missing."""
    streams, leads, frames = reading.quality.shape
    beats = (reading.peaks > -np.inf).reshape(streams, leads, frames, OUTPUTS).any(axis=3)
    beats &= reading.quality == Quality.READABLE
    missing = reading.quality == Quality.MISSING
    still = (reading.quiet | (reading.quality == Quality.FLAT) | missing) & ~beats
    return np.asarray(still.all(axis=1) & ~missing.all(axis=1))


def follow_stills(
    state: StillState, still: Array, frames: Frames, rules: Rules
) -> tuple[StillState, list[Still]]:
    """`still` is (stream, frame)."""
    since = np.where(frames.counts > 0, -1, state.since)
    stills: list[Still] = []
    if rules.flatline_s is None or not still.any():
        return StillState(since), stills
    edges = frames.edges().astype(np.int64)
    for stream in np.flatnonzero(still.any(axis=1)).tolist():
        for first, last in runs(still[stream]).tolist():
            goes_on = first == 0 and state.since[stream] >= 0
            start = int(state.since[stream] if goes_on else edges[stream, first])
            if edges[stream, last] - start >= rules.flatline_s * frames.fs:
                stills.append(Still(stream, start, int(edges[stream, last])))
            if last == frames.counts[stream]:
                since[stream] = start
    return StillState(since), stills


def flatline_words(rules: Rules) -> str:
    return (
        f"no beat for {rules.flatline_s or 0:g} s or more after good beats, in a flat or quiet "
        "signal: a standstill, or a loose electrode"
    )


def flatlines(
    stills: list[Still],
    timeline: Timeline,
    ready: Results,
    last_beat: list[Results | None],
    rules: Rules,
    fs: float,
) -> Findings:
    """Each is explained by the beat before it: a `ready` one, or its stream's `last_beat`."""
    words = flatline_words(rules)
    beats = timeline.beats
    findings: Findings = []
    for stream, start, end in stills:
        columns = np.flatnonzero(beats.anchor[stream] < end)
        if len(columns) < rules.verdict_beats:
            continue
        column = columns[-1]
        interrupted = min(beats.break_at[stream, column], beats.alarm_at[stream, column])
        number = column - timeline.origin[stream]
        rows = np.flatnonzero((timeline.ready.streams == stream) & (timeline.numbers == number))
        beat = one_row(ready, rows[0]) if len(rows) else last_beat[stream]
        if interrupted < end and beat is not None:
            times_s = max(start, float(interrupted)) / fs, end / fs
            findings.append((stream, Finding(FLATLINE, *times_s, 0, beat, rule=words)))
    return findings

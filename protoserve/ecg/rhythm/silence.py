"""Readable signal after a beat that no other beat ends: the heart may have stopped."""

from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.bundle.pipeline import Rules
from protoserve.ecg.beats.timeline import Timeline
from protoserve.ecg.findings import Finding, one_row
from protoserve.ecg.rhythm.rules import pause_words
from protoserve.results import Results


class SilenceState(NamedTuple):
    # For each stream, its last beat while no other has come after it.
    last_beat: list[Results | None]


class Silence(NamedTuple):
    """One that goes on is given again."""

    stream: int
    sample: int  # of the beat before it
    until: float
    beat: Results

    def finding(self, rules: Rules, fs: float) -> Finding:
        times_s = self.sample / fs, self.until / fs
        return Finding("pause", *times_s, 0, self.beat, rule=pause_words(rules))


def follow_silences(
    state: SilenceState,
    timeline: Timeline,
    ready: Results,
    detected: Array,
    rules: Rules,
    fs: float,
) -> tuple[SilenceState, list[Silence]]:
    """Only of streams whose beats are `detected`: where given beats stop, the heart need not."""
    if rules.open_pause_s is None:
        return state, []
    shortest = rules.open_pause_s * fs
    earlier = np.flatnonzero([beat is not None for beat in state.last_beat])
    streams, columns = timeline.cells()
    streams = np.append(earlier, streams)
    columns = np.append((timeline.first + timeline.origin - 1)[earlier], columns)

    beats = timeline.beats
    samples = beats.sample[streams, columns]
    stop = np.minimum(beats.break_at[streams, columns], beats.alarm_at[streams, columns])
    unanswered = (stop <= beats.anchor[streams, columns + 1]) & detected[streams]
    goes_on = unanswered & (stop == np.inf)
    # A beat's peak may lie a little before what has been decided.
    until = np.where(goes_on, timeline.decided[streams] - shortest * rules.open_pause_margin, stop)
    silent = unanswered & (until - samples >= shortest)

    is_last = unanswered & (beats.anchor[streams, columns + 1] == np.inf)
    last_beat: list[Results | None] = [None] * len(detected)
    silences = []
    for row in np.flatnonzero(is_last | silent).tolist():
        stream = int(streams[row])
        beat = state.last_beat[stream] if row < len(earlier) else one_row(ready, row - len(earlier))
        assert beat is not None
        if is_last[row]:
            last_beat[stream] = beat
        if silent[row]:
            silences.append(Silence(stream, int(samples[row]), float(until[row]), beat))
    return SilenceState(last_beat), silences

"""Each finished beat among those before it, by the graph of the stage of beats."""

from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve._core.device import Session
from protoserve._core.streams import Ragged, rows_from
from protoserve.ecg.network.graphs import InContext
from protoserve.ecg.network.shapes import AT_ONCE, PRIMING_BEATS
from protoserve.ecg.signal.timeline import Timeline
from protoserve.kinds.beat import HISTORY


class ContextState(NamedTuple):
    """Only the graph knows what the numbers mean. Zeros are an empty past."""

    history: Array  # (stream, beat, lead, number)
    sums: Array  # (stream, 1, lead, number)


def no_context(graph: Session, leads: int) -> ContextState:
    widths = (graph.input_shapes[name][-1] for name in ContextState._fields)
    shapes = ((1, rows, leads, width) for rows, width in zip((HISTORY, 1), widths, strict=True))
    return ContextState._make(np.zeros(shape, np.float32) for shape in shapes)


def intervals_around(timeline: Timeline, fs: float, longest_s: float) -> Array:
    """(ready beat, 2): the seconds before and after each, or 0 where they are not known.

    A beat waits only so long for the next, so the second is `longest_s` at most.
    """
    beats, cells = timeline.beats, timeline.cells()
    after_s = beats.rr_previous_s[timeline.cells(1)]
    undisturbed_s = (np.minimum(beats.break_at, beats.alarm_at)[cells] - beats.place[cells]) / fs
    after_s = np.where(after_s < longest_s, after_s, longest_s * (undisturbed_s >= longest_s))
    both_s = np.column_stack([beats.rr_previous_s[cells], after_s])
    return np.asarray(np.nan_to_num(both_s).clip(0), np.float32)


def _advance(
    graph: Session, state: ContextState, feed: dict[str, Array], streams: Array
) -> tuple[ContextState, InContext]:
    """`feed` and the outputs have a row for each beat, and `streams` says whose it is."""
    active, counts = np.unique(streams, return_counts=True)
    rows = Ragged.of(counts)
    own = {name: one[active] for name, one in state._asdict().items()}
    padded = {name: rows.padded(values) for name, values in feed.items()}
    found = InContext._make(graph.run(InContext._fields, padded | own))
    history, sums = state.history.copy(), state.sums.copy()
    history[active] = rows_from(np.hstack([own["history"], found.rows]), counts, HISTORY)
    sums[active] = rows_from(found.sums_after, counts - 1, 1)
    outputs = InContext._make(one[rows.streams, rows.ranks] for one in found)
    return ContextState(history, sums), outputs


def in_context(
    graph: Session, state: ContextState, timeline: Timeline, intervals_s: Array
) -> tuple[ContextState, InContext]:
    """Of the ready beats, of which there must be some. Its arrays are (beat, lead, ...)."""
    ready, cells = timeline.ready, timeline.cells()
    beats = timeline.beats
    feed = {"kept": beats.waves[cells], "present": beats.valid[cells], "intervals_s": intervals_s}

    def advance(state: ContextState, rows: Array) -> tuple[ContextState, InContext]:
        return _advance(graph, state, {k: v[rows] for k, v in feed.items()}, ready.streams[rows])

    # The last beat of the first seconds may still wait for its successor.
    priming = (timeline.shared - 1).clip(1, PRIMING_BEATS) * (timeline.first == 0)
    if len(rows := np.flatnonzero(ready.ranks < priming[ready.streams])):
        state = advance(state, rows)[0]
    turns, pieces = ready.ranks // AT_ONCE, []
    for turn in range(turns.max() + 1):
        state, piece = advance(state, np.flatnonzero(turns == turn))
        pieces.append(piece)
    back = np.argsort(np.argsort(turns, kind="stable"))
    return state, InContext._make(np.concatenate(one)[back] for one in zip(*pieces, strict=True))

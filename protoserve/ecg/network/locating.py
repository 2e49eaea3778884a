"""From the trunk's peaks to a table of beats, with what the stage of beats will read of each."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from protoserve._core.arrays import Array
from protoserve._core.device import Session
from protoserve._core.streams import Ragged
from protoserve.ecg.network import shapes
from protoserve.ecg.network.graphs import Seen
from protoserve.ecg.network.shapes import CELL, FURTHEST, STEP
from protoserve.ecg.signal.frames import FRAME, Frames
from protoserve.ecg.signal.timeline import Found, no_beats


def _guesses(frames: Frames, peaks: Array, given: Sequence[Array | None]) -> tuple[Array, ...]:
    """Each beat's stream, its place from the first frame, and the caller's sample or -1."""
    starts = frames.first * FRAME
    streams, cells = np.nonzero(peaks >= 0)
    guesses = cells * CELL + peaks[streams, cells]
    inside = guesses + starts[streams]  # a complex that an end of the recording cuts is left out
    whole = (inside >= CELL) & ((inside + CELL) * frames.step <= frames.received[streams])
    detected = np.array([own is None for own in given])[streams]
    rows = [np.stack([streams, guesses, np.full(len(streams), -1)])[:, whole & detected]]
    for stream, own in enumerate(given):
        if own is not None:
            ends = (starts[stream] + np.array([0, frames.counts[stream] * FRAME])) * frames.step
            samples = own[slice(*np.searchsorted(own, ends.clip(max=frames.received[stream])))]
            guesses = (samples / frames.step).astype(np.int64) - starts[stream]
            rows.append(np.stack([np.full(len(samples), stream), guesses.clip(0), samples]))
    every = np.hstack(rows)
    return tuple(every[:, np.argsort(every[0], kind="stable")])


def _gathered(steps: Array, streams: Array, places: Array) -> Array:
    """(stream, lead, step, feature) at (beat, place), to (beat, lead, number)."""
    picked = steps[streams[:, None], :, places].swapaxes(1, 2)
    return picked.reshape(*picked.shape[:2], -1)


def locate(
    cutting: Session,
    frames: Frames,
    seen: Seen,
    peaks: Array,
    valid: Array,
    given: Sequence[Array | None],
) -> Found:
    """`peaks` and `valid` are of the frames being decided. `given` beats replace the peaks."""
    streams, guesses, samples = _guesses(frames, peaks, given)
    rows, leads = Ragged.of(np.bincount(streams, minlength=len(given))), valid.shape[1]
    table = no_beats(len(given), rows.counts.max() + 1, leads, shapes.KEPT)
    decided = ((frames.first + frames.counts) * FRAME - FURTHEST) * frames.step
    found = Found(table, rows.counts, np.where(frames.closing, np.inf, decided))
    if not len(streams):
        return found

    in_rows = guesses + frames.behind * FRAME
    windows = sliding_window_view(frames.samples, shapes.CUT_BEFORE + shapes.CUT_AFTER, axis=2)
    around = windows[streams, :, in_rows - shapes.CUT_BEFORE]
    cut = cutting.run(
        ["waves", "centres", "peaks"], {"around": around.reshape(-1, around.shape[2])}
    )
    waves, centres, tops = (one.reshape(len(streams), leads, *one.shape[1:]) for one in cut)
    traces = _gathered(seen.traces, streams, in_rows[:, None] // CELL + shapes.TRACE_CELLS)
    views = _gathered(seen.views, streams, in_rows[:, None] // STEP + shapes.VIEW_STEPS)

    frame = guesses // FRAME
    valid = valid[streams, :, frame]
    valid |= ~valid.any(axis=1, keepdims=True)  # a given beat, in an unreadable stretch
    origins = guesses + frames.first[streams] * FRAME
    centres = (origins[:, None] + centres) * frames.step
    place = (centres * valid).sum(axis=1) / valid.sum(axis=1)
    top = (origins + tops[np.arange(len(valid)), valid.argmax(axis=1)]) * frames.step
    top = top.round().clip(0, np.maximum(frames.received[streams] - 1, 0))

    cells = streams, rows.ranks
    table.place[cells] = place
    table.anchor[cells] = place.clip(*(frames.edges()[streams, frame + side] for side in (0, 1)))
    table.sample[cells] = np.where(samples < 0, top, samples)
    table.centres[cells] = centres
    table.waves[cells] = np.concatenate([waves, traces, views], axis=2)
    table.valid[cells] = valid
    return found

"""The strip that explains a rhythm: the signal up to a moment, with its P waves and its traits."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.ecg.findings import positions
from protoserve.ecg.network.shapes import BLOCKED, CELL
from protoserve.ecg.padding import explained
from protoserve.ecg.signal.frames import FRAME, Frames
from protoserve.kinds._strips import MOST_P_WAVES, SAMPLES, StripSpec
from protoserve.model import Network
from protoserve.results import Results


class Moments(NamedTuple):
    """An entry for each. Places are in samples at 125 Hz, from the recording's start."""

    streams: Array
    leads: Array
    starts: Array  # of their strips
    places: Array  # up to which their P waves are known
    samples: Array  # the same, in the recording's own samples


def p_waves_of(marks: Array, frames: Frames, moments: Moments) -> Array:
    """(moment, MOST_P_WAVES), as a strip has them. `marks` cover the frames' samples."""
    origins = (frames.first[moments.streams, None] - frames.behind) * FRAME
    cells = (moments.starts[:, None] - origins) // CELL + np.arange(1, SAMPLES // CELL)
    own = marks[moments.streams[:, None], moments.leads[:, None], cells.clip(0, marks.shape[2] - 1)]
    middles = cells * CELL + CELL // 2 + origins
    places = (
        (middles - moments.starts[:, None])
        * (own > 0)
        * (middles < moments.places[:, None] - FRAME // 4)
    )
    places = np.where(own == BLOCKED, -places, places)
    order = np.argsort(places == 0, axis=1, kind="stable")[:, :MOST_P_WAVES]
    return np.take_along_axis(places, order, axis=1)


def explained_strips(
    network: Network,
    frames: Frames,
    moments: Moments,
    names: Array,
    measured: tuple[Array, Array, Array],
) -> Results:
    """`measured` are their traits, figures and P waves, and `names` is (stream, lead)."""
    spec = network.bundle.manifest.input
    assert isinstance(spec, StripSpec)
    streams, leads = moments.streams, moments.leads
    firsts = moments.starts - (frames.first[streams] - frames.behind) * FRAME
    columns = (firsts[:, None] + np.arange(SAMPLES)).clip(0, frames.samples.shape[2] - 1)
    traits, figures, p_waves = measured
    strips = spec.strips(
        traits,
        figures,
        frames.samples[streams[:, None], leads[:, None], columns],
        np.column_stack([moments.starts, np.ones(len(streams))]) * frames.step,
        p_waves,
        names[streams, leads],
    )
    return replace(explained(network, strips), leading=positions(moments.samples, frames.fs))

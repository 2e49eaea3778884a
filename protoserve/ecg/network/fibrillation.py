"""The frames of ventricular fibrillation, as findings."""

import numpy as np

from protoserve._core.arrays import Array, runs
from protoserve.ecg.findings import Finding, Findings, margins, one_row
from protoserve.ecg.network.graphs import Seen
from protoserve.ecg.network.shapes import VF_FRAMES
from protoserve.ecg.network.strips import Moments, explained_strips
from protoserve.ecg.signal.frames import FRAME, Frames
from protoserve.kinds._strips import MOST_P_WAVES, SAMPLES
from protoserve.kinds.vf import VF
from protoserve.model import Network


def vf_findings(
    network: Network, frames: Frames, seen: Seen, in_vf: Array, valid: Array, names: Array
) -> Findings:
    """`in_vf` and `valid` are of the frames being decided."""
    found = []
    for stream in np.flatnonzero(in_vf.any(axis=1)).tolist():
        for first, end in runs(in_vf[stream]).tolist():
            merits = margins(
                seen.vf_logits[stream, :, frames.behind + first : frames.behind + end], VF
            )
            merits = np.where(valid[stream, :, first:end], merits, merits.min() - 1)
            lead, frame = divmod(int(merits.argmax()), merits.shape[1])
            found.append((stream, lead, first + frame, first, end, merits[lead, frame]))
    if not found:
        return []
    streams, leads, best, firsts, ends, merits = map(np.array, zip(*found, strict=True))
    places = (frames.first[streams] + best + 1) * FRAME
    samples = np.minimum((places * frames.step).round().astype(int), frames.received[streams] - 1)
    moments = Moments(streams, leads, places - SAMPLES, places, samples)
    traits, figures = (one[streams, leads, frames.behind + best] for one in seen[-2:])
    no_p_waves = np.zeros((len(streams), MOST_P_WAVES), np.int64)
    examples = explained_strips(network, frames, moments, names, (traits, figures, no_p_waves))
    frame_s = FRAME * frames.step / frames.fs
    starts_s = (frames.first[streams] + firsts - VF_FRAMES).clip(0) * frame_s
    ends_s = (frames.first[streams] + ends) * frame_s
    rows = zip(
        *(one.tolist() for one in (streams, starts_s, ends_s, merits, figures[:, 0])), strict=True
    )
    return [
        (stream, Finding("VF", start_s, end_s, merit, one_row(examples, row), waves_bpm=bpm))
        for row, (stream, start_s, end_s, merit, bpm) in enumerate(rows)
    ]

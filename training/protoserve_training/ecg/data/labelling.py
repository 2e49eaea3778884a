"""Model-labelled beats: a briefly trained trunk finds them in the recordings that mark none."""

from dataclasses import replace

import numpy as np
import torch
from scipy.ndimage import binary_opening, maximum_filter1d, median_filter
from scipy.signal import find_peaks

from protoserve._core.arrays import Array
from protoserve.ecg.network.shapes import CELL
from protoserve.ecg.signal.frames import FRAME
from protoserve.kinds import rhythm
from protoserve.kinds.beat import FS
from protoserve_training.ecg.data import segments as label
from protoserve_training.ecg.data.annotated import centred
from protoserve_training.ecg.data.diagnosed import Unmarked
from protoserve_training.ecg.data.segments import Segment, frames_of, looped, new_beats
from protoserve_training.ecg.network.trunk import Trunk

_DOUBT = 1.5  # a peak's logit nearer to 0 than this leaves it open whether it is a beat
_IN_VT = -2.5  # where people saw VT, so faint a peak is a beat
_APART = 0.19 * FS
_SPLIT, _MISSED = 0.15, 1.6  # of the usual interval: two that make one, and one that is too long
_SHORT = 36 * FS  # samples. A shorter recording is repeated, so that a strip fits
_FEWEST_BEATS = 6
_ALIKE, _LONG_ROW = 0.7, 10  # a correlation, and beats


@torch.no_grad()
def _read(trunk: Trunk, signal: Array) -> tuple[Array, Array]:
    """The QRS logit at each sample, and which frames are noise in every lead."""
    device = trunk.stem.weight.device
    padded = np.pad(signal, ((0, 0), (0, -signal.shape[1] % FRAME)), "edge")
    seen = trunk(torch.from_numpy(padded).to(device), torch.zeros(len(signal), 2, device=device))
    qrs = (seen.qrs * seen.trust.softmax(dim=0).repeat_interleave(CELL, dim=1)).sum(dim=0)
    return qrs[: signal.shape[1]].cpu().numpy(), (seen.noise > 0).all(dim=0).cpu().numpy()


def _without_strays(places: Array) -> Array:
    """Which are kept, in sinus rhythm: one that splits a usual interval is no beat."""
    usual = np.median(np.diff(places))
    kept = np.ones(len(places), bool)
    for middle in np.flatnonzero(np.abs((places[2:] - places[:-2]) / usual - 1) < _SPLIT) + 1:
        kept[middle] = not kept[middle - 1]
    return kept


def _keeping_shape(segment: Segment) -> Array:
    """Which beats lie in a long row of like ones."""
    around = segment.beats["place"].round().astype(int)[:, None] + np.arange(-12, 13)
    slopes = np.diff(segment.signal.take(around, axis=1, mode="clip")).swapaxes(0, 1)
    shapes = slopes.reshape(len(around), -1)
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-9
    like_the_last = np.append(False, (shapes[1:] * shapes[:-1]).sum(axis=1) > _ALIKE)
    return np.asarray(binary_opening(like_the_last, np.ones(_LONG_ROW)))


def labelled(unmarked: Unmarked, trunk: Trunk) -> Segment | None:
    """None if it is short, and has too few beats to be repeated."""
    segment = replace(unmarked.segment, tracks=unmarked.segment.tracks.copy())
    tracks = segment.tracks
    logits, noisy = _read(trunk, segment.signal)
    ventricular = tracks["waves"] & label.ORGANISED == 0
    peaks = find_peaks(logits, _IN_VT, distance=_APART)[0]
    heights, in_vt = logits[peaks], ventricular[peaks // FRAME]
    doubtful = noisy & ~ventricular
    found = ((heights > 0) | in_vt) & ~doubtful[peaks // FRAME]
    doubtful[peaks[(np.abs(heights) < _DOUBT) & ~in_vt] // FRAME] = True
    peaks, heights, in_vt = peaks[found], heights[found], in_vt[found]
    if len(peaks) < _FEWEST_BEATS:
        return None if segment.length < _SHORT else segment

    classes = np.where(heights > _DOUBT, unmarked.classes, unmarked.classes | label.Q)
    beats = new_beats(centred(segment.signal, peaks), np.where(in_vt, label.V, classes))
    segment.beats = beats[_without_strays(peaks)] if segment.verdict == rhythm.SINUS else beats
    # Such a row of V beats would be VT, which the label rules out.
    is_no_vt = (segment.at_beats("rhythm") & label.VT == 0) | (segment.verdict == rhythm.OTHER)
    segment.beats["classes"][is_no_vt & _keeping_shape(segment)] &= ~(label.V | label.F)
    intervals = np.diff(places := segment.beats["place"])
    for long in np.flatnonzero(intervals > _MISSED * median_filter(intervals, 9, mode="mirror")):
        doubtful[frames_of(places[long] + FRAME, places[long + 1] - FRAME)] = True
    doubtful = maximum_filter1d(doubtful, 3)
    tracks["beats_known"] = ~doubtful & (tracks["waves"] != label.VF_WAVES)
    if unmarked.classes == label.ANY_BEAT and segment.verdict != rhythm.OTHER:
        tracks["beats_known"] &= (tracks["noise"] == 0) | ~maximum_filter1d(doubtful, 9)
    tracks["noise"][doubtful & ~ventricular] = (
        1 if segment.verdict == rhythm.NOISE else label.UNKNOWN
    )
    segment.beats["p_wave"][segment.at_beats("rhythm") == label.AF] = 0
    return looped(segment) if segment.length < _SHORT else segment

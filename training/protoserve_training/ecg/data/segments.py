"""Signal at 125 Hz with partial labels.

A label is the set of classes that its source allows, as the bits of a number. So a hand-held
recording that is called AF teaches "N or V, and AF", and a false alarm teaches only "no VT here".
"""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d

from protoserve._core.arrays import Array
from protoserve.ecg.annotations import LABELS
from protoserve.ecg.signal.frames import FRAME
from protoserve.kinds import rhythm, vf
from protoserve.kinds.beat import FS
from protoserve_training.ecg.network.trunk import SIZE_LAG

N, S, V, F, Q = (1 << place for place in range(len(LABELS)))
SINUS, AF, OTHER, NOISE, BLOCK, VT = (1 << place for place in range(len(rhythm.LABELS)))
ORGANISED, VT_WAVES, VF_WAVES = (1 << place for place in range(len(vf.LABELS)))
ANY_BEAT, ANY_RHYTHM, ANY_WAVES = 2 * Q - 1, 2 * VT - 1, 2 * VF_WAVES - 1
PLAIN = SINUS | OTHER | NOISE  # none of the rhythms that make an episode
UNKNOWN = -1

# `bounds` are in samples from the beat: where P starts and ends, the QRS starts and ends, T ends.
BEAT = np.dtype([("place", "f8"), ("classes", "i2"), ("p_wave", "i2"), ("bounds", "f4", 5)])
P_WAVE = np.dtype([("place", "f8"), ("blocked", "?")])
_TRACKS = {
    "beats_known": 1,  # whether every beat in the frame is listed
    "p_known": 0,  # the same for P waves
    "rhythm": PLAIN,
    "kind": UNKNOWN,  # a place in `rhythm.KINDS`
    "waves": ORGANISED,
    "noise": 0,
    "fast": 0,
}
TRACK = np.dtype([(name, "i2") for name in _TRACKS])


@dataclass
class Segment:
    name: str  # of its record; empty if it is simulated
    signal: Array  # (lead, sample)
    beats: Array
    tracks: Array  # (frame,)
    p_waves: Array = field(default_factory=lambda: np.zeros(0, P_WAVE))
    holds: int = UNKNOWN  # a class of which it has a few beats, in places that are not known
    verdict: int = UNKNOWN  # the rhythm of the whole, where that of each beat is not known
    loops: bool = False  # whether its end joins its start

    @property
    def length(self) -> int:
        return int(self.signal.shape[1])

    def at_beats(self, track: str) -> Array:
        frames = (self.beats["place"] // FRAME).astype(int).clip(0, len(self.tracks) - 1)
        return np.asarray(self.tracks[track][frames])

    def clear(self, start: int, end: int) -> None:
        """Forget the beats and P waves between two samples."""
        for name in ("beats", "p_waves"):
            own = getattr(self, name)
            setattr(self, name, own[(own["place"] < start) | (own["place"] >= end)])


def frames_of(start: float, end: float) -> slice:
    """Those that these samples touch."""
    return slice(max(int(start) // FRAME, 0), max(-(-int(end) // FRAME), 0))


def new_beats(places: ArrayLike, classes: ArrayLike, p_wave: ArrayLike = UNKNOWN) -> Array:
    beats = np.zeros(np.size(places), BEAT)
    beats["place"], beats["classes"], beats["p_wave"] = places, classes, p_wave
    beats["bounds"] = np.nan
    return beats


def new_tracks(length: int, **values: int) -> Array:
    return np.full(-(-length // FRAME), np.array(tuple((_TRACKS | values).values()), TRACK))


def qrs_sizes(signal: Array) -> Array:
    """(lead, 1): the typical steepest slope of two seconds, as the trunk measures slopes."""
    slopes = np.abs(signal[:, SIZE_LAG:] - signal[:, :-SIZE_LAG])
    whole = slopes[:, : slopes.shape[1] // (2 * FS) * 2 * FS].reshape(len(signal), -1, 2 * FS)
    return np.asarray(np.median(whole.max(axis=2), axis=1, keepdims=True) + 1e-6)


def looped(segment: Segment) -> Segment:
    """From its first whole beat to its last, so that it can be repeated."""
    start, end = segment.beats["place"][[0, -1]].round().astype(int)
    signal = segment.signal[:, start:end]
    drift = segment.signal[:, end, None] - signal[:, :1]
    beats, p_waves = segment.beats[1:].copy(), segment.p_waves.copy()
    beats["place"] -= start
    p_waves["place"] -= start
    return replace(
        segment,
        signal=(signal - drift * np.arange(end - start) / (end - start)).astype(np.float32),
        beats=beats,
        tracks=segment.tracks[frames_of(start, end)],
        p_waves=p_waves[(p_waves["place"] > 0) & (p_waves["place"] < end - start)],
        loops=True,
    )


def _repeated(segment: Segment, count: int) -> Segment:
    def each_time(marks: Array) -> Array:
        every = np.tile(marks, count)
        every["place"] += np.arange(count).repeat(len(marks)) * segment.length
        return every

    frames = np.arange(FRAME // 2, count * segment.length + FRAME, FRAME) % segment.length // FRAME
    return replace(
        segment,
        signal=np.tile(segment.signal, count),
        beats=each_time(segment.beats),
        tracks=segment.tracks[frames],
        p_waves=each_time(segment.p_waves),
    )


def _cubic(signal: Array, places: Array) -> Array:
    whole = places.astype(int)
    t = (places - whole).astype(np.float32)
    a, b, c, d = (signal.take(whole + tap, axis=1, mode="clip") for tap in (-1, 0, 1, 2))
    bend = 2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a)
    return np.asarray(b + t / 2 * (c - a + t * bend))


def excerpt(segment: Segment, places: Array, leads: Array) -> Segment:
    """A copy that has a sample for each of the rising `places`."""
    if segment.loops:
        segment = _repeated(segment, int(places[-1]) // segment.length + 1)
    first, end = int(max(places[0] - 1, 0)), int(places[-1]) + 3

    def moved(marks: Array) -> Array:
        own = marks[slice(*np.searchsorted(marks["place"], places[[0, -1]]))].copy()
        own = own[
            places[np.searchsorted(places, own["place"])] - own["place"] < FRAME / 4
        ]  # not skipped
        own["place"] = np.interp(own["place"], places, np.arange(len(places)))
        return np.asarray(own)

    signal, speed = segment.signal[leads, first:end], places[1] - places[0]
    if speed > 1.3:  # or it would alias
        signal = gaussian_filter1d(signal, 0.5 * np.sqrt(speed**2 - 1), axis=1)
    beats = moved(segment.beats)
    beats["bounds"] /= speed
    frames = places[FRAME // 2 :: FRAME].astype(int) // FRAME
    return replace(
        segment,
        signal=_cubic(signal, places - first),
        beats=beats,
        tracks=segment.tracks.take(frames, mode="clip"),
        p_waves=moved(segment.p_waves),
        loops=False,
    )

"""Segments of the sets in which people marked the beats, the waves or the rhythm."""

from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import maximum_filter1d, median_filter

from protoserve._core.arrays import Array
from protoserve.ecg.annotations import read_annotations
from protoserve.ecg.network.shapes import CUT_BEFORE
from protoserve.ecg.signal.frames import FRAME
from protoserve.ecg.signal.rate import ecg_resampler
from protoserve.kinds.beat import FS
from protoserve.kinds.rhythm import KINDS
from protoserve_training.ecg.corpus import Resting
from protoserve_training.ecg.data import segments as label
from protoserve_training.ecg.data.segments import Segment, looped, new_beats, new_tracks, qrs_sizes
from protoserve_training.ecg.network.cutting import centres_of
from protoserve_training.ecg.records import RHYTHMS
from protoserve_training.ecg.stage_files import pipeline

_UNEVEN, _UNEVEN_OVER = 0.05, 31  # a median change between normal intervals that may be AF
_BEFORE_VF = 40  # frames, in which VT may have gone unmarked
_P_WAVE_WITHIN = 0.4 * FS


def resampled(signal: Array, fs: float) -> tuple[Array, float]:
    """(sample, lead) to (lead, sample), as scoring sees it and with a QRS of about 1; the step."""
    resampler = ecg_resampler(fs, pipeline().resampling)
    samples = np.hstack([values for values, _ in resampler.over([signal], signal.shape[1])])
    return samples / qrs_sizes(samples), resampler.step


def centred(signal: Array, places: Array) -> Array:
    """Annotators put a beat in different places. This is where the network should."""
    guesses = places.round().astype(int)
    around = signal.take(guesses[:, None] + np.arange(-CUT_BEFORE, FRAME), axis=1, mode="clip")
    shifts = centres_of(torch.from_numpy(around).flatten(0, 1)).numpy().reshape(around.shape[:2])
    return np.asarray(guesses + shifts.mean(axis=0))


def _opened(header: Path) -> tuple[Segment, Array]:
    """With its beats and its VT or VF, and the name of the rhythm in each frame."""
    import wfdb

    record = wfdb.rdrecord(str(header.resolve().with_suffix("")))
    signal, step = resampled(record.p_signal[:, :2], record.fs)
    segment = Segment(header.stem, signal, new_beats([], []), new_tracks(signal.shape[1]))
    tracks = segment.tracks
    names = np.full(len(tracks), "", "U8")
    reference = read_annotations(header.with_suffix(".atr"), record.fs)
    segment.beats = new_beats(centred(signal, reference.samples / step), 1 << reference.labels)
    if not any(name in RHYTHMS["paced"] for _, name in reference.changes):
        segment.beats["classes"][segment.beats["classes"] == label.Q] = label.ANY_BEAT
    for sample, name in reference.changes:
        names[int(sample / step) // FRAME :] = name
    in_vt, in_vf = (np.isin(names, RHYTHMS[name]) for name in ("VT", "VF"))
    tracks["rhythm"][in_vt | in_vf] = label.VT
    tracks["waves"][in_vt], tracks["waves"][in_vf] = label.VT_WAVES, label.VF_WAVES
    tracks["beats_known"][in_vf] = 0
    for name, kind in (("AFIB", "fibrillation"), ("AFL", "flutter")):
        tracks["rhythm"][names == name] = label.AF
        tracks["kind"][names == name] = KINDS.index(kind)
    tracks["p_known"][names == "AFIB"] = 1
    return segment, names


def _may_be_af(segment: Segment) -> Array:
    """(frame,): where normal beats come unevenly, in a record that marks no rhythm."""
    places, normal = segment.beats["place"], segment.beats["classes"] == label.N
    changes = np.abs(np.diff(np.log(np.diff(places).clip(1))))
    among_normal = normal[2:] & normal[1:-1] & normal[:-2]
    if not among_normal.any():
        return np.zeros(len(segment.tracks), bool)
    uneven = median_filter(changes[among_normal], _UNEVEN_OVER) > _UNEVEN
    frames = np.arange(len(segment.tracks)) * FRAME
    return np.asarray(np.interp(frames, places[2:][among_normal], uneven) > 0)


def _in_a_run(segment: Segment, classes: int) -> Array:
    """(frame,): near three such beats in a row."""
    own = (segment.beats["classes"] & classes > 0) & (segment.beats["classes"] != label.ANY_BEAT)
    middles = segment.beats["place"][1:-1][own[:-2] & own[1:-1] & own[2:]]
    return np.asarray(
        maximum_filter1d(np.isin(np.arange(len(segment.tracks)), middles // FRAME), 7)
    )


def with_beats(header: Path) -> Segment:
    """A record in which every beat has a label."""
    segment, names = _opened(header)
    tracks, beats = segment.tracks, segment.beats
    if not (names != "").any():
        tracks["rhythm"][_may_be_af(segment) | _in_a_run(segment, label.S)] |= label.AF
    places = beats["place"]
    for gap in np.flatnonzero(np.diff(places) > pipeline().rules.pause_s * FS):
        # On these tapes that is as often an amplifier's fault as the heart's.
        tracks["noise"][label.frames_of(*places[gap : gap + 2])] = label.UNKNOWN
    tracks["noise"][tracks["waves"] != label.ORGANISED] = 0
    unmarked = _in_a_run(segment, label.V | label.F) & (tracks["waves"] == label.ORGANISED)
    tracks["rhythm"][unmarked] |= label.VT
    tracks["waves"][unmarked] |= label.VT_WAVES
    beats["p_wave"][(beats["classes"] == label.V) | (segment.at_beats("rhythm") == label.AF)] = 0
    return segment


def malignant(header: Path) -> Segment:
    """A record of `vfdb` or `cudb`, which mark rhythms and no beats."""
    segment, names = _opened(header)
    tracks = segment.tracks
    organised = tracks["waves"] == label.ORGANISED
    tracks["rhythm"][organised & (names != "AFIB")] = label.ANY_RHYTHM & ~label.VT
    tracks["noise"][organised] = label.UNKNOWN
    tracks["beats_known"] = tracks["p_known"] = 0
    may_be_vt = np.isin(names, ["HGEA", "VER"])
    if header.parent.name == "cudb":
        coming = maximum_filter1d(~organised, _BEFORE_VF, origin=-_BEFORE_VF // 2)
        may_be_vt |= organised & coming
    tracks["rhythm"][may_be_vt] = label.ANY_RHYTHM
    tracks["waves"][may_be_vt] |= label.VT_WAVES
    return segment


def delineated(lead: Resting) -> Segment:
    """One lead of `ludb`, with the bounds of its waves."""
    signal, step = resampled(lead.signal[:, None], lead.fs)
    places, p_peaks = centred(signal, lead.reference.samples / step), lead.p_waves / step
    gaps = places[:, None] - p_peaks
    has_p_wave = ((gaps > 0) & (gaps < _P_WAVE_WITHIN)).any(axis=1)
    paced = "pacing" in lead.diagnoses
    classes = label.ANY_BEAT if "extrasystole" in lead.diagnoses or paced else label.N
    beats = new_beats(places, classes, has_p_wave)
    beats["bounds"] = lead.bounds / step - places[:, None]
    p_waves = np.zeros(len(p_peaks), label.P_WAVE)
    p_waves["place"] = p_peaks
    rhythm = label.AF if "atrial f" in lead.diagnoses else label.PLAIN
    if paced or "iii degree av" in lead.diagnoses:
        rhythm = label.ANY_RHYTHM & ~label.VT
    tracks = new_tracks(signal.shape[1], p_known=1, rhythm=rhythm)
    return looped(Segment(lead.name, signal, beats, tracks, p_waves))

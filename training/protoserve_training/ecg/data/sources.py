"""All the sets as segments, by source, and random strips of them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy.signal import butter, convolve, firwin, sosfilt

from protoserve._core.arrays import Array
from protoserve.ecg.signal.frames import FRAME
from protoserve.kinds.beat import FS
from protoserve_training.ecg.corpus import NOISE_FS, Corpus, Learned
from protoserve_training.ecg.data import annotated, diagnosed
from protoserve_training.ecg.data import segments as label
from protoserve_training.ecg.data.diagnosed import Unmarked
from protoserve_training.ecg.data.noises import Noises, Rng, log_uniform
from protoserve_training.ecg.data.segments import Segment, excerpt
from protoserve_training.ecg.simulator.donors import donor_of, ectopic_complexes
from protoserve_training.ecg.simulator.laying import Simulator

LENGTH = 112 * FRAME  # of a strip: 28.7 s
SIMULATED = "simulated"
# How often a strip is drawn from each.
WEIGHTS = {
    SIMULATED: 52,
    "mitdb": 22,
    "svdb": 28,
    "ludb": 16,
    "vfdb": 10,
    "cudb": 7,
    "true alarms": 2.5,
    "other alarms": 5,
    "healthy Holter": 1,
    "Holter without AF": 3,
    "healthy hand-held": 11,
    "hand-held AF": 6,
    "other hand-held": 7,
    "noisy hand-held": 2,
    "resting": 3,
    "resting, with ectopy": 1.5,
    "resting, with wide beats": 2,
    "resting, in fibrillation": 2,
    "resting, in flutter": 2,
}
# How many times each donor of a source counts.
_DONORS = {"mitdb": 10, "svdb": 10, "resting, with wide beats": 4, "resting": 1, "ludb": 1}
_DONORS |= {"healthy hand-held": 1}
_WITH_ONSET = 0.8
_AIMED = 0.55  # of the strips, which are put over ectopy, VT or VF if their record has any
_INFANT, _TOO_FAST, _MADE_EARLY = 0.05, 0.06, 0.12  # shares of the strips that allow it
_AS_RESAMPLED = firwin(25, 35, window=("kaiser", 5), fs=FS)[None].astype(np.float32)
Segments = Mapping[str, Sequence[Segment]]


def marked(corpus: Corpus, part: Learned) -> dict[str, list[Segment]]:
    found: dict[str, list[Segment]] = defaultdict(list)
    for header in corpus.annotated(part):
        found["svdb" if header.parent.name == "svdb" else "mitdb"].append(
            annotated.with_beats(header)
        )
    found["ludb"] = list(map(annotated.delineated, corpus.resting(part)))
    return found


def unmarked(corpus: Corpus, part: Learned) -> Iterator[Unmarked]:
    for header in corpus.malignant(part):
        yield Unmarked(header.parent.name, annotated.malignant(header))
    yield from map(diagnosed.handheld, corpus.handheld(part))
    yield from diagnosed.of_strips(
        corpus.strips(part, "cinc2015", "nsrdb", "afpdb", "chapman", "ptbxl")
    )


def _without_beats(segment: Segment) -> Array:
    slopes = np.diff(segment.signal[0], prepend=segment.signal[0, 0])
    sure = segment.beats["place"][segment.at_beats("beats_known") > 0].astype(int)
    slopes.put(sure[:, None] + np.arange(-6, 7), 0, mode="clip")
    return np.asarray(sosfilt(butter(1, 0.5, "high", fs=FS, output="sos"), slopes.cumsum()))


def noises_of(corpus: Corpus, part: Learned, segments: Segments) -> Noises:
    recorded = {
        kind: list(annotated.resampled(channels.T, NOISE_FS)[0])
        for kind, channels in corpus.noises(part).items()
    }
    return Noises(
        recorded | {"hand-held": list(map(_without_beats, segments.get("noisy hand-held", [])))}
    )


def simulator_of(segments: Segments) -> Simulator:
    people = [
        donor
        for source, count in _DONORS.items()
        for donor in filter(None, map(donor_of, segments.get(source, [])))
        for _ in range(count)
    ]
    records = (*segments.get("mitdb", []), *segments.get("svdb", []))
    return Simulator(people, [one for record in records for one in ectopic_complexes(record)])


def _aims(segment: Segment) -> Array:
    ectopic = segment.beats["place"][np.isin(segment.beats["classes"], (label.S, label.V))]
    ventricular = np.flatnonzero(segment.tracks["waves"] & label.ORGANISED == 0) * FRAME
    return ventricular if len(ventricular) > len(ectopic) / 2 else ectopic


def _with_its_onset(segment: Segment, places: Array, rng: Rng) -> Array:
    """A stream has seen what went before a long VT, so most such strips open with that too."""
    organised = segment.tracks["waves"][: int(places[0]) // FRAME + 1] == label.ORGANISED
    if segment.loops or organised[-1] or not organised.any() or rng.random() > _WITH_ONSET:
        return places
    count = int(FS * rng.uniform(4, 10))
    before = np.flatnonzero(organised)[-1] * FRAME - FS * rng.uniform(0, 20) + np.arange(-count, 0)
    return np.append(before, places[:-count]) if before[0] > 0 else places


def _make_early(segment: Segment, rng: Rng) -> Segment:
    """A few normal beats become S, by losing some of the rest before them."""
    places, normal = segment.beats["place"], segment.beats["classes"] == label.N
    kept = np.ones(segment.length, bool)
    for beat in rng.integers(2, len(places), rng.integers(1, 4)).tolist():
        gap = places[beat] - places[beat - 1]
        cut = min(gap * rng.uniform(0.22, 0.42), gap - 52)
        if 0.2 * gap < cut <= kept.sum() - LENGTH and normal[beat - 2 : beat + 2].all():
            start = int(max(places[beat] - rng.uniform(10, 30) - cut, places[beat - 1] + 38))
            end = start + int(cut)
            kept[start:end] = normal[beat] = False
            jump = segment.signal[:, [start - 1]] - segment.signal[:, [end]]
            segment.signal[:, end:] += jump * np.exp(-np.arange(segment.length - end) / 40)
            segment.beats["classes"][beat] = label.S
            segment.verdict = label.UNKNOWN
    return excerpt(segment, np.flatnonzero(kept)[:LENGTH], np.arange(len(segment.signal)))


class Sources:
    def __init__(self, segments: Segments, simulator: Simulator) -> None:
        self._segments = {source: own for source, own in segments.items() if own}
        self._aims = {source: list(map(_aims, own)) for source, own in self._segments.items()}
        self._simulator = simulator
        self._names = [SIMULATED, *self._segments]
        weights = np.array([WEIGHTS[name] for name in self._names])
        self._odds = weights / weights.sum()

    def draw(self, most_leads: int, rng: Rng) -> Segment:
        source = self._names[rng.choice(len(self._names), p=self._odds)]
        if source == SIMULATED:
            return self._simulator.segment(LENGTH, most_leads, rng)
        number = int(rng.integers(len(self._segments[source])))
        segment = self._segments[source][number]
        speed = rng.lognormal(0, 0.04 if segment.verdict >= 0 else 0.1)
        speed = log_uniform(rng, 0.7, 1.2) if source == "ludb" else speed
        is_labelled = source in ("mitdb", "svdb", "healthy hand-held", "resting")
        draw = rng.random() if is_labelled else 1
        is_early = draw < _MADE_EARLY
        if 1 - _INFANT < draw < 1 or 0.5 < draw < 0.5 + _TOO_FAST:
            speed = log_uniform(rng, *((1.3, 2.6) if draw > 0.9 else (3.5, 7)))

        length = LENGTH + 8 * FRAME * is_early
        spare = segment.length if segment.loops else segment.length - 2 - length * speed
        start = rng.uniform(0, max(spare, 0))
        if source.endswith("alarms"):
            start = max(spare, 0)
        elif len(aims := self._aims[source][number]) and rng.random() < _AIMED:
            start = np.clip(rng.choice(aims) - rng.uniform(0.2, 0.9) * length, 0, max(spare, 0))
        speed = speed if spare >= 0 else (segment.length - 2) / length
        leads = rng.permutation(len(segment.signal))
        strip = excerpt(
            segment, _with_its_onset(segment, start + np.arange(length) * speed, rng), leads[:2]
        )
        if (
            len(leads) > 1
            and source != "ludb"
            and rng.random() < 0.35 * (strip.tracks["noise"] == 0).all()
        ):
            strip.signal = strip.signal + rng.uniform(-0.6, 0.6, (2, 1)) * strip.signal[::-1]
            strip.signal /= label.qrs_sizes(strip.signal)
        strip.signal = strip.signal[:most_leads].astype(np.float32)
        if is_early and len(strip.beats) > 8 and (strip.tracks["rhythm"] == label.PLAIN).all():
            return _make_early(strip, rng)
        strip.signal, strip.tracks = strip.signal[:, :LENGTH], strip.tracks[: LENGTH // FRAME]
        strip.clear(LENGTH - 1, length)
        return _sped_up(strip) if speed > 1.3 and is_labelled else strip


def _sped_up(strip: Segment) -> Segment:
    """As a small heart, or as a recording that is given too high a rate."""
    strip.verdict = label.UNKNOWN
    strip.signal = convolve(strip.signal - strip.signal[:, :1], _AS_RESAMPLED, "same", "direct")
    intervals = np.diff(strip.beats["place"])
    if len(intervals) and intervals.min() < 0.19 * FS:
        bpm = 60 * FS / np.median(intervals)
        strip.clear(0, strip.length)
        strip.tracks["beats_known"], strip.tracks["noise"] = 0, label.UNKNOWN
        strip.tracks["fast"] = 1 if bpm > 330 else label.UNKNOWN if bpm > 280 else 0
    return strip

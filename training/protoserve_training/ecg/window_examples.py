"""Windows of raw signal, labelled as an organised rhythm, VT, VF or noise."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import butter, lfilter

from protoserve._core.arrays import Array
from protoserve.bundle.pipeline import Pipeline
from protoserve.ecg.annotations import within
from protoserve.ecg.networks import EcgModel
from protoserve.ecg.recordings import cut_signal
from protoserve.kinds import Cutter, spec_of
from protoserve.kinds.beat import FS
from protoserve.kinds.window import LABELS, NOISE, ORGANISED, SAMPLES, VF, VT, Windows, WindowSpec
from protoserve.signals.resample import Quality
from protoserve_training.data.examples import Dataset, Examples
from protoserve_training.ecg.corpus import HANDHELD_FS, Corpus
from protoserve_training.ecg.noises import band_noise, brain_waves, garbage, high_passed, pulse_wave
from protoserve_training.ecg.patients import V, annotations_of, leads_of, resampled
from protoserve_training.ecg.records import RHYTHMS
from protoserve_training.ecg.rhythms import between, regular
from protoserve_training.ecg.scene import Scene
from protoserve_training.ecg.stage_files import StageFiles, shipped_stages
from protoserve_training.ecg.strips import Strip
from protoserve_training.ecg.studio import Studio
from protoserve_training.recipe import Recipe

_SCENE, _FOCUS, _PER_SCENE = 2600, 900, 4  # samples, and windows
_MOST, _LITTLE = 0.7, 0.35  # shares of a window. What lies between them is not taught
_READABLE, _UNREADABLE = 1.3, 2.2  # levels of noise
_WIDE, _NARROW = 2.6, 3.2  # between them a complex may be either
# Samples between beats. A slower run cannot be told from a bundle branch block without the
# patient's usual beat, so it is left to the beat model.
_SLOWEST_VT = round(0.46 * FS)
_UNTAUGHT = -1
# Windows of VT, and of VF. A few long records would otherwise teach where their own annotators
# drew the line between the two.
_MOST_OF_A_LEAD = 200
_BEFORE_VF_S = 10
_BEFORE_ALARM_S = 20


def _examples(
    samples: Sequence[Array] | Array, labels: Array | int, name: str, starts: Array | None = None
) -> Examples:
    """`starts`, in seconds, are given for windows that are as they were recorded."""
    count = len(samples)
    windows = np.reshape(samples, (count, SAMPLES))
    windows = (windows - windows.mean(axis=1, keepdims=True)).astype(np.float32)
    references = [""] * count if starts is None else [f"{name}@{at:.0f}s" for at in starts]
    examples = Examples(
        Windows(windows, np.tile([0.0, 1], (count, 1)), np.full(count, "")),
        np.full(count, labels, int),
        np.array(references, str),
        np.full(count, name.partition("/")[0]),
    )
    return examples.take(np.flatnonzero(examples.labels != _UNTAUGHT))


def _varied(signal: Array, middle: int, studio: Studio, rng: np.random.Generator) -> Array:
    """The window there at another rate and polarity, perhaps filtered, and with some noise."""
    times = middle + np.exp(rng.uniform(-0.2, 0.2)) * np.arange(-SAMPLES // 2 - FS, SAMPLES // 2)
    first = max(int(times[0]), 0)
    near = signal[first : int(times[-1]) + 2]
    window = np.interp(times - first, np.arange(len(near)), near) * rng.choice([-1, 1])
    window = (high_passed(window, rng) if rng.random() < 0.3 else window)[FS:]
    loudness = window.std() * between(0.02, 0.5, rng) * (rng.random() < 0.7)
    if rng.random() < 0.07:
        spikes = np.arange(rng.uniform(0, FS), SAMPLES, rng.uniform(80, 150))
        studio.noises.add_spikes(window, spikes, window.std() * between(1, 8, rng), rng)
    if rng.random() < 0.2:
        window += studio.noises.recorded("bw", SAMPLES, rng) * window.std() * between(0.3, 4, rng)
    return np.asarray(window + studio.noises.mixed(SAMPLES, rng) * loudness)


def _from_signal(
    signal: Array, starts: Array, labels: Array, name: str, copies: int, studio: Studio
) -> Iterator[Examples]:
    rng = np.random.default_rng(list(name.encode()))
    yield _examples(signal[starts[:, None] + np.arange(SAMPLES)], labels, name, starts / FS)
    for _ in range(copies):
        middles = starts + SAMPLES // 2 + rng.integers(-20, 20, len(starts))
        yield _examples([_varied(signal, at, studio, rng) for at in middles], labels, name)


def _is_slow(windows: Array) -> Array:
    """Whether a window repeats itself, and only after more than `_SLOWEST_VT`."""
    smooth = gaussian_filter1d(windows, 2, order=1)
    echoes = np.fft.irfft(np.abs(np.fft.rfft(smooth, 2 * SAMPLES)) ** 2)
    soon, late = echoes[:, 16:_SLOWEST_VT].max(axis=1), echoes[:, _SLOWEST_VT:FS].max(axis=1)
    return np.asarray((late > 0.5 * echoes[:, 0]) & (soon < 0.6 * late))


def _annotated(header: Path, apart: int, studio: Studio, settings: Pipeline) -> Iterator[Examples]:
    """By its rhythm annotations: VT and VF densely, and the rest `apart` samples apart."""
    reference = annotations_of(header)
    leads = leads_of(header)
    for number, lead in enumerate(leads, 1):
        signal, step = resampled(lead.whole(), lead.fs, settings)
        starts = np.arange(0, len(signal) - SAMPLES, FS)
        times = (starts[:, None] + np.arange(0, SAMPLES, 16)) * step
        vt, vf, silent = (
            within(times, reference.during(*names)).mean(axis=1)
            for names in (RHYTHMS["VT"], RHYTHMS["VF"], ["ASYS"])
        )
        labels = np.select(
            [vt + vf > _MOST, silent > _MOST, vt + vf + silent < _LITTLE],
            [np.where(vf > vt, VF, VT), NOISE, ORGANISED],
            _UNTAUGHT,
        )
        if header.parent.name == "cudb":  # its VT is not marked, nor what follows a shock
            onset = reference.flutter[:, 0].min(initial=times.max()) - _BEFORE_VF_S * lead.fs
            labels[(labels == ORGANISED) & (times[:, -1] > onset)] = _UNTAUGHT
        rows = np.flatnonzero(labels == VT)
        labels[rows[_is_slow(signal[starts[rows, None] + np.arange(SAMPLES)])]] = _UNTAUGHT
        name = f"{header.stem}/{number}"
        for label in (VT, VF):
            rows = np.flatnonzero(labels == label)
            rows = rows[:: len(rows) // _MOST_OF_A_LEAD + 1]
            copies = 6 // len(leads)
            yield from _from_signal(signal, starts[rows], labels[rows], name, copies, studio)
        rest = ~np.isin(labels, (VT, VF)) & (starts % apart == 0)
        yield from _from_signal(signal, starts[rest], labels[rest], name, 1, studio)


def _label(scene: Scene, where: slice) -> int:
    recorded = scene.states[where] == Quality.READABLE
    if recorded.mean() < _LITTLE:
        return _UNTAUGHT
    level = scene.level[where][recorded]
    if (level > _UNREADABLE).mean() > 0.55:
        return NOISE
    if (level > _READABLE).mean() > _LITTLE or scene.unsure[where].mean() > _MOST:
        return _UNTAUGHT
    inside = (scene.places >= where.start) & (scene.places < where.stop)
    if not inside.any():  # a pause. With nothing to set it against, only spikes tell it from noise
        slopes = np.abs(np.diff(scene.signal[where]))
        return ORGANISED if slopes.max() > 12 * np.median(slopes) else NOISE
    gaps, ventricular = np.diff(scene.places[inside]), scene.labels[inside] == V
    run = gaps[ventricular[1:] & ventricular[:-1] & (gaps < 1.05 * _SLOWEST_VT)]
    width = np.median(scene.widths(where))
    if run.sum() > _LITTLE * SAMPLES:
        clear = run.sum() > _MOST * SAMPLES and np.median(run) < _SLOWEST_VT and width > _WIDE
        return VT if clear else _UNTAUGHT
    # A fast rhythm with wide complexes cannot be told from VT, whatever it is.
    return _UNTAUGHT if len(gaps) > SAMPLES / _SLOWEST_VT and width > _NARROW else ORGANISED


def _scenes(studio: Studio, count: int, rng: np.random.Generator) -> Examples:
    windows, labels = [], []
    for i in range(count):
        if i % 3 == 0:
            made_up = studio.made_up(45, rng)
        scene = studio.scene(made_up if i % 3 < 2 else studio.real(rng), _SCENE, _FOCUS, rng)
        for start in rng.integers(_FOCUS - 400, _SCENE - SAMPLES, _PER_SCENE).tolist():
            windows.append(scene.signal[start : start + SAMPLES])
            labels.append(_label(scene, slice(start, start + SAMPLES)))
    return _examples(windows, np.array(labels), "scene")


def _wide(studio: Studio, count: int, rng: np.random.Generator) -> Examples:
    """Nothing but wide complexes: VT if they are fast, and an organised rhythm if not."""
    windows, labels = [], []
    for _ in range(count // 2):
        fast, stretch = rng.random() < 0.4, between(1, 1.8, rng)
        cycle_s = between(0.22, 0.36, rng) if fast else between(0.55, 0.85, rng)
        rhythm = regular(int(12 / cycle_s), cycle_s / stretch, V, rng)
        signal = studio.retimed(studio.lender(rng), rhythm, rng).signal
        signal = np.interp(np.arange(0, len(signal), 1 / stretch), np.arange(len(signal)), signal)
        windows += [_varied(signal, at_s * FS, studio, rng) for at_s in (4, 8)]
        labels += [VT if fast else ORGANISED] * 2
    return _examples(windows, np.array(labels), "scene")


def _fibrillation(rng: np.random.Generator) -> Array:
    """A wave of 3 to 7 Hz whose phase and height wander, from flutter to coarse chaos."""
    chaos, length = between(0.02, 0.3, rng), 2 * SAMPLES
    pace = rng.uniform(3.6, 7) * np.exp(chaos * band_noise(length, 0.2, 3, rng))
    phase = 2 * np.pi * np.cumsum(pace) / FS
    overtones = sum(
        rng.uniform(0, 0.6) / (k - 1) ** 1.5 * np.sin(k * phase + rng.uniform(0, 7)) for k in (2, 3)
    )
    height = np.exp(1.5 * chaos * band_noise(length, 0.2, 2, rng))
    return np.asarray((np.sin(phase) + overtones) * height + chaos * band_noise(length, 2, 12, rng))


def _sway(studio: Studio, rng: np.random.Generator) -> Array:
    """Slow noise, as wide and tall as VT but with no rhythm to it."""
    if (draw := rng.random()) < 0.3:
        return studio.noises.recorded("bw", SAMPLES, rng)
    white = band_noise(2 * SAMPLES, 0.01, 36, rng)
    if draw < 0.6:
        return np.asarray(white.cumsum()[:SAMPLES])
    smooth = butter(int(rng.integers(1, 4)), between(0.4, 3.5, rng), fs=FS)
    return np.asarray(lfilter(*smooth, white)[SAMPLES:])


def _without_beats(studio: Studio, count: int, rng: np.random.Generator) -> Iterator[Examples]:
    yield _examples([studio.noises.mixed(SAMPLES, rng) for _ in range(count)], NOISE, "noise")
    yield _examples([garbage(SAMPLES, rng) for _ in range(count // 3)], NOISE, "noise")
    yield _examples([_sway(studio, rng) for _ in range(count)], NOISE, "noise")
    yield _examples([brain_waves(SAMPLES, rng) for _ in range(count // 2)], NOISE, "noise")
    pulses = (pulse_wave(2 * SAMPLES, rng, 0.53) for _ in range(count // 2))
    yield _examples([_varied(wave, SAMPLES, studio, rng) for wave in pulses], NOISE, "scene")
    waves = (_fibrillation(rng) for _ in range(count // 4))
    yield _examples([_varied(wave, SAMPLES, studio, rng) for wave in waves], VF, "scene")


def _before_alarm(strip: Strip, stages: EcgModel, studio: Studio) -> Iterator[Examples]:
    """What rang a false alarm is no VT or VF. The detector says whether it is noise."""
    if "true" in strip.findings and strip.findings & {"VT", "VF", "asystole"}:
        return
    signal, step = resampled(strip.signal, strip.fs, stages.settings)
    starts = np.arange(len(signal) - _BEFORE_ALARM_S * FS, len(signal) - SAMPLES, FS)
    times = (starts[:, None] + np.arange(0, SAMPLES, 16)) * step
    spans = cut_signal(strip.signal, strip.fs, stages).unreadable

    def share(*reasons: str) -> Array:
        own = np.array([span[:2] for span in spans if span.reason in reasons])
        return np.asarray(within(times, own).mean(axis=1))

    labels = np.where(share("noise", "fast") > 0.5, NOISE, ORGANISED)
    labels[share("missing", "flat") > _LITTLE] = _UNTAUGHT
    yield from _from_signal(signal, starts, labels, f"{strip.name}/{strip.lead}", 1, studio)


def _organised(strip: Strip, settings: Pipeline, studio: Studio) -> Iterator[Examples]:
    signal = resampled(strip.signal, strip.fs, settings)[0]
    starts = np.arange(3 * FS, len(signal) - SAMPLES, 30 * FS)
    labels = np.full(len(starts), ORGANISED)
    yield from _from_signal(signal, starts, labels, f"{strip.name}/{strip.lead}", 1, studio)


def _part(
    corpus: Corpus, part: Literal["train", "validation"], stages: EcgModel, scenes: int
) -> Examples:
    settings = stages.settings
    rng = np.random.default_rng(0)
    studio = Studio(corpus, part, settings)
    pieces = [_scenes(studio, scenes, rng), _wide(studio, scenes, rng)]
    pieces += _without_beats(studio, scenes // 2, rng)
    for headers, apart_s in ((corpus.malignant(part), 4), (corpus.annotated(part), 30)):
        for header in headers:
            pieces += _annotated(header, apart_s * FS, studio, settings)
    for name, label, raw in corpus.handheld(part):
        signal, noisy = resampled(raw, HANDHELD_FS, settings)[0], label == "~"
        starts = rng.integers(0, len(signal) - SAMPLES, 6 if noisy else 2)
        labels = np.full(len(starts), NOISE if noisy else ORGANISED)
        pieces += _from_signal(signal, starts, labels, name, int(noisy), studio)
    for strip in corpus.strips(part, "cinc2015"):
        pieces += _before_alarm(strip, stages, studio)
    for strip in corpus.strips(part, "chapman", "ptbxl", "nsrdb", "afpdb"):
        pieces += _organised(strip, settings, studio)
    return Examples.join(pieces)


def load_windows(
    recipe: Recipe, folder: Path, validation: Path | None, files: StageFiles | None = None
) -> Dataset:
    """`files` have the detector; the shipped one, unless others are given."""
    corpus = Corpus(folder, recipe.data, validation)
    corpus.require("vfdb")
    stages = (files or shipped_stages()).running()._replace(window=None, passage=None)
    spec = spec_of(recipe.data.kind)(kind=recipe.data.kind)
    assert isinstance(spec, WindowSpec)

    def part(name: Literal["train", "validation"], scenes: int) -> Examples:
        examples = _part(corpus, name, stages, scenes)
        assert isinstance(examples.elements, Windows)
        return replace(examples, elements=spec.prepared(examples.elements))

    return Dataset(
        part("train", recipe.data.scenes),
        part("validation", recipe.data.scenes // 10 + 8),
        list(LABELS),
        Cutter(spec),
        corpus.fingerprint(),
        records=corpus.used(),
    )

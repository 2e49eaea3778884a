"""Deciding what each second of signal is, with the window model: VT, VF, noise or none of them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from protoserve._core.arrays import Array, latest, moving_sum, runs, softmax
from protoserve._core.streams import rows_from, samples_from
from protoserve.bundle.pipeline import Watching
from protoserve.ecg.findings import Finding, Findings, margins, one_row, positions
from protoserve.ecg.networks import explained
from protoserve.ecg.qrs.detector import Reading
from protoserve.ecg.qrs.frames import FRAME, Frames
from protoserve.ecg.qrs.locating import Verdicts
from protoserve.ecg.rhythm.evenness import evenness
from protoserve.kinds.window import LABELS, NOISE, ORGANISED, SAMPLES, VF, VT, Windows, WindowSpec
from protoserve.model import Network
from protoserve.results import Results
from protoserve.signals.resample import Quality

_FRAMES = SAMPLES // FRAME  # to a window


class VentricularState(NamedTuple):
    """The first three are what the latest window decided."""

    rhythm: Array  # (stream,): ORGANISED, VT or VF
    danger: Array  # (stream,): the probability of VT or VF
    noisy: Array  # (stream, lead)
    recent: Array  # (stream, class, window): the last windows' probabilities


class _Grid(NamedTuple):
    """The windows of a step. Frames are counted from the first that it decides."""

    starts: Array  # (stream, window): the first frame that each decides
    openings: Array  # (stream, window): the first frame that each sees
    present: Array  # (stream, window)


class _Run(NamedTuple):
    """Windows in a row that are VT or VF, with the one that shows it best."""

    stream: int
    label: int
    first: int
    end: int
    window: int
    lead: int
    merit: float


def _latched(on: Array, off: Array, before: Array) -> Array:
    """(stream, window): true from each `on` until the next `off`."""
    values = np.hstack([on & ~off, before[:, None]])
    return np.take_along_axis(values, latest(on | off), axis=1)


def _windows(frames: Frames, grid: _Grid, names: Array, picked: tuple[Array, ...]) -> Windows:
    streams, windows, leads = picked
    openings = grid.openings[streams, windows]
    every = sliding_window_view(frames.samples, SAMPLES, axis=2)
    samples = every[streams, leads, (frames.behind + openings) * FRAME]
    starts = (frames.first[streams] + openings) * FRAME
    place = np.column_stack([starts, np.ones(len(starts))]) * frames.step
    return Windows(samples, place, names[streams, leads])


def _runs(rhythm: Array, logits: Array) -> Iterator[_Run]:
    for stream in np.flatnonzero((rhythm != ORGANISED).any(axis=1)).tolist():
        for label in (VT, VF):
            for first, end in runs(rhythm[stream] == label).tolist():
                merits = margins(logits[stream, first:end], label)  # (window, lead)
                window, lead = divmod(int(merits.argmax()), merits.shape[1])
                yield _Run(stream, label, first, end, first + window, lead, float(merits.max()))


class VentricularDetector:
    def __init__(self, network: Network, settings: Watching, margin: int) -> None:
        """`margin` is how many frames of a reading come before those being decided."""
        self._network = network
        self._settings = settings
        self._margin = margin

    def start(self, leads: int) -> VentricularState:
        return VentricularState(
            rhythm=np.full(1, ORGANISED),
            danger=np.zeros(1, np.float32),
            noisy=np.zeros((1, leads), bool),
            recent=np.zeros((1, len(LABELS), self._settings.mean_of - 1), np.float32),
        )

    def step_over(
        self, state: VentricularState, frames: Frames, reading: Reading, names: Array
    ) -> tuple[VentricularState, Verdicts, Findings]:
        """`names` is (stream, lead)."""
        grid = self._grid(frames)
        logits, probabilities = self._ask(frames, grid, names)
        streams = np.arange(len(names))[:, None]
        # The network is blind to size, and would take the hiss of a standstill for fine VF.
        audible = (reading.quality < Quality.FLAT) & ~reading.silent
        live = audible[streams, :, grid.starts.clip(max=frames.width) + self._margin]
        series = np.concatenate([state.recent, self._pooled(probabilities, live)], axis=2)

        # These start with the window before the step's first.
        rhythm = np.hstack([state.rhythm[:, None], self._rhythm(series, state.rhythm)])
        own = series[..., state.recent.shape[2] :]
        danger = np.hstack([state.danger[:, None], own[:, VT] + own[:, VF]])
        noisy = probabilities[..., NOISE] > self._settings.noise
        noisy = np.concatenate([state.noisy[:, None], noisy], axis=1)

        counts = grid.present.sum(axis=1)
        since_first = np.arange(audible.shape[2]) - self._margin - grid.starts[:, :1]
        window = (since_first // self._settings.hop + 1).clip(0, counts[:, None])
        told = danger
        if overrides := self._settings.overrides:
            told = np.where(rhythm == VT, np.maximum(danger, overrides.vt_danger), danger)
        verdicts = Verdicts(
            rhythm[streams, window], told[streams, window], noisy[streams, window].swapaxes(1, 2)
        )
        last = (rows_from(column, counts, 1)[:, 0] for column in (rhythm, danger, noisy))
        recent = samples_from(series, counts, state.recent.shape[2]).copy()
        findings = self._findings(rhythm, logits, frames, grid, names)
        return VentricularState._make([*last, recent]), verdicts, findings

    def _grid(self, frames: Frames) -> _Grid:
        hop = self._settings.hop
        starts = (-frames.first % hop)[:, None] + np.arange(0, frames.width, hop)
        present = starts < frames.counts[:, None]
        openings = starts.clip(max=frames.width - 1) + hop + self._settings.ahead - _FRAMES
        return _Grid(starts, openings, present)

    def _explain(self, windows: Windows) -> Results:
        spec = self._network.bundle.manifest.input
        assert isinstance(spec, WindowSpec)
        return explained(self._network, spec.prepared(windows))

    def _ask(self, frames: Frames, grid: _Grid, names: Array) -> tuple[Array, Array]:
        """Logits and probabilities, (stream, window, lead, class)."""
        overrides = self._settings.overrides
        asked = grid.present[..., None].repeat(names.shape[1], axis=2)
        logits = np.zeros((*asked.shape, len(LABELS)), np.float32)
        if overrides:
            asked &= evenness(frames, grid.openings, overrides) >= overrides.spiky
            logits[..., ORGANISED] = overrides.spiky_logit
        logits[asked] = self._explain(_windows(frames, grid, names, np.nonzero(asked))).logits
        probabilities = softmax(logits)
        if overrides:
            like_vt = np.nonzero(probabilities[..., VT] > self._settings.off)
            rates = _windows(frames, grid, names, like_vt).rates()
            probabilities[..., VT][like_vt] *= rates >= overrides.slowest_bpm
        return logits, probabilities

    def _pooled(self, probabilities: Array, live: Array) -> Array:
        """(stream, class, window). A lead counts as far as it is no noise."""
        trust = (self._settings.full_trust - probabilities[..., NOISE]) * live
        trust = trust / np.maximum(trust.sum(axis=2, keepdims=True), np.float32(1e-9))
        return np.asarray((probabilities * trust[..., None]).sum(axis=2).swapaxes(1, 2))

    def _rhythm(self, series: Array, was: Array) -> Array:
        settings = self._settings
        means = moving_sum(series, settings.mean_of)[..., settings.mean_of - 1 :] / settings.mean_of
        danger = means[:, VT] + means[:, VF]
        heard = 1 - (1 - settings.noise_weight) * means[:, NOISE]
        ventricular = _latched(
            danger > settings.on, danger < settings.off * heard, was != ORGANISED
        )
        vf_starts = means[:, VF] > settings.vf_on * danger
        vf_ends = (means[:, VF] < settings.vf_off * danger) | ~ventricular
        fibrillating = _latched(vf_starts, vf_ends, was == VF)
        return np.where(fibrillating, VF, np.where(ventricular, VT, ORGANISED))

    def _findings(
        self, rhythm: Array, logits: Array, frames: Frames, grid: _Grid, names: Array
    ) -> Findings:
        """A window's verdict is known late, so it is dated back: most at an episode's onset."""
        settings = self._settings
        found = list(_runs(np.where(grid.present, rhythm[:, 1:], ORGANISED), logits))
        if not found:
            return []
        picked = np.array([(run.stream, run.window, run.lead) for run in found])
        windows = _windows(frames, grid, names, tuple(picked.T))
        examples = self._dated(windows, frames)
        numbers = frames.first[:, None] + grid.starts
        frame_s = FRAME * frames.step / frames.fs
        findings = []
        for row, (run, bpm) in enumerate(zip(found, windows.rates().tolist(), strict=True)):
            is_onset = rhythm[run.stream, run.first] == ORGANISED
            lag = settings.onset_lag if is_onset else settings.end_lag
            start = int(numbers[run.stream, run.first]) - lag
            end = int(numbers[run.stream, run.end - 1]) + settings.hop - settings.end_lag
            times_s = max(start, 0) * frame_s, max(end, 0) * frame_s
            example = one_row(examples, row)
            # An episode needs a window that argues for its own label.
            sure = run.merit > 0 or settings.overrides is not None
            finding = Finding(LABELS[run.label], *times_s, run.merit, example, sure, waves_bpm=bpm)
            findings.append((run.stream, finding))
        return findings

    def _dated(self, windows: Windows, frames: Frames) -> Results:
        middles = (windows.place[:, 0] + SAMPLES / 2 * frames.step).round().clip(0)
        leading = positions(middles.astype(np.int64), frames.fs)
        return replace(self._explain(windows), leading=leading)

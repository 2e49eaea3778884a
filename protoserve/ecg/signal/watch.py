"""Deciding what each second of signal is, with the window model: VT, VF, noise or none of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from protoserve._core.arrays import Array, latest, moving_sum, runs, softmax
from protoserve.bundle.pipeline import Watching
from protoserve.ecg.findings import Finding, margins
from protoserve.ecg.signal.detector import FRAME
from protoserve.kinds.window import LABELS, NOISE, ORGANISED, SAMPLES, VF, VT, Windows
from protoserve.model import Network
from protoserve.results import Results

_PLAINLY_ORGANISED = np.float32(12) * (np.arange(len(LABELS)) == ORGANISED)  # logits


class Watched(NamedTuple):
    """An entry for each frame."""

    rhythm: Array  # ORGANISED, VT or VF
    danger: Array  # the probability of VT or VF
    noisy: Array  # (frame, lead)


def unwatched(frames: int, leads: int) -> Watched:
    nothing = np.zeros(frames, np.float32)
    return Watched(np.full(frames, ORGANISED), nothing, np.zeros((frames, leads), bool))


def _latched(on: Array, off: Array, before: bool) -> Array:
    """True from each `on` until the next `off`."""
    return np.asarray(np.append(on & ~off, before)[latest(on | off)])


def _evenness(signals: Array, frames: Array) -> Array:
    """(lead, window): the mean slope, against the steepest of the third steepest frame.

    It is low only where a few narrow complexes stand out of a quiet line, which is most of a day.
    """
    first, end = frames[0] * FRAME, frames[-1] * FRAME + SAMPLES
    slopes = np.abs(signals[:, first:end] - signals[:, first - 1 : end - 1])
    by_frame = np.ascontiguousarray(slopes.reshape(len(signals), -1, FRAME).swapaxes(1, 2))
    within = frames[:, None] - frames[0] + np.arange(SAMPLES // FRAME)
    means, peaks = (
        by_frame.mean(axis=1, dtype=np.float64)[:, within],
        by_frame.max(axis=1)[:, within],
    )
    return np.asarray((means.mean(axis=2) + 1e-25) / (np.sort(peaks, axis=2)[..., -3] + 1e-25))


class Watch:
    def __init__(
        self, network: Network, settings: Watching, leads: Sequence[str], fs: float, step: float
    ) -> None:
        self._network, self._settings, self._leads = network, settings, leads
        self._fs, self._step = fs, step
        self._last = unwatched(1, len(leads))  # what the latest window decided
        self._recent = np.zeros((settings.mean_of - 1, len(LABELS)), np.float32)  # probabilities

    def push(
        self, signals: Array, live: Array, behind: int, first: int
    ) -> tuple[Watched, list[Finding]]:
        """Decide the frames from number `first`, which lie `behind` frames into `signals`.

        `signals` is (lead, sample), and `live` (frame, lead) says where each holds any signal.
        """
        hop, count = self._settings.hop, len(live)
        starts = np.arange(-first % hop, count, hop)
        decided, findings = self._last, []
        if len(starts):
            opening = (starts + hop + self._settings.ahead) * FRAME - SAMPLES
            place = np.column_stack([first * FRAME + opening, np.ones(len(starts))]) * self._step
            every = sliding_window_view(signals, SAMPLES, axis=1)
            at = behind * FRAME + opening
            windows = [
                Windows(lead, place, np.full(len(starts), name))
                for lead, name in zip(every[:, at], self._leads, strict=True)
            ]
            plain = _evenness(signals, at // FRAME) < self._settings.spiky
            logits = np.stack(list(map(self._logits, windows, plain)), axis=1)
            believed = np.stack(list(map(self._believed, logits.swapaxes(0, 1), windows)), axis=1)
            new = self._decide(believed, live[starts])
            findings = self._findings(new.rhythm, first + starts, logits, windows)
            decided = Watched._make(map(np.concatenate, zip(self._last, new, strict=True)))
            self._last = Watched._make(column[-1:].copy() for column in new)
        window_of = np.searchsorted(starts, np.arange(count), side="right")
        return Watched._make(column[window_of] for column in decided), findings

    def _logits(self, windows: Windows, plain: Array) -> Array:
        logits = np.tile(_PLAINLY_ORGANISED, (len(windows), 1))
        if not plain.all():
            logits[~plain] = self._network.explain(windows.take(~plain)).logits
        return logits

    def _believed(self, logits: Array, windows: Windows) -> Array:
        """Slow wide waves may be a bundle branch block or a sway: the beat model must tell."""
        probabilities = softmax(logits)
        for row in np.flatnonzero(probabilities[:, VT] > self._settings.off).tolist():
            probabilities[row, VT] *= windows.rate(row) >= self._settings.slowest_bpm
        return probabilities

    def _decide(self, probabilities: Array, live: Array) -> Watched:
        """`probabilities` is (window, lead, class). A lead counts as far as it is no noise."""
        settings, was = self._settings, self._last.rhythm[0]
        trust = (1.01 - probabilities[..., NOISE]) * live
        trust = trust / np.maximum(trust.sum(axis=1, keepdims=True), np.float32(1e-9))
        each = (probabilities * trust[..., None]).sum(axis=1)
        series = np.concatenate([self._recent, each])
        means = moving_sum(series, settings.mean_of)[len(self._recent) :] / settings.mean_of
        self._recent = series[len(each) :].copy()
        danger = means[:, VT] + means[:, VF]
        ventricular = _latched(danger > settings.on, danger < settings.off, was != ORGANISED)
        fibrillating = _latched(
            means[:, VF] > settings.vf_on * danger,
            (means[:, VF] < settings.vf_off * danger) | ~ventricular,
            was == VF,
        )
        rhythm = np.where(fibrillating, VF, np.where(ventricular, VT, ORGANISED))
        return Watched(
            rhythm, each[:, VT] + each[:, VF], probabilities[..., NOISE] > settings.noise
        )

    def _findings(
        self, rhythm: Array, frames: Array, logits: Array, windows: list[Windows]
    ) -> list[Finding]:
        """A window's verdict is known late, so it is dated back: most at an episode's onset."""
        settings, frame_s = self._settings, FRAME * self._step / self._fs
        before = np.append(self._last.rhythm, rhythm)
        findings = []
        for label in (VT, VF):
            for first, end in runs(rhythm == label).tolist():
                merits = np.stack(
                    [margins(one, label) for one in logits[first:end].swapaxes(0, 1)], 1
                )
                row, lead = np.unravel_index(merits.argmax(), merits.shape)
                lag = settings.onset_lag if before[first] == ORGANISED else settings.end_lag
                start_s = max(int(frames[first]) - lag, 0) * frame_s
                end_s = max(int(frames[end - 1]) + settings.hop - settings.end_lag, 0) * frame_s
                example = self._dated(
                    self._network.explain(windows[lead].take(np.array([first + row])))
                )
                assert isinstance(example.elements, Windows)
                found = Finding(LABELS[label], start_s, end_s, float(merits.max()), example)
                findings.append(found._replace(waves_bpm=example.elements.rate(0)))
        return findings

    def _dated(self, example: Results) -> Results:
        assert isinstance(example.elements, Windows)
        middle = (example.elements.place[:, 0] + SAMPLES / 2 * self._step).round().clip(0)
        leading = {"sample": middle.astype(np.int64), "time": (middle / self._fs).round(3)}
        return replace(example, leading=leading)

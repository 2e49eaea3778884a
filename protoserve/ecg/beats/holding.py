"""Keeping the usual beat through a ventricular run, which would otherwise become it."""

from collections import deque
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.bundle.pipeline import History, Holding
from protoserve.ecg.beats.usual import Usual
from protoserve.kinds.beat import CENTRE

_QRS, _P_WAVE = slice(CENTRE - 12, CENTRE + 13), slice(CENTRE - 32, CENTRE - 12)
CALM_BEATS = 160  # a replay starts with so many in which nothing was held
_P_WAVE_KEPT = 0.5  # its correlation with the usual one


def _unit(waves: Array) -> Array:
    centred = waves - waves.mean(axis=-1, keepdims=True)
    centred = centred / (np.abs(centred).max(axis=-1, keepdims=True) + np.float32(1e-25))
    return np.asarray(centred / (np.linalg.norm(centred, axis=-1, keepdims=True) + 1e-6))


def _width(qrs: Array) -> Array:
    """Of a unit complex, in no unit: the less it slopes, the wider it is."""
    return np.asarray(1 / (np.linalg.norm(np.diff(qrs), axis=-1) + 1e-6))


class _Kept(NamedTuple):
    wave: Array
    spread: Array
    qrs: Array
    width: float
    interval_s: float


class Holder:
    """One for each lead. It is shown every update of the usual beat once, in order."""

    def __init__(self, history: History, settings: Holding, calm: int = 0) -> None:
        self._settings, self._beats, self._calm = settings, history.refresh, calm
        # The last few usual beats. Runs are set against the oldest, which none has touched.
        self._kept: deque[_Kept] = deque(maxlen=3)
        self._memory = history.recent // history.refresh  # updates until a run's beats are gone
        self._holding = self._slow = 0
        self.held: deque[int] = deque(maxlen=history.recent)  # the last updates held, by beat

    def _is_run(self, waves: Array, qrs: Array, width: float, interval_s: float) -> bool:
        settings, anchor = self._settings, self._kept[0]
        if np.count_nonzero(qrs @ anchor.qrs < settings.likeness) < settings.share * len(qrs):
            self._slow = 0
            return False
        wide = width > settings.wider * anchor.width
        if interval_s < settings.fast_s:
            return bool(wide or interval_s * settings.faster < anchor.interval_s)
        self._slow += len(qrs)
        if not wide or self._slow > settings.slow_beats:
            return False
        p_wave = _unit(np.median(waves[:, _P_WAVE], axis=0)) @ _unit(anchor.wave[_P_WAVE])
        return bool(p_wave < _P_WAVE_KEPT)

    def hold(self, usual: Usual, waves: Array, before_s: Array, ends: Array, dropped: int) -> None:
        """Put the kept beat in place of those updates that a run has spoiled."""
        lately = (ends[:, None] - np.arange(self._beats, 0, -1)).clip(0)
        intervals_s = np.median(np.nan_to_num(before_s[lately], nan=1), axis=1).tolist()
        complexes, usual_complexes = _unit(waves[:, _QRS]), _unit(usual.wave[:, _QRS])
        widths = np.median(_width(complexes)[lately], axis=1).tolist()
        usual_widths = _width(usual_complexes).tolist()
        for i, (end, beats) in enumerate(zip((ends + dropped).tolist(), lately, strict=True)):
            # Early on the usual beat is updated at every beat, but those updates are not steps.
            if step := not self._kept or end % self._beats == 0:
                run = self._kept and self._is_run(
                    waves[beats], complexes[beats], widths[i], intervals_s[i]
                )
                self._holding = (
                    self._memory if run and end > self._calm else max(self._holding - 1, 0)
                )
            if self._holding or (self._kept and not usual.sound[i]):
                self.held.append(end)
                usual.wave[i], usual.spread[i], usual.sound[i] = *self._kept[0][:2], True
            elif step and usual.sound[i]:
                own = (column[i].copy() for column in (usual.wave, usual.spread, usual_complexes))
                self._kept.append(_Kept._make([*own, usual_widths[i], intervals_s[i]]))

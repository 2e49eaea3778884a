"""Keeping the usual beat through a ventricular run, which would otherwise become it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.bundle.pipeline import History, Holding
from protoserve.ecg.beats.templates import Templates, Updates
from protoserve.ecg.beats.timeline import Timeline
from protoserve.kinds.beat import STRETCHES, WINDOW


class FreezeState(NamedTuple):
    # The last few usual beats that no run has touched, the oldest first.
    wave: Array  # (stream, lead, kept, WINDOW)
    spread: Array  # (stream, lead, kept, STRETCHES)
    rr_s: Array  # (stream, lead, kept): the median interval at the time
    kept: Array  # (stream, lead): how many there are
    frozen: Array  # (stream, lead): for how many more updates the oldest is used
    slow_beats: Array  # (stream, lead): of the slow run that is under way


@dataclass
class _Lead:
    """One lead of one stream, while its updates are gone through."""

    kept: list[int]  # rows of the `_Candidates`
    frozen: int
    slow_beats: int


class _Candidates(NamedTuple):
    """Every usual beat that a step may use: those that were kept, and then its own updates."""

    wave: Array
    spread: Array
    rr_s: list[float]
    qrs: Array
    width: list[float]


class _Lately(NamedTuple):
    """The beats since the last update, in one lead."""

    waves: Array  # (beat, WINDOW)
    qrs: Array  # (beat, sample)
    width: float


def _unit(waves: Array) -> Array:
    centred = waves - waves.mean(axis=-1, keepdims=True)
    centred = centred / (np.abs(centred).max(axis=-1, keepdims=True) + np.float32(1e-25))
    return np.asarray(centred / (np.linalg.norm(centred, axis=-1, keepdims=True) + 1e-6))


def _width(qrs: Array) -> Array:
    """Of a unit complex, in no unit: the less it slopes, the wider it is."""
    return np.asarray(1 / (np.linalg.norm(np.diff(qrs), axis=-1) + 1e-6))


class TemplateFreeze:
    def __init__(self, history: History, settings: Holding) -> None:
        self._settings = settings
        self._refresh = history.refresh
        self._run_lasts = history.recent // history.refresh  # updates, until its beats are gone

    def start(self, leads: int) -> FreezeState:
        shape = 1, leads, self._settings.updates_back
        none = np.zeros((1, leads), np.int64)
        waves = np.zeros((*shape, WINDOW), np.float32)
        spreads = np.zeros((*shape, STRETCHES), np.float32)
        return FreezeState(waves, spreads, np.zeros(shape), none, none, none)

    def step_over(
        self, state: FreezeState, fresh: Templates, timeline: Timeline, updates: Updates
    ) -> tuple[FreezeState, Templates]:
        """The updates, with a kept beat in place of each that a run has spoiled."""
        streams, owners = np.unique(updates.streams, return_inverse=True)
        own = FreezeState._make(column[streams] for column in state)
        _, lead_count, room = own.rr_s.shape
        cells = self._since_the_last(timeline, updates)
        rr_s = np.nan_to_num(timeline.beats.rr_previous_s[cells], nan=self._settings.unknown_s)
        candidates = self._candidates(own, fresh, np.median(rr_s, axis=1).repeat(lead_count))
        lately = self._lately(timeline, cells, updates.seen % self._refresh == 0)
        counters = (column.ravel().tolist() for column in (own.kept, own.frozen, own.slow_beats))
        leads = [
            _Lead(list(range(i * room, i * room + kept)), frozen, slow)
            for i, (kept, frozen, slow) in enumerate(zip(*counters, strict=True))
        ]

        whose = (owners[:, None] * lead_count + np.arange(lead_count)).ravel().tolist()
        valid = fresh.valid.ravel().tolist()
        first = own.rr_s.size
        chosen = [
            self._choose(leads[whose[i]], first + i, valid[i], lately.get(i), candidates)
            for i in range(len(valid))
        ]
        rows = np.reshape(chosen, fresh.valid.shape)
        replaced = rows != first + np.arange(rows.size).reshape(rows.shape)
        used = Templates(
            candidates.wave[rows], candidates.spread[rows], fresh.valid | replaced, fresh.seen
        )
        return self._stored(state, streams, leads, candidates), used

    def _since_the_last(self, timeline: Timeline, updates: Updates) -> tuple[Array, Array]:
        """The beats before each update, as an index into the table."""
        streams = updates.streams[:, None]
        numbers = (updates.seen[:, None] - np.arange(self._refresh, 0, -1)).clip(0)
        return streams, numbers + timeline.origin[streams]

    def _lately(
        self, timeline: Timeline, cells: tuple[Array, Array], on_time: Array
    ) -> dict[int, _Lately]:
        """By lead of an update. Most updates of a recording's first beats are not `on_time`."""
        streams, columns = cells
        waves = timeline.beats.waves[streams[on_time], columns[on_time]]
        rows = np.flatnonzero(on_time.repeat(waves.shape[2]))
        waves = waves.swapaxes(1, 2).reshape(-1, self._refresh, WINDOW)
        qrs = _unit(waves[..., slice(*self._settings.qrs)])
        widths = np.median(_width(qrs), axis=1)
        return dict(zip(rows.tolist(), map(_Lately, waves, qrs, widths.tolist()), strict=True))

    def _candidates(self, own: FreezeState, fresh: Templates, fresh_rr_s: Array) -> _Candidates:
        waves = np.vstack([one.wave.reshape(-1, WINDOW) for one in (own, fresh)])
        spreads = np.vstack([one.spread.reshape(-1, STRETCHES) for one in (own, fresh)])
        rr_s = np.append(own.rr_s, fresh_rr_s).tolist()
        qrs = _unit(waves[:, slice(*self._settings.qrs)])
        return _Candidates(waves, spreads, rr_s, qrs, _width(qrs).tolist())

    def _choose(
        self, lead: _Lead, row: int, valid: bool, lately: _Lately | None, usual: _Candidates
    ) -> int:
        """The row to use in place of `row`."""
        if lately and lead.kept and self._is_run(lead, lately, usual.rr_s[row], usual):
            lead.frozen = self._run_lasts
        elif lately:
            lead.frozen = max(lead.frozen - 1, 0)
        if lead.kept and (lead.frozen or not valid):
            return lead.kept[0]
        if valid and (lately or not lead.kept):
            lead.kept = [*lead.kept, row][-self._settings.updates_back :]
        return row

    def _is_run(self, lead: _Lead, lately: _Lately, rr_s: float, usual: _Candidates) -> bool:
        settings = self._settings
        anchor = lead.kept[0]
        foreign = np.count_nonzero(lately.qrs @ usual.qrs[anchor] < settings.likeness)
        if foreign < settings.share * self._refresh:
            lead.slow_beats = 0
            return False
        wide = lately.width > settings.wider * usual.width[anchor]
        if rr_s < settings.fast_s:
            return wide or rr_s * settings.faster < usual.rr_s[anchor]
        lead.slow_beats += self._refresh
        if not wide or lead.slow_beats > settings.slow_beats:
            return False
        p_wave = slice(*settings.p_wave)
        own = _unit(np.median(lately.waves[:, p_wave], axis=0))
        return bool(own @ _unit(usual.wave[anchor, p_wave]) < settings.p_wave_likeness)

    def _stored(
        self, state: FreezeState, streams: Array, leads: list[_Lead], usual: _Candidates
    ) -> FreezeState:
        room = self._settings.updates_back
        kept = np.array([lead.kept + [0] * (room - len(lead.kept)) for lead in leads])
        filled = np.arange(room) < np.array([[len(lead.kept)] for lead in leads])
        values = (
            usual.wave[kept] * filled[..., None],  # an empty place holds nothing of another stream
            usual.spread[kept] * filled[..., None],
            np.array(usual.rr_s)[kept] * filled,
            filled.sum(axis=1),
            np.array([lead.frozen for lead in leads]),
            np.array([lead.slow_beats for lead in leads]),
        )
        state = FreezeState._make(column.copy() for column in state)
        for column, new in zip(state, values, strict=True):
            column[streams] = new.reshape(-1, *column.shape[1:])
        return state

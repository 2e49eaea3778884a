"""The stage of beats: each among those before it. Arrays are (row, beat, feature).

A first opinion on each beat decides how far it counts towards the usual beat, and tells later
beats of the same shape what this one seemed to be. It weighs a beat's own parts, and is none.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from protoserve.ecg.annotations import LABELS
from protoserve.ecg.network.shapes import SIGNAL, TRACE_CELLS, VIEW, VIEW_STEPS
from protoserve.kinds.beat import FS, HISTORY, STRETCHES, WINDOW
from protoserve.kinds.beat_parts import CONTEXT, EDGES
from protoserve_training.ecg.network import features
from protoserve_training.ecg.network.layers import mlp
from protoserve_training.ecg.network.past import Past, weighted_mean
from protoserve_training.ecg.network.rhythm import Rhythm, RhythmInputs, RhythmStage
from protoserve_training.models.named_parts import NamedParts

_CELLS, _VIEWS = len(TRACE_CELLS), len(VIEW_STEPS) * (VIEW + SIGNAL)
_SHORTEST_S, _LONGEST_S, _DEFAULT_S = 0.15, 3.0, 0.8
_USUAL_RATE, _INTERVAL_RATE = 1 / 12, 1 / 40  # by which a beat moves the running means
_LEAST_USUAL = 0.001  # that any beat counts, so that a lasting change becomes usual in the end
_NEW = 6  # beats that settle what a shape is
_LEAST_SAY, _P_WAVE_SAY, _OWN_SAY = 0.03, 0.2, 4  # that later ones have
_NARROW_MS, _NARROW_DOUBT_MS, _NARROW_RUN = 122, 5, 4  # and beats in a row
_NARROW_RATE, _RARELY = 1 / 1000, 0.005  # by which a beat moves their share, and a share
_SUREST = 6  # logit
_P_WAVE, _QRS = slice(10, 36), slice(36, 66)  # of a cut beat, for finding those like it
_ALIKE = 0.03, 0.15  # squared distances, of the shapes' own sizes
_KIN = 6  # figures for each of those
_CONTRAST = 5  # figures that set a beat against those of other shapes
_P_WAVE_CELLS = slice(-13, -3)  # of the trace, where a beat's own P wave lies
# From a beat's centre, in samples: where P starts and ends, the QRS starts and ends, and T ends.
_TYPICAL_BOUNDS = -27.0, -14.0, -6.0, 6.0, 42.0
_HIDDEN = 64


class BeatInputs(NamedTuple):
    waves: Tensor  # WINDOW samples
    traces: Tensor  # for each of TRACE_CELLS, the probabilities of a P wave and of a blocked one
    views: Tensor  # the trunk's, at each of VIEW_STEPS
    intervals_s: Tensor  # before and after it; 0 where unknown
    present: Tensor  # 1 where the lead is read


class InContext(NamedTuple):
    """The first five are fields of a cut beat."""

    usual: Tensor
    spread: Tensor
    intervals: Tensor
    usual_s: Tensor
    context: Tensor
    bounds: Tensor
    p_wave: Tensor  # the logit of its having one
    figures: Tensor  # as `beat_parts.FIGURES`
    opinion: Tensor  # logits by class
    ordinary: Tensor  # the logit of its counting towards the usual beat
    trust: Tensor  # this lead's say against another's
    rhythm: Rhythm
    history: Tensor
    sums: Tensor


def _intervals(past: Past, measured_s: Tensor) -> tuple[Tensor, Tensor]:
    """The last HISTORY and the next, with the mean interval for any that is not known; and that."""
    known_s = measured_s.clamp(_SHORTEST_S, _LONGEST_S) * (measured_s > 0)
    before_s, after_s = known_s.split(1, dim=2)
    mean_s = past.running(past.fading(_INTERVAL_RATE * (before_s > 0)), before_s, _DEFAULT_S)
    every_s = torch.cat([past.windows(past.extended(before_s)[..., 0]), after_s], dim=2)
    return torch.where(every_s > 0, every_s, mean_s), mean_s


def _likeness(past: Past, shapes: Tensor, least_energy: Tensor | float) -> list[Tensor]:
    """(row, beat, HISTORY + beat): how like each of the beats before it is, on two scales."""
    every = past.extended(shapes)
    energy = every.square().sum(dim=2, keepdim=True)
    both = energy[:, HISTORY:] + energy.transpose(1, 2)
    apart = (both - 2 * shapes @ every.transpose(1, 2)).relu()
    distances = apart / (both + least_energy).clamp(min=1e-35)
    return [past.recent(1, HISTORY) / (1 + (distances / alike).square()) for alike in _ALIKE]


def _kin(past: Past, likeness: Tensor, values: Tensor) -> Tensor:
    """How common the beats like this one are, and what those are like."""
    count = past.recent(1, HISTORY).sum(dim=2, keepdim=True) + 1
    common = ((likeness.sum(dim=2, keepdim=True) / count).clamp(max=0.5) + 0.02).log() / 2 + 1
    lately = [(likeness * past.recent(back, back)).sum(dim=2, keepdim=True) for back in (1, 2)]
    return torch.cat([common, *lately, weighted_mean(likeness, values, doubt=0.5)], dim=2)


def _contrast(past: Past, likeness: Tensor, measured: Tensor) -> Tensor:
    """Its width and P wave, and how they differ from those of the beats that are unlike it."""
    own = torch.cat([(measured[..., :1] - 100) / 25, 2 * measured[..., 1:]], dim=2)
    unlike = (past.recent(1, HISTORY) - likeness).square()
    others = weighted_mean(unlike, past.extended(own), doubt=1)
    count = unlike.sum(dim=2, keepdim=True)
    return torch.cat([own, own * count / (count + 1) - others], dim=2)


def _widened(past: Past, width_ms: Tensor) -> Tensor:
    """1 for a wide beat of a heart that had narrow ones in the last quarter of an hour or so."""
    narrow = ((_NARROW_MS - width_ms) / _NARROW_DOUBT_MS).sigmoid()
    in_a_row = past.recent(0, _NARROW_RUN - 1) @ past.extended(narrow) / _NARROW_RUN
    rates = torch.full_like(narrow, _NARROW_RATE)
    share = past.running(past.fading(rates), in_a_row**12, 0)
    return (1 - narrow) * share / (share + _RARELY)


def _ventricular(
    past: Past, likeness: Tensor, opinion: Tensor, p_wave: Tensor, widened: Tensor
) -> Tensor:
    """The logit that a beat's shape is a V beat's, as it seemed while that shape was new.

    So a long VT does not become the usual beat. A beat speaks more for itself if it has a P wave,
    if it is no wider than this heart's beats were, or if it is wider and plainly V.
    """
    chance = opinion.softmax(dim=2)[..., LABELS.index("V"), None]
    own = ((chance + 1e-6) / (1 - chance + 1e-6)).log().clamp(-_SUREST, _SUREST)
    news = (_NEW - likeness.sum(dim=2, keepdim=True)).relu()
    for_itself = (1 - widened) ** 4 + widened * chance**4
    say = _LEAST_SAY + _P_WAVE_SAY * p_wave**4 + _OWN_SAY * for_itself
    return past.inherited(likeness, own, news + say)


def _padded(*columns: Tensor) -> Tensor:
    row = torch.cat(columns, dim=2)
    return functional.pad(row, (0, CONTEXT - row.shape[2]))


class Context(nn.Module):
    typical_bounds: Tensor

    def __init__(self, rhythm_head: NamedParts) -> None:
        super().__init__()
        timing = features.TIMING_FEATURES + features.EARLIER_FEATURES
        seen = WINDOW + _CELLS + _VIEWS + timing + 3 * _KIN + _CONTRAST
        self.first_look = nn.Sequential(mlp(seen, _HIDDEN, _HIDDEN), nn.ReLU())
        self.opinion = nn.Linear(_HIDDEN, len(LABELS) + 2)
        self.weighing = nn.Linear(_HIDDEN, CONTEXT)
        self.calipers = mlp(2 * WINDOW - 1 + 16 + VIEW, 96, 48, len(_TYPICAL_BOUNDS) + 1)
        self.atria = mlp(2 * _CELLS + VIEW, 48, CONTEXT - _KIN - 2)
        self.rhythm = RhythmStage(rhythm_head, timing, CONTEXT + 2 * EDGES[1] + 4, 2 * _KIN + 10)
        self.register_buffer("typical_bounds", torch.tensor(_TYPICAL_BOUNDS), persistent=False)

    def _measure(self, upright: Tensor, p_trace: Tensor, view: Tensor) -> tuple[Tensor, Tensor]:
        slopes = (upright[..., 1:] - upright[..., :-1]).abs()
        seen = [features.compress(upright), 3 * slopes / (0.04 + slopes) - 1]
        found = self.calipers(torch.cat([*seen, 3 * p_trace[..., -16:], view], dim=2))
        return self.typical_bounds * (1 + found[..., 1:] / 4), found[..., :1]

    def forward(
        self, beats: BeatInputs, history: Tensor | None = None, sums: Tensor | None = None
    ) -> InContext:
        past, waves = Past(beats.present, history, sums), beats.waves
        p_trace, blocked_trace = beats.traces.unflatten(2, (-1, 2)).unbind(dim=3)
        between, at_qrs = beats.views.chunk(len(VIEW_STEPS), dim=2)
        intervals_s, mean_s = _intervals(past, beats.intervals_s)
        timing = features.timing_features(intervals_s)
        earlier = features.earlier_features(intervals_s)
        upright = features.scaled(waves, features.gain_of(waves))
        bounds, p_wave = self._measure(upright, p_trace, at_qrs[..., :VIEW])
        width = (bounds[..., 3:4] - bounds[..., 2:3]).detach().clamp(min=2)
        measured = torch.cat([width * 1000 / FS, p_wave.detach().sigmoid()], dim=2)

        p_peak = 2 * p_trace[..., _P_WAVE_CELLS].amax(dim=2, keepdim=True)
        habits = past.extended(torch.cat([timing[..., 2:4], p_peak], dim=2))
        like_qrs = _likeness(past, waves[..., _QRS], 0)
        p_waves = waves[..., _P_WAVE] - waves[..., _P_WAVE].mean(dim=2, keepdim=True)
        faint = 1e-3 * waves[..., _QRS].square().sum(dim=2, keepdim=True)
        qrs_kin = torch.cat([_kin(past, likeness, habits) for likeness in like_qrs], dim=2)
        p_kin = _kin(past, _likeness(past, p_waves, faint)[-1], habits)

        seen = [features.compress(upright), 3 * p_trace, beats.views, timing, earlier]
        contrast = _contrast(past, like_qrs[-1], measured)
        widened = _widened(past, measured[..., :1])
        look = self.first_look(torch.cat([*seen, qrs_kin, p_kin, contrast, 3 * widened], dim=2))
        opinion, ordinary, trust = self.opinion(look).split([len(LABELS), 1, 1], dim=2)
        opinions = past.extended(opinion.detach().softmax(dim=2))

        alike = like_qrs[-1] * (like_qrs[-1] > 0.2)
        ventricular = _ventricular(past, alike, opinion.detach(), measured[..., 1:], widened)
        counts = ordinary.sigmoid().square() * (-ventricular).sigmoid() ** 4
        counts = (counts + _LEAST_USUAL) * beats.present
        weights = past.fading(_USUAL_RATE * counts)
        own = torch.cat([waves, intervals_s[..., -2:-1], measured], dim=2)
        usual, sinus_s, usual_measured = past.running(weights, own, own).split([WINDOW, 1, 2], 2)
        strays = (waves - usual.detach()).abs().unflatten(2, (STRETCHES, -1)).mean(dim=3)
        spread = past.running(weights.detach(), strays, strays)

        widths = (torch.cat([measured[..., :1], usual_measured[..., :1]], dim=2) - 100) / 40
        p_presence = torch.cat([measured[..., 1:], usual_measured[..., 1:]], dim=2)
        activity = torch.cat([3 * p_trace, 3 * blocked_trace, between[..., :VIEW]], dim=2)
        atria = _padded(self.atria(activity), p_kin, p_presence)
        kin_opinion = 3 * weighted_mean(like_qrs[-1], opinions, doubt=0.5)
        last_opinions = [3 * past.recent(back, back) @ opinions for back in (1, 2)]
        neighbours = _padded(*last_opinions, 3 * weighted_mean(past.recent(1, 8), opinions))
        context = [
            atria,
            _padded(qrs_kin, kin_opinion, widths, ventricular / 3),
            neighbours,
            self.weighing(look),
        ]

        gain = features.gain_of(usual).detach()
        before_qrs = [features.scaled(one[..., : EDGES[1]], gain) for one in (usual, waves - usual)]
        unrest = (features.scaled(spread[..., :4], gain.abs()) / 0.02 + 0.2).log() / 2
        complexes = [qrs_kin, 3 * opinions[:, HISTORY:], widths, at_qrs[..., -2:], ventricular / 3]
        inputs = RhythmInputs(
            torch.cat([timing, earlier], dim=2),
            torch.cat([atria, *map(features.compress, before_qrs), unrest], dim=2),
            torch.cat(complexes, dim=2),
            intervals_s,
            at_qrs[..., VIEW : VIEW + 1],
            measured,
            blocked_trace.amax(dim=2, keepdim=True),
        )
        rhythm = self.rhythm(past, inputs)
        bounds_ms = bounds * 1000 / FS
        spans_ms = bounds_ms[..., 2::2] - bounds_ms[..., 0:3:2]  # PR and QT
        return InContext(
            *(usual, spread, intervals_s, torch.cat([mean_s, sinus_s], dim=2)),
            *(torch.cat(context, dim=2), bounds, p_wave[..., 0]),
            torch.cat([measured, usual_measured, spans_ms], dim=2),
            *(opinion, ordinary[..., 0], trust[..., 0], rhythm, *past.state()),
        )

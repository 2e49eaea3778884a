"""The losses of the whole ECG network, over partial labels.

Each answer is judged twice: from one lead alone, and from both leads by their trust.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from protoserve.ecg.network.shapes import CELL
from protoserve.ecg.signal.frames import FRAME
from protoserve.kinds.beat import FS
from protoserve_training.ecg.data import segments as label
from protoserve_training.ecg.data.augmenting import IF_IT_ERRS
from protoserve_training.ecg.data.batches import Labelled
from protoserve_training.ecg.found_beats import (
    MOST_READ,
    FoundBeats,
    beats_in,
    fused,
    gathered,
    judged_of,
)
from protoserve_training.ecg.network.context import InContext
from protoserve_training.ecg.network.layers import nearby_max
from protoserve_training.ecg.network.trunk import Seen, peaks_of
from protoserve_training.ecg.network.whole import EcgNetwork, around_of

Losses = dict[str, Tensor]
_MATCH = 4  # cells, within which a peak is a beat's
_ERROR_REACH = 2  # frames, on each side of a wrong peak, that should have been unreadable
_S_WEIGHT = 1.2
_ERROR_WEIGHT = 2.0  # a wrong beat costs more than the seconds that are given up for it
_WITHOUT_CONTEXT = 0.05  # of the beats, so that one that a user has cut can be labelled too
_WIDE = 0.125 * FS  # samples, that a V beat's QRS should reach
_LONELY, _LONELY_WEIGHT = 5, 3  # frames on each side without a beat: one error there splits a pause
_HELD = 3  # beats of the class that a recording is known to hold


def _mean(losses: Tensor, weights: Tensor, doubt: float = 10) -> Tensor:
    """With few labels in a batch, each counts for no more than one of `doubt`."""
    return (losses * weights).sum() / (weights.sum() + doubt)


def _binary(logits: Tensor, targets: Tensor, weights: Tensor, doubt: float = 10) -> Tensor:
    losses = functional.binary_cross_entropy_with_logits(logits, targets.float(), reduction="none")
    return _mean(losses, weights, doubt)


def _among(logits: Tensor, allowed: Tensor) -> Tensor:
    """The surprise at its being one of the allowed classes. It is bounded, since labels err."""
    bits = (allowed[..., None] >> torch.arange(logits.shape[-1], device=logits.device)) & 1
    return -((logits.softmax(dim=-1) * bits).sum(dim=-1) + 1e-4).log()


def _per_sample(by_frame: Tensor, count: int = FRAME) -> Tensor:
    return by_frame.float().repeat_interleave(count, dim=1)


def _any_of(flags: Tensor, count: int) -> Tensor:
    return torch.unflatten(flags.float(), 1, (-1, count)).amax(dim=2)


def _unmatched(peaks: Tensor, others: Tensor) -> Tensor:
    return peaks & (nearby_max(others.float(), _MATCH, _MATCH) == 0)


def _noise_loss(seen: Seen, batch: Labelled, true: Tensor, weights: Tensor) -> Tensor:
    found = peaks_of(seen.qrs.detach()) >= 0
    errors = (
        _any_of(_unmatched(true, found) | _unmatched(found, true), FRAME // CELL)
        * batch.beats_known
    )
    errs = nearby_max(errors, _ERROR_REACH, _ERROR_REACH)
    depends = batch.noise == IF_IT_ERRS
    known = torch.where(depends, batch.beats_known > 0, batch.noise >= 0)
    return _binary(
        seen.noise,
        torch.where(depends, errs, batch.noise == 1),
        known * torch.where(depends & (errs > 0), _ERROR_WEIGHT, weights),
    )


def _trunk_losses(seen: Seen, batch: Labelled) -> tuple[Losses, Tensor]:
    """With the samples at which both leads together find a beat that is none."""
    true = _any_of(batch.qrs > 0.98, CELL) > 0
    either = batch.shown | batch.shown[batch.partner]
    clear = (batch.shown & (batch.noise != 1)) + 0.15 * (batch.shown & (batch.noise == 1))
    lonely = nearby_max(_any_of(true, FRAME // CELL), _LONELY, _LONELY) == 0
    weights = torch.where(lonely & (batch.beats_known > 0), _LONELY_WEIGHT, 1)
    alone = clear * weights + 0.5 * ~either
    qrs = fused(seen.qrs, _per_sample(seen.trust, CELL), batch.partner)
    plain = _any_of(batch.qrs > 0.1, FRAME)
    p_known = _per_sample(batch.p_known * clear, FRAME // CELL)
    no_block = (batch.rhythm & label.BLOCK == 0) * clear
    vf = fused(seen.vf, seen.trust[:, :: FRAME // CELL, None], batch.partner)
    may_be_dangerous = batch.waves & ~label.ORGANISED > 0
    either_kind = batch.waves | may_be_dangerous * (label.VT_WAVES | label.VF_WAVES)
    waves_weight = torch.where(batch.waves == label.ORGANISED, weights.sqrt(), clear)

    def waves_loss(logits: Tensor) -> Tensor:
        losses = _among(logits, either_kind) + 0.3 * _among(logits, batch.waves)
        return _mean(losses, waves_weight)

    losses = {
        "qrs": 3 * _binary(seen.qrs, batch.qrs, _per_sample(batch.beats_known * alone))
        + 3 * _binary(qrs, batch.qrs, _per_sample(batch.beats_known)),
        "plain": 0.4 * _binary(seen.plain_qrs, plain, batch.beats_known * alone),
        "noise": 0.75 * _noise_loss(seen, batch, true, weights)
        + 1 * _binary(seen.fast, batch.fast == 1, batch.fast >= 0),
        "p": 1.5 * _binary(seen.p_wave, batch.p_peaks, p_known, doubt=1000),
        "blocked": 4
        * _binary(
            seen.blocked, batch.blocked, p_known.maximum(_per_sample(no_block, FRAME // CELL))
        ),
        "waves": 0.7 * (waves_loss(seen.vf) + waves_loss(vf)),
    }
    peaks = peaks_of(qrs.detach())
    false = _unmatched(peaks >= 0, true) & (_per_sample(batch.beats_known, FRAME // CELL) > 0)
    at_peak = peaks[..., None] == torch.arange(CELL, device=peaks.device)
    return losses, (false[..., None] & at_peak).flatten(1)


def _wave_losses(found: InContext, beats: FoundBeats, batch: Labelled, classes: Tensor) -> Tensor:
    present = judged_of(beats.inputs.present)
    bounds = gathered(batch.bounds, beats.numbers[..., None]) - beats.centres[..., None]
    off = (judged_of(found.bounds) - bounds.nan_to_num()).abs()
    width = judged_of(found.bounds[..., 3] - found.bounds[..., 2])
    true_width = bounds[..., 3] - bounds[..., 2]
    p_wave = batch.p_wave.gather(1, beats.numbers)
    return (
        0.1 * _mean(off * off.new_tensor([0.5, 0.3, 1.6, 1.6, 0.3]), present * ~bounds.isnan(), 100)
        + 0.04
        * _mean((width - true_width.nan_to_num()).abs(), present[..., 0] * ~true_width.isnan(), 20)
        + 0.003 * _mean((_WIDE - width).relu(), present[..., 0] * (classes == label.V), 40)
        + 0.15 * _binary(judged_of(found.p_wave), p_wave == 1, present[..., 0] * (p_wave >= 0))
    )


def _whole_strip_losses(
    logits: Tensor, rhythms: Tensor, present: Tensor, batch: Labelled
) -> Tensor:
    """Of what is known of a strip, and of none of its beats."""
    rows = torch.arange(len(present), device=present.device)
    held = (logits.softmax(dim=2)[rows, :, batch.holds] * present).topk(_HELD).values
    counts = present.sum(dim=1)
    votes = (rhythms.softmax(dim=2)[rows, :, batch.verdict] * present).sum(dim=1) / (counts + 1e-3)
    usable = (counts > _HELD) & (present[:, -1] * (counts >= MOST_READ) == 0)
    holding = -(held + 0.02).log().mean(dim=1) * (batch.holds >= 0) * usable
    voting = -(votes + 0.02).log() * (batch.verdict >= 0) * (counts > _HELD)
    return 0.1 * holding.mean() + 0.35 * voting.mean()


def _beat_losses(network: EcgNetwork, beats: FoundBeats, batch: Labelled) -> Losses:
    found = network.context(beats.inputs)
    present = judged_of(beats.inputs.present)[..., 0]
    trust = (judged_of(found.trust) - 20 * (1 - present))[..., None]
    either = present.maximum(present[batch.partner])
    own_rhythm = judged_of(found.rhythm.logits)
    rhythm = fused(own_rhythm, trust, batch.partner)

    feed = {name: judged_of(getattr(found, name)) for name in InContext._fields[:5]}
    feed |= {"wave": judged_of(beats.inputs.waves), "rhythms": around_of(rhythm)}
    feed["context"] = feed["context"] * (torch.rand_like(trust) > _WITHOUT_CONTEXT)
    head = network.beat_head
    elements = head.features({name: one.flatten(0, 1) for name, one in feed.items()})["elements"]
    own = head.logits_of(elements.unflatten(0, present.shape))
    logits = fused(own, trust, batch.partner)

    classes, rhythms = batch.classes.gather(1, beats.numbers), batch.rhythm.gather(1, beats.frames)
    weights = torch.where(classes == label.S, _S_WEIGHT, 1)
    ordinary, odd = (classes & ~kinds == 0 for kinds in (label.N | label.Q, ~(label.N | label.Q)))
    odd |= beats.numbers == 0
    fresh = present * beats.is_fresh  # a first opinion cannot know how a long run began
    kinds = batch.kind.gather(1, beats.frames)
    wrong_kind = _among(judged_of(found.rhythm.kinds), 1 << kinds.clamp(min=0))

    def twice(alone: Tensor, together: Tensor, allowed: Tensor, weight: Tensor | float) -> Tensor:
        first = _mean(_among(alone, allowed), weight * present)
        return first + _mean(_among(together, allowed), weight * either)

    return {
        "beats": 1.5 * twice(own, logits, classes, weights),
        "opinion": 0.7 * _mean(_among(judged_of(found.opinion), classes), weights * fresh)
        + 0.3 * _binary(judged_of(found.ordinary), ~odd, fresh * (ordinary | odd)),
        "rhythm": 0.5 * twice(own_rhythm, rhythm, rhythms, 1),
        "kind": 0.05 * _mean(wrong_kind, present * (kinds >= 0), 40),
        "bounds": _wave_losses(found, beats, batch, classes),
        "strips": _whole_strip_losses(logits, rhythm, either, batch),
    }


class EcgObjective(nn.Module):
    def __init__(self, network: EcgNetwork, with_beats: bool) -> None:
        super().__init__()
        self.network, self.with_beats = network, with_beats

    def losses(self, **arrays: Tensor) -> Losses:
        batch = Labelled(**arrays)
        # The network is too small to gain by mixed precision, and its signal needs float32.
        with torch.autocast(batch.samples.device.type, enabled=False):
            seen = self.network.trunk(batch.samples, batch.memory)
            losses, false = _trunk_losses(seen, batch)
            if self.with_beats:
                losses |= _beat_losses(
                    self.network, beats_in(self.network, seen, batch, false), batch
                )
        return losses

    def forward(self, **arrays: Tensor) -> Tensor:
        return torch.stack(list(self.losses(**arrays).values())).sum()

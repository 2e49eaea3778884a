"""The losses of the whole ECG network, over partial labels.

Each answer is judged twice: from one lead alone, and from both leads by their trust.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from protoserve.ecg.network import shapes
from protoserve.ecg.network.shapes import CELL, STEP
from protoserve.ecg.signal.frames import FRAME
from protoserve.kinds.beat import FS, HISTORY
from protoserve_training.ecg.data import segments as label
from protoserve_training.ecg.data.augmenting import IF_IT_ERRS
from protoserve_training.ecg.data.batches import Labelled
from protoserve_training.ecg.network.context import BeatInputs, InContext
from protoserve_training.ecg.network.layers import nearby_max
from protoserve_training.ecg.network.trunk import Seen, peaks_of
from protoserve_training.ecg.network.whole import EcgNetwork, around_of, traces_of, views_of
from protoserve_training.ecg.stage_files import pipeline

Losses = dict[str, Tensor]
_PIPELINE = pipeline()
_MOST_READ = 48  # beats of a strip
_MATCH = 4  # cells, within which a peak is a beat's
_ERROR_REACH = 2  # frames, on each side of a wrong peak, that should have been unreadable
_S_WEIGHT = 1.2
_ERROR_WEIGHT = 2.0  # a wrong beat costs more than the seconds that are given up for it
_WITHOUT_CONTEXT = 0.05  # of the beats, so that one that a user has cut can be labelled too
_WIDE = 0.125 * FS  # samples, that a V beat's QRS should reach
_LONELY, _LONELY_WEIGHT = 5, 3  # frames on each side without a beat: one error there splits a pause
_SHORTEST_RUN, _PROLONGED = 5, 0.6  # V beats that end a strip, and the share of those that go on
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


def _fused(logits: Tensor, trust: Tensor, partner: Tensor) -> Tensor:
    other = (trust[partner] - trust).sigmoid()
    return logits + other * (logits[partner] - logits)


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
    qrs = _fused(seen.qrs, _per_sample(seen.trust, CELL), batch.partner)
    plain = _any_of(batch.qrs > 0.1, FRAME)
    p_known = _per_sample(batch.p_known * clear, FRAME // CELL)
    no_block = (batch.rhythm & label.BLOCK == 0) * clear
    vf = _fused(seen.vf, seen.trust[:, :: FRAME // CELL, None], batch.partner)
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


class FoundBeats(NamedTuple):
    """(row, beat). The first few are there twice, since they stand in for a past."""

    inputs: BeatInputs
    numbers: Tensor  # places in the batch's table of beats
    frames: Tensor
    centres: Tensor
    is_fresh: Tensor  # false once a repeated run has filled the beats' past


def _gathered(steps: Tensor, places: Tensor) -> Tensor:
    """(row, step, ...) at (row, beat, place) to (row, beat, feature)."""
    rows = torch.arange(len(steps), device=steps.device)[:, None, None]
    return steps[rows, places.clamp(0, steps.shape[1] - 1)].flatten(2)


def _intervals_s(centres: Tensor, exists: Tensor, dark_so_far: Tensor) -> Tensor:
    """Before and after each, as scoring measures them."""
    linked = exists[:, 1:] & (dark_so_far.diff(dim=1) == 0)
    gaps_s = centres.diff(dim=1) / FS * linked
    after_s = gaps_s.clamp(max=_PIPELINE.longest_next_s)
    return torch.stack([functional.pad(gaps_s, (1, 0)), functional.pad(after_s, (0, 1))], dim=2)


def _order(exists: Tensor, early: Tensor, is_v: Tensor, partner: Tensor) -> Tensor:
    """(row, beat): the beats that stand in for a past, and then those that are judged.

    A strip is too short for a sustained VT, so a run of V beats at its end may be repeated.
    """
    ranks = torch.arange(exists.shape[1], device=exists.device)
    count = exists.sum(dim=1, keepdim=True)
    onset = ((ranks + 1) * (exists & ~is_v)).amax(dim=1, keepdim=True)
    run = count - onset
    drawn = torch.rand(count.shape, device=exists.device)[partner.minimum(partner[partner])]
    prolonged = (run >= _SHORTEST_RUN) & (onset > 2) & (drawn < _PROLONGED)

    judged = ranks[:_MOST_READ]
    # The run's first and last beats have other intervals, and are not repeated.
    repeating = onset + (1 + (judged - 1) % (run - 2).clamp(min=1)) * (judged > 0)
    first = (count - _MOST_READ).clamp(min=0)
    primed = early.sum(dim=1, keepdim=True).clamp(1, shapes.PRIMING_BEATS).maximum(first)
    past = torch.where(prolonged, onset, primed) + ranks[: shapes.PRIMING_BEATS]
    own = torch.where(prolonged, repeating, first + judged)
    return torch.cat([past - shapes.PRIMING_BEATS, own], dim=1)


def beats_in(network: EcgNetwork, seen: Seen, batch: Labelled, false: Tensor) -> FoundBeats:
    numbers = torch.where(false, 0, batch.numbers)
    length, device = numbers.shape[1], numbers.device
    places = torch.where(numbers >= 0, torch.arange(length, device=device), length)
    places = places.topk(_MOST_READ + shapes.PRIMING_BEATS, largest=False).values
    exists, places = places < length, places.clamp(max=length - 1)
    frames = places // FRAME

    def at(steps: Tensor, size: int, offsets: range | tuple[int, ...]) -> Tensor:
        return _gathered(steps, places[..., None] // size + torch.tensor(offsets, device=device))

    around = at(batch.samples, 1, range(-shapes.CUT_BEFORE, shapes.CUT_AFTER))
    cut = network.cutting(around.flatten(0, 1))
    centres = places + cut.centres.view(places.shape)
    read = batch.shown & (batch.noise != 1)
    present = read.gather(1, frames) & exists
    trust = seen.trust.detach().gather(1, places // CELL) - 20 * ~present
    dark_so_far = (~(read | read[batch.partner])).cumsum(dim=1).gather(1, frames)
    inputs = BeatInputs(
        cut.waves.unflatten(0, places.shape),
        at(traces_of(seen), CELL, shapes.TRACE_CELLS),
        at(views_of(seen), STEP, shapes.VIEW_STEPS),
        _intervals_s(_fused(centres, trust, batch.partner), exists, dark_so_far),
        present.float()[..., None],
    )
    numbers = numbers.gather(1, places).clamp(min=0)
    early = exists & (places < _PIPELINE.warm_up_s * FS)
    order = _order(exists, early, batch.classes.gather(1, numbers) == label.V, batch.partner)
    ordered = (_gathered(one, order[..., None]) * (order >= 0)[..., None] for one in inputs)
    own = (one.gather(1, _own(order)) for one in (numbers, frames, centres))
    repeats = (_own(order).diff(dim=1) < 0).any(dim=1, keepdim=True)
    is_fresh = ~repeats | (torch.arange(_MOST_READ, device=device) < HISTORY // 2)
    return FoundBeats(BeatInputs._make(ordered), *own, is_fresh)


def _own(values: Tensor) -> Tensor:
    return values[:, shapes.PRIMING_BEATS :]


def _wave_losses(found: InContext, beats: FoundBeats, batch: Labelled, classes: Tensor) -> Tensor:
    present = _own(beats.inputs.present)
    bounds = _gathered(batch.bounds, beats.numbers[..., None]) - beats.centres[..., None]
    off = (_own(found.bounds) - bounds.nan_to_num()).abs()
    width = _own(found.bounds[..., 3] - found.bounds[..., 2])
    true_width = bounds[..., 3] - bounds[..., 2]
    p_wave = batch.p_wave.gather(1, beats.numbers)
    return (
        0.1 * _mean(off * off.new_tensor([0.5, 0.3, 1.6, 1.6, 0.3]), present * ~bounds.isnan(), 100)
        + 0.04
        * _mean((width - true_width.nan_to_num()).abs(), present[..., 0] * ~true_width.isnan(), 20)
        + 0.003 * _mean((_WIDE - width).relu(), present[..., 0] * (classes == label.V), 40)
        + 0.15 * _binary(_own(found.p_wave), p_wave == 1, present[..., 0] * (p_wave >= 0))
    )


def _whole_strip_losses(
    logits: Tensor, rhythms: Tensor, present: Tensor, batch: Labelled
) -> Tensor:
    """Of what is known of a strip, and of none of its beats."""
    rows = torch.arange(len(present), device=present.device)
    held = (logits.softmax(dim=2)[rows, :, batch.holds] * present).topk(_HELD).values
    counts = present.sum(dim=1)
    votes = (rhythms.softmax(dim=2)[rows, :, batch.verdict] * present).sum(dim=1) / (counts + 1e-3)
    usable = (counts > _HELD) & (present[:, -1] * (counts >= _MOST_READ) == 0)
    holding = -(held + 0.02).log().mean(dim=1) * (batch.holds >= 0) * usable
    voting = -(votes + 0.02).log() * (batch.verdict >= 0) * (counts > _HELD)
    return 0.1 * holding.mean() + 0.35 * voting.mean()


def _beat_losses(network: EcgNetwork, beats: FoundBeats, batch: Labelled) -> Losses:
    found = network.context(beats.inputs)
    present = _own(beats.inputs.present)[..., 0]
    trust = (_own(found.trust) - 20 * (1 - present))[..., None]
    either = present.maximum(present[batch.partner])
    own_rhythm = _own(found.rhythm.logits)
    rhythm = _fused(own_rhythm, trust, batch.partner)

    feed = {name: _own(getattr(found, name)) for name in InContext._fields[:5]}
    feed |= {"wave": _own(beats.inputs.waves), "rhythms": around_of(rhythm)}
    feed["context"] = feed["context"] * (torch.rand_like(trust) > _WITHOUT_CONTEXT)
    head = network.beat_head
    elements = head.features({name: one.flatten(0, 1) for name, one in feed.items()})["elements"]
    own = head.logits_of(elements.unflatten(0, present.shape))
    logits = _fused(own, trust, batch.partner)

    classes, rhythms = batch.classes.gather(1, beats.numbers), batch.rhythm.gather(1, beats.frames)
    weights = torch.where(classes == label.S, _S_WEIGHT, 1)
    ordinary, odd = (classes & ~kinds == 0 for kinds in (label.N | label.Q, ~(label.N | label.Q)))
    odd |= beats.numbers == 0
    fresh = present * beats.is_fresh  # a first opinion cannot know how a long run began
    kinds = batch.kind.gather(1, beats.frames)

    def twice(alone: Tensor, together: Tensor, allowed: Tensor, weight: Tensor | float) -> Tensor:
        first = _mean(_among(alone, allowed), weight * present)
        return first + _mean(_among(together, allowed), weight * either)

    return {
        "beats": 1.5 * twice(own, logits, classes, weights),
        "opinion": 0.7 * _mean(_among(_own(found.opinion), classes), weights * fresh)
        + 0.3 * _binary(_own(found.ordinary), ~odd, fresh * (ordinary | odd)),
        "rhythm": 0.5 * twice(own_rhythm, rhythm, rhythms, 1),
        "kind": 0.05
        * _mean(
            _among(_own(found.rhythm.kinds), 1 << kinds.clamp(min=0)), present * (kinds >= 0), 40
        ),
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

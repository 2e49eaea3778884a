"""The beats of a training batch, as scoring would hand them to the stage of beats."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from protoserve.ecg.network import shapes
from protoserve.ecg.network.shapes import CELL, STEP
from protoserve.ecg.signal.frames import FRAME
from protoserve.kinds.beat import FS, HISTORY
from protoserve_training.ecg.data import segments as label
from protoserve_training.ecg.data.batches import Labelled
from protoserve_training.ecg.network.context import BeatInputs
from protoserve_training.ecg.network.trunk import Seen
from protoserve_training.ecg.network.whole import EcgNetwork, traces_of, views_of
from protoserve_training.ecg.stage_files import pipeline

MOST_READ = 48  # beats of a strip
_SHORTEST_RUN, _PROLONGED = 5, 0.6  # V beats that end a strip, and the share of those that go on
_PIPELINE = pipeline()


def fused(logits: Tensor, trust: Tensor, partner: Tensor) -> Tensor:
    other = (trust[partner] - trust).sigmoid()
    return logits + other * (logits[partner] - logits)


class FoundBeats(NamedTuple):
    """(row, beat). The first few are there twice, since they stand in for a past."""

    inputs: BeatInputs
    numbers: Tensor  # places in the batch's table of beats
    frames: Tensor
    centres: Tensor
    is_fresh: Tensor  # false once a repeated run has filled the beats' past


def gathered(steps: Tensor, places: Tensor) -> Tensor:
    """(row, step, ...) at (row, beat, place) to (row, beat, feature)."""
    rows = torch.arange(len(steps), device=steps.device)[:, None, None]
    return steps[rows, places.clamp(0, steps.shape[1] - 1)].flatten(2)


def _intervals_s(centres: Tensor, exists: Tensor, dark_so_far: Tensor) -> Tensor:
    """Before and after each, as scoring measures them."""
    linked = exists[:, 1:] & (dark_so_far.diff(dim=1) == 0)
    gaps_s = centres.diff(dim=1) / FS * linked
    after_s = gaps_s.clamp(max=_PIPELINE.longest_next_s)
    return torch.stack([functional.pad(gaps_s, (1, 0)), functional.pad(after_s, (0, 1))], dim=2)


def order_of(exists: Tensor, early: Tensor, is_v: Tensor, partner: Tensor) -> Tensor:
    """(row, beat): the beats that stand in for a past, and then those that are judged.

    A strip is too short for a sustained VT, so a run of V beats at its end may be repeated.
    """
    ranks = torch.arange(exists.shape[1], device=exists.device)
    count = exists.sum(dim=1, keepdim=True)
    onset = ((ranks + 1) * (exists & ~is_v)).amax(dim=1, keepdim=True)
    run = count - onset
    drawn = torch.rand(count.shape, device=exists.device)[partner.minimum(partner[partner])]
    prolonged = (run >= _SHORTEST_RUN) & (onset > 2) & (drawn < _PROLONGED)

    judged = ranks[:MOST_READ]
    # The run's first and last beats have other intervals, and are not repeated.
    repeating = onset + (1 + (judged - 1) % (run - 2).clamp(min=1)) * (judged > 0)
    first = (count - MOST_READ).clamp(min=0)
    primed = early.sum(dim=1, keepdim=True).clamp(1, shapes.PRIMING_BEATS).maximum(first)
    past = torch.where(prolonged, onset, primed) + ranks[: shapes.PRIMING_BEATS]
    own = torch.where(prolonged, repeating, first + judged)
    return torch.cat([past - shapes.PRIMING_BEATS, own], dim=1)


def beats_in(network: EcgNetwork, seen: Seen, batch: Labelled, false: Tensor) -> FoundBeats:
    numbers = torch.where(false, 0, batch.numbers)
    length, device = numbers.shape[1], numbers.device
    places = torch.where(numbers >= 0, torch.arange(length, device=device), length)
    places = places.topk(MOST_READ + shapes.PRIMING_BEATS, largest=False).values
    exists, places = places < length, places.clamp(max=length - 1)
    frames = places // FRAME

    def at(steps: Tensor, size: int, offsets: range | tuple[int, ...]) -> Tensor:
        return gathered(steps, places[..., None] // size + torch.tensor(offsets, device=device))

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
        _intervals_s(fused(centres, trust, batch.partner), exists, dark_so_far),
        present.float()[..., None],
    )
    numbers = numbers.gather(1, places).clamp(min=0)
    early = exists & (places < _PIPELINE.warm_up_s * FS)
    order = order_of(exists, early, batch.classes.gather(1, numbers) == label.V, batch.partner)
    ordered = (gathered(one, order[..., None]) * (order >= 0)[..., None] for one in inputs)
    own = (one.gather(1, judged_of(order)) for one in (numbers, frames, centres))
    repeats = (judged_of(order).diff(dim=1) < 0).any(dim=1, keepdim=True)
    is_fresh = ~repeats | (torch.arange(MOST_READ, device=device) < HISTORY // 2)
    return FoundBeats(BeatInputs._make(ordered), *own, is_fresh)


def judged_of(values: Tensor) -> Tensor:
    return values[:, shapes.PRIMING_BEATS :]

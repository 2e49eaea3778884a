"""How large the signal is now, and how large the patient's QRS was when it was last seen.

The trunk reads slopes over the first, so units and gain drop out. The second moves only at sure
beats, so no length of silence wears it away, and the P waves of a standstill stay small.
"""

import torch
from torch import Tensor

from protoserve_training.ecg.network.layers import nearby_max, trailing_mean

_NEARBY = 5, 1  # frames back and ahead
_LATELY = 10  # frames
_TINY = 1e-20  # as a floor: the exporter drops the addition of so small a number
_DOUBLINGS = 19  # enough for the most frames that one call can have


def local_size(steepest: Tensor) -> Tensor:
    """(row, frame), from each frame's steepest slope. By roots, one giant wave moves it little."""
    nearby = nearby_max(steepest, *_NEARBY).sqrt()
    lately = trailing_mean(nearby[..., None], _LATELY)[..., 0]
    return ((nearby + lately) / 2).square().clamp(min=_TINY)


def remembered(before: Tensor, steepest: Tensor, rates: Tensor) -> Tensor:
    """(row, frame, 2): running means of the log slope and of 1, which go on from `before`.

    Each frame moves them by its rate. The recurrence is solved by doubling, to need no loop.
    """
    log_slopes = nearby_max(steepest, 1, 1).clamp(min=_TINY).log()
    added = rates[..., None] * torch.stack([log_slopes, torch.ones_like(log_slopes)], dim=2)
    sums = torch.cat([before[:, None], added], dim=1)
    kept = torch.cat([torch.zeros_like(rates[:, :1]), 1 - rates], dim=1)[..., None]
    frames = torch.arange(sums.shape[1], device=sums.device)
    exporting = torch.compiler.is_exporting()
    for doubling in range(_DOUBLINGS if exporting else len(frames).bit_length()):
        earlier = (frames - 2**doubling).clamp(min=0)
        sums = sums + kept * sums.index_select(1, earlier)
        kept = kept * kept.index_select(1, earlier)
    return sums[:, 1:]


def against_memory(sizes: Tensor, memory: Tensor) -> Tensor:
    """The log of `sizes` over the remembered size. It is 0 while nothing is remembered."""
    log_size, certainty = memory.unbind(dim=2)
    return certainty * sizes.clamp(min=_TINY).log() - log_size

"""The trunk: from one lead's signal to QRS complexes, P waves, noise and fibrillation."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from protoserve.ecg.network.shapes import CELL, CLOSEST, STEP, VIEW
from protoserve.ecg.signal.frames import FRAME
from protoserve.kinds.vf import TRAITS, VfSpec
from protoserve_training.ecg.network.fibrillation import VfTraits
from protoserve_training.ecg.network.layers import Block, mlp, nearby_max, signed_log, taps
from protoserve_training.ecg.network.size import against_memory, local_size, remembered
from protoserve_training.models.named_parts import NamedParts

_FINE, _COARSE = 32, 64  # widths of the layers over cells, and over steps
_SLOPE_LAGS, SIZE_LAG = (1, 8), 3
_SLOPE_GAIN = 12  # a P wave, a tenth of the QRS, then makes a feature of about 1
_SURE_LOGIT, _SIZE_RATE = 3, 0.15  # a surer beat moves the remembered size, by up to this share
_REFRACTORY = CLOSEST // CELL  # cells on each side of a beat, in which there is no other
_LATELY = (len(TRAITS) + 1) * VfSpec.features
_RARE = -3  # the logit that training starts from


class Seen(NamedTuple):
    """Logits, unless said. Every array's first axis is the row: one lead of one signal."""

    qrs: Tensor  # (sample,)
    p_wave: Tensor  # (cell,)
    blocked: Tensor  # (cell,): a P wave that is on time, and that no QRS follows
    trust: Tensor  # (cell,): this lead's say against another's
    noise: Tensor  # (frame,)
    fast: Tensor  # (frame,): beats too fast to follow
    plain_qrs: Tensor  # (frame,): a QRS by its shape alone, whatever its size
    view: Tensor  # (step, VIEW): features
    memory: Tensor  # (frame, 2): of the QRS's size
    shrinkage: Tensor  # (frame,): the log of the signal's size over that
    vf: Tensor  # (frame, class)
    vf_traits: Tensor  # (frame, part + 1, feature)
    vf_figures: Tensor  # (frame, figure)


def _slopes(samples: Tensor, lag: int) -> Tensor:
    return functional.pad(samples[:, lag:] - samples[:, :-lag], (lag, 0))


def peaks_of(qrs: Tensor) -> Tensor:
    """(row, cell): the sample within each at which a QRS peaks, or -1."""
    logits, places = qrs.unflatten(1, (-1, CELL)).max(dim=2)
    heights = logits.relu()
    earlier = functional.pad(nearby_max(heights, _REFRACTORY - 1, 0)[:, :-1], (1, 0))
    return torch.where(
        (heights > earlier) & (heights >= nearby_max(heights, 0, _REFRACTORY)), places, -1
    )


def _grouped(steps: Tensor, count: int) -> Tensor:
    return torch.unflatten(steps, 1, (-1, count)).flatten(2)


class Trunk(nn.Module):
    def __init__(self, vf_head: NamedParts) -> None:
        super().__init__()
        cells = STEP // CELL
        self.stem = nn.Linear(4 * CELL * len(_SLOPE_LAGS), _FINE)
        self.fine = Block(_FINE, 2)
        self.down = nn.Linear(cells * _FINE, _COARSE)
        self.by_shape = nn.Sequential(
            *(Block(_COARSE, apart) for apart in (1, 2, 4)), Block(_COARSE, 8, ahead=0)
        )
        self.plain_qrs = nn.Linear(2 * _COARSE, 1)
        self.sizes = mlp(3, 16, _COARSE)
        self.by_size = nn.Sequential(*(Block(_COARSE, apart, ahead=0) for apart in (3, 1)))
        self.norm = nn.LayerNorm(_COARSE)
        self.up = nn.Linear(_COARSE, cells * _FINE)
        self.top = Block(_FINE, 1)
        self.of_cells = nn.Linear(_FINE, CELL + 3)
        self.of_frames = mlp(2 * _COARSE + _LATELY, 48, 2)
        self.view = nn.Linear(_COARSE, VIEW)
        self.vf_traits = VfTraits(2 * _COARSE)
        self.vf_head = vf_head

    def forward(self, samples: Tensor, memory: Tensor, counted: Tensor | float = 1) -> Seen:
        """`memory` is (row, 2). It moves only in the frames that are `counted`."""
        by_frame = _slopes(samples, SIZE_LAG).unflatten(1, (-1, FRAME))
        steepest = by_frame.abs().amax(dim=2)  # (row, frame)
        size = local_size(steepest)
        slopes = torch.stack([_slopes(samples, lag) for lag in _SLOPE_LAGS], dim=2)
        slopes = _grouped(slopes, FRAME) * (_SLOPE_GAIN / size[..., None])
        cells = signed_log(slopes).unflatten(2, (FRAME // CELL, -1)).flatten(1, 2)

        fine = self.fine(self.stem(taps(cells, 4, ahead=1)))  # (row, cell, _FINE)
        coarse = self.by_shape(self.down(_grouped(fine, STEP // CELL)))  # (row, step, _COARSE)
        plain_qrs = self.plain_qrs(_grouped(coarse, FRAME // STEP))[..., 0].float()

        rates = _SIZE_RATE * (plain_qrs.detach() - _SURE_LOGIT).clamp(0, 1) * counted
        memory = remembered(memory, steepest, rates)
        logs = [against_memory(one, memory).clamp(-6, 3) for one in (size, steepest)]
        sizes = torch.stack([*logs, memory[..., 1]], dim=2)
        coarse = coarse.unflatten(1, (-1, FRAME // STEP)) + self.sizes(sizes)[:, :, None]
        coarse = self.norm(self.by_size(coarse.flatten(1, 2)))

        fine = self.top(fine + self.up(coarse).unflatten(2, (-1, _FINE)).flatten(1, 2))
        of_cells = self.of_cells(fine).float() + _RARE
        frames = _grouped(coarse, FRAME // STEP)
        traits, figures = self.vf_traits(frames, by_frame / size[..., None], sizes)
        # Noise is judged by the last seconds too, but it must not teach the reasons for VF.
        lately = traits[:, :, :-1].detach().flatten(2), traits[:, :, -1]
        noise, fast = (self.of_frames(torch.cat([frames, *lately], dim=2)).float() + _RARE).unbind(
            2
        )
        p_wave, blocked, trust = of_cells[..., CELL:].unbind(dim=2)
        return Seen(
            *(of_cells[..., :CELL].flatten(1), p_wave, blocked, trust, noise, fast, plain_qrs),
            *(self.view(coarse).float(), memory, logs[0]),
            *(self.vf_head.logits_of(traits), traits, figures),
        )

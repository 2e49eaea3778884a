"""The network as one module, and what its stages hand to one another."""

import torch
from torch import Tensor, nn

from protoserve.ecg.annotations import LABELS
from protoserve.ecg.network.shapes import CELL, STEP
from protoserve.ecg.signal.frames import FRAME
from protoserve.kinds import rhythm, vf
from protoserve.kinds.beat_parts import BeatPartsSpec
from protoserve_training.ecg.network.context import Context
from protoserve_training.ecg.network.cutting import Cutting
from protoserve_training.ecg.network.trunk import Seen, Trunk
from protoserve_training.models.named_parts import NamedParts
from protoserve_training.recipe import Parts

_LOGIT_SCALE = 4


def traces_of(seen: Seen) -> Tensor:
    """(row, cell, 2). What they mean stays fixed: the beats' losses do not reach them."""
    return torch.stack([seen.p_wave, seen.blocked], dim=2).detach().sigmoid()


def views_of(seen: Seen) -> Tensor:
    """(row, step, feature)"""
    against_organised = seen.vf[..., 1:] - seen.vf[..., :1]
    trust = seen.trust[:, :: FRAME // CELL, None]
    signal = torch.cat([seen.noise[..., None], trust, against_organised], dim=2)
    by_step = signal[:, :, None].expand(-1, -1, FRAME // STEP, -1).flatten(1, 2)
    return torch.cat([seen.view, (by_step.detach() / _LOGIT_SCALE).clamp(-3, 3)], dim=2)


def around_of(rhythm_logits: Tensor) -> Tensor:
    """The probabilities of VT and of AF, as a beat is told them."""
    chances = rhythm_logits.detach().softmax(dim=-1)
    return torch.stack([chances[..., rhythm.VT], chances[..., rhythm.AF]], dim=-1)


class EcgNetwork(nn.Module):
    def __init__(self, settings: Parts) -> None:
        super().__init__()
        small = settings.model_copy(update={"width": settings.width // 2})
        self.trunk = Trunk(NamedParts(small, vf.VfSpec(), len(vf.LABELS)))
        self.cutting = Cutting()
        self.context = Context(NamedParts(settings, rhythm.RhythmSpec(), len(rhythm.LABELS)))
        self.beat_head = NamedParts(settings, BeatPartsSpec(), len(LABELS))

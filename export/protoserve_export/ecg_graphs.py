"""The ECG network's stages as ONNX graphs, which also fuse the leads and pick the peaks."""

import math

import torch
from onnx import ModelProto
from torch import Tensor, nn
from torch.nn import functional

from protoserve.bundle.opening import CONTEXT, CUTTING, TRUNK
from protoserve.ecg.network import graphs, shapes
from protoserve.ecg.network.shapes import CELL
from protoserve.ecg.signal.frames import FRAME
from protoserve.kinds import vf
from protoserve.kinds.beat import HISTORY, WINDOW
from protoserve_export.tracing import trace
from protoserve_training.ecg.network.context import BeatInputs, Context
from protoserve_training.ecg.network.cutting import Cut
from protoserve_training.ecg.network.layers import nearby_max, trailing_mean
from protoserve_training.ecg.network.trunk import Trunk, peaks_of
from protoserve_training.ecg.network.whole import EcgNetwork, around_of, traces_of, views_of

_NO_SAY = 1e4  # taken off the trust of a lead that is not read
_QUIET = 0.25  # of the remembered size
_DECISIVE = 4  # how sharply VF is told from VT
_P_APART = 3  # cells on each side of a P wave, in which there is no other


def _p_marks(traces: Tensor) -> Tensor:
    p_wave, blocked = traces.unbind(dim=2)
    either = p_wave.maximum(blocked)
    is_peak = (either > 0.5) & (either >= nearby_max(either, _P_APART, _P_APART))
    return torch.where(
        is_peak, torch.where(2 * blocked > either, shapes.BLOCKED, shapes.CONDUCTED), 0
    )


def _centred_mean(logits: Tensor) -> Tensor:
    """Over each frame and its two neighbours."""
    return trailing_mean(functional.pad(logits, (0, 1))[..., None], 3)[:, 1:, 0]


class _TrunkGraph(nn.Module):
    def __init__(self, trunk: Trunk) -> None:
        super().__init__()
        self.trunk = trunk

    def forward(self, samples: Tensor, recorded: Tensor, memory: Tensor) -> tuple[Tensor, ...]:
        """`samples` is (stream, lead, frame, sample)."""

        def by_lead(rows: Tensor) -> Tensor:
            return torch.unflatten(rows, 0, samples.shape[:2])

        settled = torch.arange(samples.shape[2]) >= shapes.SETTLED
        counted = (recorded.flatten(0, 1) & settled).float()
        seen = self.trunk(samples.flatten(2).flatten(0, 1), memory.flatten(0, 1), counted)
        trust = by_lead(seen.trust).unflatten(2, (-1, FRAME // CELL))
        shares = (trust - _NO_SAY * (~recorded).float()[..., None]).softmax(dim=1)
        qrs = (by_lead(seen.qrs).unflatten(2, (-1, CELL)) * shares.flatten(2)[..., None]).sum(dim=1)
        waves = trailing_mean((by_lead(seen.vf) * shares[..., :1]).sum(dim=1), shapes.VF_FRAMES)
        danger = 1 - waves.softmax(dim=2)[..., vf.ORGANISED]
        of_vf = (_DECISIVE * (waves[..., vf.VF] - waves[..., vf.VT])).sigmoid()
        traces = traces_of(seen)
        of_each_lead = (
            *(_centred_mean(seen.noise).sigmoid(), _centred_mean(seen.fast) > 0),
            *(seen.shrinkage < math.log(_QUIET), _p_marks(traces), traces, views_of(seen)),
            *(seen.memory, seen.vf, seen.vf_traits, seen.vf_figures),
        )
        return peaks_of(qrs.flatten(1)), danger * of_vf, danger, *map(by_lead, of_each_lead)


class _ContextGraph(nn.Module):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context

    def forward(
        self, kept: Tensor, present: Tensor, intervals_s: Tensor, history: Tensor, sums: Tensor
    ) -> tuple[Tensor, ...]:
        """All are (stream, beat, lead, ...), but the intervals, which the leads share."""
        streams, _, leads = present.shape

        def as_rows(values: Tensor) -> Tensor:
            return values.transpose(1, 2).flatten(0, 1)

        def by_lead(rows: Tensor) -> Tensor:
            return torch.unflatten(rows, 0, (streams, leads)).transpose(1, 2)

        def in_each_lead(values: Tensor) -> Tensor:
            return values[:, :, None].expand(-1, -1, leads, -1)

        others = in_each_lead(intervals_s), present.float()[..., None]
        found = self.context(
            _inputs(as_rows(kept), *map(as_rows, others)), as_rows(history), as_rows(sums)
        )
        shares = (by_lead(found.trust) - _NO_SAY * (~present).float()).softmax(dim=2)
        logits, lasting = (
            in_each_lead((by_lead(one) * shares[..., None]).sum(dim=2)) for one in found.rhythm[:2]
        )
        return (
            *map(by_lead, (found.usual, found.spread, found.intervals, found.usual_s)),
            *(around_of(logits), by_lead(found.context), by_lead(found.figures), shares),
            *(logits.softmax(dim=3), lasting.softmax(dim=3)),
            *map(by_lead, (found.rhythm.logits, found.rhythm.traits, found.rhythm.figures)),
            *map(by_lead, (found.history, found.sums)),
        )


def _inputs(kept: Tensor, intervals_s: Tensor, present: Tensor) -> BeatInputs:
    traced = WINDOW + 2 * len(shapes.TRACE_CELLS)
    return BeatInputs(
        kept[..., :WINDOW], kept[..., WINDOW:traced], kept[..., traced:], intervals_s, present
    )


def _trunk_graph(trunk: Trunk) -> ModelProto:
    feed = {
        "samples": torch.zeros(2, 3, 64, FRAME),
        "recorded": torch.ones(2, 3, 64, dtype=torch.bool),
        "memory": torch.zeros(2, 3, 2),
    }
    axes = {name: dict(enumerate(["stream", "lead", "frame"])) for name in feed}
    del axes["memory"][2]
    return trace(_TrunkGraph(trunk), feed, axes, graphs.Seen._fields)


def _context_graph(context: Context) -> ModelProto:
    with torch.no_grad():
        found = context(_inputs(*(torch.ones(1, 1, width) for width in (shapes.KEPT, 2, 1))))
    feed = {
        "kept": torch.zeros(2, 5, 3, shapes.KEPT),
        "present": torch.ones(2, 5, 3, dtype=torch.bool),
        "intervals_s": torch.ones(2, 5, 2),
        "history": torch.zeros(2, HISTORY, 3, found.history.shape[2]),
        "sums": torch.zeros(2, 1, 3, found.sums.shape[2]),
    }
    axes = {name: dict(enumerate(["stream", "beat", "lead"])) for name in feed}
    del axes["intervals_s"][2], axes["history"][1], axes["sums"][1]
    return trace(_ContextGraph(context), feed, axes, graphs.InContext._fields)


def stage_graphs(network: EcgNetwork) -> dict[str, bytes]:
    """By their names in a bundle."""
    around = {"around": torch.zeros(3, shapes.CUT_BEFORE + shapes.CUT_AFTER)}
    traced = {
        TRUNK: _trunk_graph(network.trunk),
        CUTTING: trace(network.cutting, around, {"around": {0: "beat"}}, Cut._fields),
        CONTEXT: _context_graph(network.context),
    }
    return {name: graph.SerializeToString() for name, graph in traced.items()}

"""What a beat knows of those before it. Arrays are (row, beat, feature).

The state of a stream is a row of numbers for each of its last beats, and one of running sums.
Each stage takes its own columns of those, in the order in which the stages run.
"""

import torch
from torch import Tensor

from protoserve.ecg.network.shapes import AT_ONCE
from protoserve.kinds.beat import HISTORY


class Past:
    def __init__(self, present: Tensor, history: Tensor | None, sums: Tensor | None) -> None:
        """`present` is (row, beat, 1): 1 where the lead shows a beat. None is an empty past."""
        self._history, self._sums = history, sums
        self._new_history: list[Tensor] = []
        self._new_sums: list[Tensor] = []
        count = present.shape[1]
        columns = torch.arange(HISTORY + count, device=present.device)
        self._ages = (columns[HISTORY:, None] - columns).float()  # (beat, HISTORY + beat)
        self._places = columns[:count, None] + columns[: HISTORY + 1]
        self._present = self.extended(present).transpose(1, 2)
        self._recent: dict[tuple[int, int], Tensor] = {}

    def state(self) -> tuple[Tensor, Tensor]:
        """The history's new rows, and the sums after each new beat."""
        return torch.cat(self._new_history, dim=2), torch.cat(self._new_sums, dim=2)

    @staticmethod
    def _columns(state: Tensor | None, taken: list[Tensor], new: Tensor, rows: int) -> Tensor:
        if state is None:
            return new.new_zeros(len(new), rows, new.shape[2])
        first = sum(one.shape[2] for one in taken)
        return state[..., first : first + new.shape[2]]

    def extended(self, new: Tensor) -> Tensor:
        """(row, HISTORY + beat, feature): these values of the last beats too."""
        earlier = self._columns(self._history, self._new_history, new, HISTORY)
        self._new_history.append(new)
        return torch.cat([earlier, new], dim=1)

    def windows(self, extended: Tensor) -> Tensor:
        """(row, HISTORY + beat) to (row, beat, HISTORY), of which the last is the beat's own."""
        return extended[:, self._places[:, 1:]]

    def recent(self, nearest: int, furthest: int) -> Tensor:
        """(row, beat, HISTORY + beat): 1 for the beats that lie so far back."""
        if (nearest, furthest) not in self._recent:
            within = (self._ages >= nearest) & (self._ages <= furthest)
            self._recent[nearest, furthest] = within.float() * self._present
        return self._recent[nearest, furthest]

    def mean(self, extended: Tensor, count: int) -> Tensor:
        """Over each beat and those before it."""
        return weighted_mean(self.recent(0, count - 1), extended)

    def fading(self, rates: Tensor) -> Tensor:
        """Weights for `running`: each beat moves a running mean by its rate, (row, beat, 1)."""
        kept = torch.cat([torch.zeros_like(rates[:, :1]), (1 - rates).log().cumsum(dim=1)], dim=1)
        since = (kept[:, 1:] - kept.transpose(1, 2)).clamp(max=0).exp()  # (row, beat, 1 + beat)
        shares = torch.cat([torch.ones_like(rates[:, :1]), rates], dim=1).transpose(1, 2)
        return since * shares * (self._ages[:, HISTORY - 1 :] >= 0).float()

    def running(self, weights: Tensor, new: Tensor, otherwise: Tensor | float) -> Tensor:
        """The running mean before each beat, which is `otherwise` while no beat has counted."""
        counted = torch.cat([new, torch.ones_like(new[..., :1])], dim=2)
        before = self._columns(self._sums, self._new_sums, counted, 1)
        sums = weights @ torch.cat([before, counted], dim=1)
        self._new_sums.append(sums)
        earlier = torch.cat([before, sums[:, :-1]], dim=1)
        return (earlier[..., :-1] + 1e-7 * otherwise) / (earlier[..., -1:] + 1e-7)

    def inherited(self, likeness: Tensor, own: Tensor, say: Tensor) -> Tensor:
        """Each beat's value is a mean of its `own`, by its `say`, and those of the beats like it.

        That is a linear recurrence, which is solved by squaring its matrix.
        """
        total = likeness.sum(dim=2, keepdim=True) + say
        earlier = self._columns(self._history, self._new_history, own, HISTORY)
        values = (likeness[..., :HISTORY] @ earlier + say * own) / total
        handed_on = likeness[..., HISTORY:] / total
        for _ in range((AT_ONCE - 1).bit_length()):
            values = values + handed_on @ values
            handed_on = handed_on @ handed_on
        self._new_history.append(values)
        return values


def weighted_mean(weights: Tensor, values: Tensor, doubt: float = 1e-3) -> Tensor:
    """With less weight in all than `doubt`, it shrinks to zero."""
    return weights @ values / (weights.sum(dim=2, keepdim=True) + doubt)

"""Muon (Jordan et al. 2024), with which a small network learns in far fewer steps than with Adam.

torch has it too, but in bfloat16, which most CPUs multiply a hundred times slower than float32.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_NEWTON_SCHULZ, _ROUNDS = (3.4445, -4.7750, 2.0315), 5
_MOMENTUM = 0.9
_ADAMS_SIZE = 0.2  # the RMS of an update, so that both take the same learning rate
_NARROWEST = 8  # a narrower matrix is an output layer, and is left to Adam


def _orthogonalised(matrices: Tensor) -> Tensor:
    """(matrix, row, column), with all their singular values brought near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    x = matrices / (matrices.square().sum(dim=(1, 2), keepdim=True).sqrt() + 1e-12)
    for _ in range(_ROUNDS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.AdamW):
    """Vectors and narrow matrices take AdamW's step."""

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weights in group["params"]:
                is_wide = weights.ndim > 1 and min(weights.shape[-2:]) >= _NARROWEST
                if is_wide and weights.grad is not None:
                    self._turn(weights, weights.grad, group["lr"], group["weight_decay"])
                    weights.grad = None
        super().step(closure)

    def _turn(self, weights: Tensor, gradient: Tensor, rate: float, decay: float) -> None:
        state = self.state[weights]
        if not state:  # AdamW's loader expects a step
            state.update(momentum=torch.zeros_like(weights), step=torch.zeros(()))
        momentum = state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
        ahead = gradient.lerp(momentum, _MOMENTUM).reshape(-1, *weights.shape[-2:])
        size = _ADAMS_SIZE * max(weights.shape[-2:]) ** 0.5
        weights.mul_(1 - rate * decay)
        weights.add_(_orthogonalised(ahead).reshape(weights.shape), alpha=-rate * size)

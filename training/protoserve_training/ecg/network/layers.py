"""Small pieces that the trunk and the stage of beats share."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


def mlp(*widths: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.Linear(before, after), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def signed_log(values: Tensor) -> Tensor:
    """Linear near zero. Unlike `asinh`, it has kernels for CUDA in ONNX Runtime."""
    return values.sign() * (1 + values.abs()).log()


def taps(steps: Tensor, count: int, apart: int = 1, ahead: int = 0) -> Tensor:
    """(row, step, feature): each step's `count` neighbours side by side, `ahead` of them later."""
    reach = (count - 1) * apart
    padded = functional.pad(steps, (0, 0, reach - ahead * apart, ahead * apart))
    shifts = range(0, reach + 1, apart)
    return torch.cat([padded[:, shift : shift - reach or None] for shift in shifts], dim=2)


def trailing_mean(steps: Tensor, count: int) -> Tensor:
    """(row, step, feature): the mean of each step and those before it."""
    padded = functional.pad(steps.transpose(1, 2), (count - 1, 0))
    return functional.avg_pool2d(padded[:, :, None], (1, count), 1)[:, :, 0].transpose(1, 2)


def nearby_max(values: Tensor, back: int, ahead: int) -> Tensor:
    """(row, step), with zeros beyond its ends."""
    padded = functional.pad(values, (back, ahead))
    return functional.max_pool2d(padded[:, None, None], (1, back + 1 + ahead), 1)[:, 0, 0]


class Block(nn.Module):
    """A residual convolution over three steps, of which one may lie ahead."""

    def __init__(self, width: int, apart: int, ahead: int = 1) -> None:
        super().__init__()
        self.apart, self.ahead = apart, ahead
        self.norm = nn.LayerNorm(width)
        self.mix, self.out = nn.Linear(3 * width, width), nn.Linear(width, width)

    def forward(self, steps: Tensor) -> Tensor:
        change: Tensor = self.out(self._mixed(self.norm(steps)).relu())
        return steps + change

    def _mixed(self, steps: Tensor) -> Tensor:
        """The same sum either way. torch is faster with a convolution, and ONNX Runtime without."""
        if torch.compiler.is_exporting():
            return self.mix.forward(taps(steps, 3, self.apart, self.ahead))
        kernel = self.mix.weight.unflatten(1, (1, 3, -1)).permute(0, 3, 1, 2)
        padding = 0, (2 - self.ahead) * self.apart
        image = steps[:, None].permute(0, 3, 1, 2)
        mixed = functional.conv2d(image, kernel, self.mix.bias, 1, padding, (1, self.apart))
        return mixed.permute(0, 2, 3, 1)[:, 0, : steps.shape[1]]

"""Elements to vectors, each on its own: mixing them here would let a discarded one into a part."""

import torch
from torch import Tensor, nn

from protoserve.kinds import Spec
from protoserve.kinds._named_traits import FEATURES


class TokenEmbedding(nn.Module):
    def __init__(self, tokens: int, table_width: int, width: int) -> None:
        super().__init__()
        self.table = nn.Embedding(tokens, table_width)
        self.project = nn.Linear(table_width, width)

    def forward(self, ids: Tensor) -> Tensor:
        vectors: Tensor = self.project(self.table(ids))
        return vectors


class StretchEmbedding(nn.Module):
    """A layer of its own for each position: the same shape means different things along a beat."""

    def __init__(self, positions: int, features: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(positions, features, width) * features**-0.5)
        self.bias = nn.Parameter(torch.randn(positions, 1, width) * 0.1)

    def forward(self, elements: Tensor) -> Tensor:
        return (elements.transpose(0, 1) @ self.weight + self.bias).relu().transpose(0, 1)


def traits_as_elements(feed: dict[str, Tensor]) -> dict[str, Tensor]:
    return {"elements": feed["traits"]}


class TraitEmbedding(nn.Sequential):
    """Two layers for each named trait."""

    def __init__(self, spec: Spec, width: int, _: object) -> None:
        assert spec.positions
        super().__init__(
            StretchEmbedding(spec.positions, FEATURES, width),
            StretchEmbedding(spec.positions, width, width),
        )


class SeriesEmbedding(nn.Module):
    def __init__(self, positions: int, features: int, width: int) -> None:
        super().__init__()
        self.shape = nn.Linear(features, 2 * width)
        self.position = nn.Embedding(positions, 2 * width)
        nn.init.normal_(self.position.weight, std=0.3)
        self.project = nn.Linear(2 * width, width)

    def forward(self, elements: Tensor) -> Tensor:
        places = torch.arange(elements.shape[1], device=elements.device)
        vectors: Tensor = self.project((self.shape(elements) + self.position(places)).relu())
        return vectors

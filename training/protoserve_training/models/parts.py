"""Part encoders: (batch, element, width) and masks (batch, head, element) to (batch, head, width).

Each applies the mask before anything mixes elements, so a discarded element cannot reach a part.
"""

import torch
from torch import Tensor, nn

from protoserve_training.models.evidence import per_head
from protoserve_training.recipe import Sesm


def _kept(vectors: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
    """Each head's own copy of the input, as (batch * head, element, width), and its mask."""
    return (vectors[:, None] * masks[..., None]).flatten(0, 1), masks.flatten(0, 1)[..., None]


def _by_head(pooled: Tensor, masks: Tensor) -> Tensor:
    return pooled.reshape(-1, masks.shape[1], pooled.shape[-1])


class Pool(nn.Module):
    def shares(self, vectors: Tensor, masks: Tensor) -> Tensor:
        """(batch * head, element, width): what each element adds to the encoding."""
        return _kept(vectors, masks)[0]

    def forward(self, vectors: Tensor, masks: Tensor) -> Tensor:
        return masks @ vectors


class Cnn(nn.Module):
    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.conv = nn.Conv1d(width, width, kernel | 1, padding=kernel // 2)

    def _found(self, vectors: Tensor, masks: Tensor) -> Tensor:
        kept, mask = _kept(vectors, masks)
        found: Tensor = self.conv(kept.transpose(1, 2)).relu() * mask.transpose(1, 2)
        return found

    def shares(self, vectors: Tensor, masks: Tensor) -> Tensor:
        found = self._found(vectors, masks)
        return (found * (found >= found.amax(dim=2, keepdim=True))).transpose(1, 2)

    def forward(self, vectors: Tensor, masks: Tensor) -> Tensor:
        return _by_head(self._found(vectors, masks).max(dim=2).values, masks)


class Lstm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, width, batch_first=True)

    def shares(self, vectors: Tensor, masks: Tensor) -> Tensor:
        kept, mask = _kept(vectors, masks)
        states: Tensor = self.lstm(kept)[0]
        return states * mask

    def forward(self, vectors: Tensor, masks: Tensor) -> Tensor:
        return _by_head(self.shares(vectors, masks).sum(dim=1), masks)


class SelfAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, 3 * width)
        self.order = nn.Parameter(torch.zeros(2))

    def shares(self, vectors: Tensor, masks: Tensor) -> Tensor:
        kept, mask = _kept(vectors, masks)
        queries, keys, values = self.project(kept).chunk(3, dim=-1)
        places = torch.arange(kept.shape[1], device=kept.device).to(kept.dtype)
        apart = places[None] - places[:, None]
        scores = queries @ keys.transpose(1, 2) * kept.shape[-1] ** -0.5
        scores = scores + self.order[0] * apart.sign() - self.order[1] * (1 + apart.abs()).log()
        attention = scores.masked_fill(mask.transpose(1, 2) == 0, -1e4).softmax(dim=-1)
        states: Tensor = (kept + attention @ values).relu()
        return states * mask

    def forward(self, vectors: Tensor, masks: Tensor) -> Tensor:
        return _by_head(self.shares(vectors, masks).sum(dim=1), masks)


class PartEncoder(nn.Module):
    """The chosen encoder, then a layer for each head. For pairs, it reads `[p, h, p - h, p * h]`.

    The paper applies its pair network to the summed parts. Here each head's pair of parts goes
    through it alone, and the results are weighted and summed, which keeps contributions exact.
    """

    def __init__(self, settings: Sesm, heads: int, pairs: bool) -> None:
        super().__init__()
        width = settings.width
        self.pairs = pairs
        self.encoder: Pool | Cnn | Lstm | SelfAttention
        match settings.part_encoder:
            case "pool":
                self.encoder = Pool()
            case "cnn":
                self.encoder = Cnn(width, settings.kernel)
            case "lstm":
                self.encoder = Lstm(width)
            case "attention":
                self.encoder = SelfAttention(width)
        self.dropout = nn.Dropout(settings.dropout)
        features = 4 * width if pairs else width
        self.mix = nn.Parameter(torch.randn(heads, features, width) * 0.6 * features**-0.5)
        self.mix_bias = nn.Parameter(torch.zeros(heads, width))

    def forward(self, vectors: Tensor, masks: Tensor, segments: Tensor | None) -> Tensor:
        if self.pairs:
            assert segments is not None
            p, h = (self.encoder(vectors, masks * (segments == i)[:, None]) for i in (1, 2))
            encoded = torch.cat([p, h, p - h, p * h], dim=-1)
        else:
            encoded = self.encoder(vectors, masks)
        return (per_head(self.dropout(encoded), self.mix) + self.mix_bias).relu()

    def credit(self, vectors: Tensor, masks: Tensor, wanted: Tensor) -> Tensor:
        """What each element adds to its part's product with `wanted`: (batch, head, element).

        `wanted` is (batch, head, width), and 0 wherever the part is.
        """
        back = per_head(wanted.to(self.mix.dtype), self.mix.transpose(1, 2)).flatten(0, 1)
        shares = self.encoder.shares(vectors.to(back.dtype), masks.to(back.dtype))
        return (shares @ back[..., None]).reshape(masks.shape).float()

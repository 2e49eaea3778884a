"""What the two word models share: the encoder's tokens, gathered into words."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from protoserve_training.models.encoder import TokenEncoder
from protoserve_training.models.evidence import unit


class ReadWords(NamedTuple):
    """A window has a slot for each token, and its words fill the first."""

    sums: Tensor  # (batch, word, width): of each word's tokens
    priors: Tensor  # (batch, word): less than 1 for a function word, and 0 for an empty slot

    @property
    def vectors(self) -> Tensor:
        return unit(self.sums)


class WordReading(nn.Module):
    encoder: TokenEncoder
    token_weights: Tensor

    def read_with(self, encoder: TokenEncoder) -> None:
        self.encoder = encoder
        self.register_buffer("token_weights", torch.ones(encoder.vocabulary))
        self.register_load_state_dict_pre_hook(_all_alike_in_format_3)  # type: ignore[no-untyped-call]

    def read(self, elements: Tensor, segments: Tensor, words: Tensor) -> ReadWords:
        slots = torch.arange(words.shape[1], device=words.device)
        members = (words[:, None] == slots[:, None]).float()  # (batch, word, token)
        states = self.encoder(elements, segments).float()  # (batch, token, width)
        priors = (members * self.token_weights[elements][:, None]).amax(dim=2)
        return ReadWords((members @ states).float(), priors)


def _all_alike_in_format_3(
    model: WordReading, weights: dict[str, Tensor], prefix: str, *_: Any
) -> None:
    weights.setdefault(f"{prefix}token_weights", torch.ones_like(model.token_weights))

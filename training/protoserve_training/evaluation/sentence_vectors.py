"""Texts as an untuned encoder's mean token, which is what a plain logistic head is fitted on."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from protoserve._core.arrays import Array
from protoserve.kinds import batches_by_length
from protoserve_training.models.encoder import encoding_half, pretrained, quickly

MOST_TOKENS = 256  # of a text
_TOKENS_AT_ONCE = 2048


class SentenceEncoder:
    """`name` is a Hugging Face name or folder. A `rough` one may use bfloat16, which is quicker."""

    def __init__(self, name: str, rough: bool = False) -> None:
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._tokenizer, self._rough = pretrained("AutoTokenizer", name), rough
        self._encoder = encoding_half(pretrained("AutoModel", name)).float().to(self._device).eval()

    def _of_a_batch(self, ids: list[list[int]]) -> torch.Tensor:
        each = [torch.tensor(own) for own in ids]
        padded, present = (
            torch.nn.utils.rnn.pad_sequence(rows, batch_first=True).to(self._device)
            for rows in (each, list(map(torch.ones_like, each)))
        )
        with quickly(self._device, self._rough):
            states = self._encoder(input_ids=padded, attention_mask=present)[0]
        return functional.normalize((states.float() * present[..., None]).sum(dim=1)).cpu()

    @torch.no_grad()
    def __call__(self, texts: Sequence[str]) -> Array:
        """(text, width), each of length 1."""
        longest = min(MOST_TOKENS, self._tokenizer.model_max_length)
        ids = self._tokenizer(list(texts), truncation=True, max_length=longest)["input_ids"]
        batches = batches_by_length(np.array(list(map(len, ids))), _TOKENS_AT_ONCE)
        vectors = torch.cat([self._of_a_batch([ids[row] for row in rows]) for rows in batches])
        return np.asarray(vectors.numpy()[np.argsort(np.concatenate(batches))])

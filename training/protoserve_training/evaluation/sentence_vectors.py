"""Texts as an untuned encoder's mean token, which is what a plain logistic head is fitted on."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from protoserve._core.arrays import Array
from protoserve.kinds import batches_by_length
from protoserve_training.models.encoder import encoding_half, pretrained

MOST_TOKENS = 256  # of a text
_TOKENS_AT_ONCE = 2048


@torch.no_grad()
def sentence_vectors(encoder_name: str, texts: Sequence[str]) -> Array:
    """(text, width), each of length 1."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = pretrained("AutoTokenizer", encoder_name)
    encoder = encoding_half(pretrained("AutoModel", encoder_name)).float().to(device).eval()
    longest = min(MOST_TOKENS, tokenizer.model_max_length)
    ids = tokenizer(list(texts), truncation=True, max_length=longest)["input_ids"]
    lengths, vectors = np.array(list(map(len, ids))), []
    batches = batches_by_length(lengths, _TOKENS_AT_ONCE)
    for rows in batches:
        each = [torch.tensor(ids[row]) for row in rows]
        padded = torch.nn.utils.rnn.pad_sequence(each, batch_first=True).to(device)
        present = (torch.arange(padded.shape[1]) < torch.tensor(lengths[rows, None])).to(device)
        states = encoder(input_ids=padded, attention_mask=present.long())[0]
        vectors.append(functional.normalize((states * present[..., None]).sum(dim=1)).cpu())
    return np.asarray(torch.cat(vectors).numpy()[np.argsort(np.concatenate(batches))])

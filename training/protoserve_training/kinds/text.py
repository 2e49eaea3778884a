"""Texts."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from protoserve.kinds import Cutter
from protoserve.kinds.text import TextSpec, checked_text
from protoserve_training.data.labelled import load_labelled
from protoserve_training.data.vocabulary import text_cutter
from protoserve_training.kinds import Kind
from protoserve_training.models.embedding import TokenEmbedding
from protoserve_training.recipe import Recipe

_MOST_COUNTED = 5000


def _fit(recipe: Recipe, inputs: Sequence[Any]) -> tuple[Cutter, Tensor | None]:
    texts = [checked_text(text, i) for i, text in enumerate(inputs)]
    cutter, table = text_cutter(recipe, TextSpec, texts)
    return knowing_fragments(cutter, texts), table


def knowing_fragments(cutter: Cutter, texts: Sequence[str]) -> Cutter:
    """In a language without spaces nearly every token is one, so the data sets the bar."""
    assert isinstance(cutter.spec, TextSpec)
    elements = cutter(texts[:_MOST_COUNTED])
    usual = {
        "usual_fragments": max(np.quantile(cutter.spec.fragments(elements), 0.95), 0.3),
        "usual_digits": max(np.quantile(cutter.spec.digits(elements), 0.99), 0.5),
    }
    spec = cutter.spec.model_copy(update={k: round(float(v), 3) for k, v in usual.items()})
    return Cutter(spec, cutter.tokenizer)


def word_embedding(_: object, width: int, table: tuple[int, int] | None) -> nn.Module:
    assert table is not None
    return TokenEmbedding(*table, width)


KIND = Kind(partial(load_labelled, _fit), word_embedding)

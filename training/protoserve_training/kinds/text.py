"""Texts."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn

from protoserve.kinds import Cutter
from protoserve.kinds.text import TextSpec, checked_text
from protoserve_training.data.labelled import load_labelled
from protoserve_training.data.vocabulary import text_cutter
from protoserve_training.kinds import Kind
from protoserve_training.models.embedding import TokenEmbedding
from protoserve_training.recipe import Recipe


def _fit(recipe: Recipe, inputs: Sequence[Any]) -> tuple[Cutter, Tensor | None]:
    return text_cutter(recipe, TextSpec, [checked_text(text, i) for i, text in enumerate(inputs)])


def word_embedding(_: object, width: int, table: tuple[int, int] | None) -> nn.Module:
    assert table is not None
    return TokenEmbedding(*table, width)


KIND = Kind(partial(load_labelled, _fit), word_embedding)

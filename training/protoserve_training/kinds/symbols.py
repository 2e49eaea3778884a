"""Strings of symbols."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn

from protoserve.kinds import Cutter
from protoserve.kinds.symbols import SymbolsSpec, alphabet_of
from protoserve.kinds.text import checked_text
from protoserve_training.data.labelled import load_labelled
from protoserve_training.kinds import Kind
from protoserve_training.models.embedding import TokenEmbedding
from protoserve_training.recipe import Recipe


def _fit(recipe: Recipe, inputs: Sequence[Any]) -> tuple[Cutter, Tensor | None]:
    alphabet = alphabet_of([checked_text(text, i) for i, text in enumerate(inputs)])
    return Cutter(SymbolsSpec(max_length=recipe.data.max_length or 512, alphabet=alphabet)), None


def _embedding(spec: SymbolsSpec, width: int, _: object) -> nn.Module:
    return TokenEmbedding(len(spec.alphabet) + 2, width, width)


KIND = Kind(partial(load_labelled, _fit), _embedding)

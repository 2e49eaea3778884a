"""Texts that are read a phrase at a time."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor

from protoserve.kinds import Cutter
from protoserve.kinds.phrases import PhrasesSpec
from protoserve.kinds.text import TextSpec
from protoserve_training.data.labelled import load_labelled
from protoserve_training.data.vocabulary import text_cutter
from protoserve_training.kinds import Kind
from protoserve_training.kinds.text import knowing_fragments, word_embedding
from protoserve_training.recipe import Recipe

_MOST_PHRASES, _MOST_TOKENS = 2000, 256


def _fit(recipe: Recipe, texts: Sequence[Any]) -> tuple[Cutter, Tensor | None]:
    """The twin is a plain black box, which reads a text in one piece."""
    whole = text_cutter(recipe, TextSpec, [], _MOST_TOKENS)[0]
    if recipe.twin:
        return whole, None
    values = whole.spec.model_dump(exclude={"kind"})
    values |= {"phrase_tokens": values["max_length"]}
    values |= {"max_length": recipe.data.max_length or _MOST_PHRASES}
    return knowing_fragments(Cutter(PhrasesSpec(**values), whole.tokenizer), texts), None


KIND = Kind(partial(load_labelled, _fit), word_embedding)

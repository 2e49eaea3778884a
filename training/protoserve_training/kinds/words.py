"""Texts whose words are the evidence."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor

from protoserve.kinds import Cutter
from protoserve.kinds.text import TextSpec, open_tokenizer
from protoserve.kinds.words import WordsSpec
from protoserve_training.data.labelled import load_labelled
from protoserve_training.data.vocabulary import text_cutter
from protoserve_training.kinds import Kind
from protoserve_training.kinds.text import knowing_fragments, word_embedding
from protoserve_training.recipe import Recipe

_WINDOW_TOKENS, _TWIN_TOKENS, _MOST_TOKENS = 128, 256, 50_000
_LEAST_LIKENESS = 0.4


def _fit(recipe: Recipe, texts: Sequence[Any]) -> tuple[Cutter, Tensor | None]:
    """The twin is a plain black box, which reads a text's start in one piece."""
    whole = text_cutter(recipe, TextSpec, [], _TWIN_TOKENS if recipe.twin else _WINDOW_TOKENS)[0]
    if recipe.twin:
        return whole, None
    values = whole.spec.model_dump(exclude={"kind"})
    tokenizer = open_tokenizer(whole.tokenizer, values["max_length"])
    framed = tokenizer.encode("a")
    own = [i for i, added in enumerate(framed.special_tokens_mask) if not added]
    before, after = framed.ids[: own[0]], framed.ids[own[-1] + 1 :]
    unknown = getattr(tokenizer.model, "unk_token", None)
    values |= {
        "window_tokens": values["max_length"] - len(before) - len(after),
        "max_length": recipe.data.max_length or _MOST_TOKENS,
        "least_likeness": _LEAST_LIKENESS,
        "tokens_before": before,
        "tokens_after": after,
        "unknown_id": unknown and tokenizer.token_to_id(unknown),
    }
    return knowing_fragments(Cutter(WordsSpec(**values), whole.tokenizer), texts), None


KIND = Kind(partial(load_labelled, _fit), word_embedding)

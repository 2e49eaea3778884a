"""Pairs of texts."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor

from protoserve.kinds import Cutter
from protoserve.kinds.pair import PairSpec
from protoserve.kinds.text import checked_text
from protoserve_training.data.labelled import load_labelled
from protoserve_training.data.vocabulary import text_cutter
from protoserve_training.kinds import Kind
from protoserve_training.kinds.text import word_embedding
from protoserve_training.recipe import Recipe


def _fit(recipe: Recipe, inputs: Sequence[Any]) -> tuple[Cutter, Tensor | None]:
    texts = [checked_text(text, i) for i, pair in enumerate(inputs) for text in pair]
    return text_cutter(recipe, PairSpec, texts)


KIND = Kind(partial(load_labelled, _fit), word_embedding)

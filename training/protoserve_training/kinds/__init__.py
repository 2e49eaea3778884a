"""What training needs of each kind of input: one module a kind, with a `KIND` in it."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from torch import Tensor, nn

from protoserve.kinds import Elements
from protoserve.tables.files import Data
from protoserve_training.data.examples import Dataset
from protoserve_training.recipe import Recipe

Feed = dict[str, Tensor]


@dataclass(frozen=True)
class Kind:
    # A recipe, its data and any validation data.
    load: Callable[[Recipe, Data, Data], Dataset]
    # The spec, the model's width, and the shape of any word table.
    embedding: Callable[[Any, int, tuple[int, int] | None], nn.Module] = nn.Identity
    # For a spec, what turns the graph's inputs into the model's `elements` and `segments`. It
    # becomes part of the graph.
    features: Callable[[Any], Callable[[Feed], Feed]] = lambda spec: dict
    # Several inputs' mean shape, as an input. Words have none.
    average: Callable[[Elements], Any] = lambda members: None


def kind_of(name: str) -> Kind:
    kind: Kind = import_module(f"{__name__}.{name}").KIND
    return kind

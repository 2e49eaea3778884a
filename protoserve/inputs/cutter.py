"""One entry to preprocessing, whatever the kind of input."""

from collections.abc import Sequence
from typing import Any

from protoserve.inputs.beats import parse_beats
from protoserve.inputs.elements import Elements
from protoserve.inputs.series import cut_series
from protoserve.inputs.spec import InputSpec, SeriesSpec, SymbolsSpec, TextSpec
from protoserve.inputs.symbols import cut_symbols
from protoserve.inputs.text import cut_texts, open_tokenizer


class Cutter:
    """Checks raw inputs against a spec and cuts them into elements."""

    def __init__(self, spec: InputSpec, tokenizer: str | None = None) -> None:
        self.spec = spec
        self.tokenizer = tokenizer  # its JSON definition
        if isinstance(spec, TextSpec):
            self._tokenizer = open_tokenizer(tokenizer or "", spec)

    def __call__(self, inputs: Sequence[Any]) -> Elements:
        if isinstance(self.spec, TextSpec):
            return cut_texts(inputs, self.spec, self._tokenizer)
        if isinstance(self.spec, SymbolsSpec):
            return cut_symbols(inputs, self.spec)
        if isinstance(self.spec, SeriesSpec):
            return cut_series(inputs, self.spec)
        return parse_beats(inputs)

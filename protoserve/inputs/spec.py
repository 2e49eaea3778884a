"""What a bundle takes as input: the part of the manifest that fixes preprocessing."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, PositiveInt

Kind = Literal["beat", "text", "pair", "symbols", "series"]


class BeatSpec(BaseModel, frozen=True):
    """A heartbeat, cut as `inputs.beats` describes."""

    kind: Literal["beat"] = "beat"


class TextSpec(BaseModel, frozen=True):
    """A text or a pair of texts, split by the bundle's tokenizer."""

    kind: Literal["text", "pair"]
    max_length: PositiveInt  # tokens in each text
    pad_id: int
    neutral_id: int
    pad_left: bool = False


class SymbolsSpec(BaseModel, frozen=True):
    """A string with one element to a character. Id 0 pads, 1 is unknown, the alphabet follows."""

    kind: Literal["symbols"] = "symbols"
    max_length: PositiveInt
    alphabet: str


class SeriesSpec(BaseModel, frozen=True):
    """A time series, standardised per channel and cut into elements that do not overlap."""

    kind: Literal["series"] = "series"
    max_length: PositiveInt  # samples
    element_length: PositiveInt
    mean: list[float]
    std: list[float]


InputSpec = Annotated[BeatSpec | TextSpec | SymbolsSpec | SeriesSpec, Field(discriminator="kind")]

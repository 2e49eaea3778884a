"""One explanation: the same in the library, in JSONL and over HTTP."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, Field, PrivateAttr

from protoserve.bundle.manifest import Prototype
from protoserve.pictures.svg import explanation_svg

Figures = dict[str, float]


class Span(BaseModel):
    """Half-open, in the caller's coordinates: samples of the recording, code points of the text."""

    start: int
    end: int
    name: str | None = None
    channel: str | None = Field(None, description="Of a series with several, or with a named one.")
    start_s: float | None = Field(None, description="Of a series whose rate is known.")
    end_s: float | None = None


class Resemblance(BaseModel):
    id: str = Field(description="A prototype's id.")
    similarity: float = Field(description="From -1 to 1: a cosine, or for series a correlation.")


class Rhythm(BaseModel):
    interval_s: float = Field(description="From the beat before to this one.")
    next_s: float = Field(description="From this beat to the next, up to 2 s.")
    usual_s: float = Field(description="The mean interval over the last 80 beats.")
    interval_measured: float = Field(1, description="1, or 0 if `interval_s` only stands in.")
    next_measured: float = Field(1, description="The same for `next_s`.")


class Around(BaseModel):
    """The other networks' probabilities, as the beat model was told them."""

    VT: float = Field(description="Of VT or VF.")
    AF: float


class Complex(BaseModel):
    width_ms: float
    usual_width_ms: float


class PWave(BaseModel):
    present: float = Field(description="The probability that the beat has one.")
    usually_present: float = Field(description="The same for the usual beat.")


class Passage(BaseModel):
    count: float = Field(description="How many beats are selected.")
    shortest_s: float = Field(description="Of the intervals before them; 0 if none is known.")
    longest_s: float


class Evidence(BaseModel):
    """A SESM head's part, a GAProtoNet edge, a phrase, some words, a stretch or a trait."""

    head: int = Field(description="For a phrase, words or a stretch: the piece's number.")
    weight: float
    contribution: dict[str, float] = Field(description="What it adds to each logit.")
    support: float = Field(
        description="Contribution to the label, less that to the runner-up, or to `against`."
    )
    spans: list[Span]
    prototypes: list[Resemblance] = Field(description="Nearest first.")
    tag: str | None = Field(None, description="From a model of tags: the one that it supports.")
    key_spans: list[Span] | None = Field(None, description="The few words that do the most.")
    rhythm: Rhythm | None = Field(None, description="On ECG evidence that selects the rhythm.")
    around: Around | None = Field(None, description="On the earlier rhythm, in VT or AF.")
    qrs: Complex | None = Field(None, description="On evidence that selects the QRS.")
    p_wave: PWave | None = Field(None, description="On evidence that selects what lies before.")
    beats: Passage | None = Field(None, description="On evidence about a passage of beats.")
    intervals: Figures | None = Field(None, description="A passage's typical `change`.")
    p_waves: Figures | None = Field(None, description="A passage's `likeness` before the QRS.")
    ectopy: Figures | None = Field(None, description="A passage's `foreign` of its `beats`.")
    usual_qrs: Figures | None = Field(None, description="The `stroke_ms` of a passage's QRS.")
    rate: Figures | None = Field(None, description="Beats or waves `per_minute`.")
    width: Figures | None = Field(None, description="The `stroke_ms` of a window's waves.")
    baseline: Figures | None = Field(None, description="The share of a window `at_rest`.")
    regularity: Figures | None = Field(None, description="The `likeness` of a window's waves.")
    noise: Figures | None = Field(None, description="A window's `sway`, or intervals `lost`.")
    level: Figures | None = Field(None, description="Of a whole channel: its `mean` and `std`.")
    spread: Figures | None = Field(None, description="Of a whole channel: its `std`.")
    frequency: Figures | None = Field(
        None, description="Of a whole channel: `hz`, or without a rate its `period` in samples."
    )
    lead: str | None = Field(None, description="The ECG lead that it was found in.")


class Flipped(BaseModel):
    """The answer that the model gives to the text without some words."""

    spans: list[Span] = Field(description="One for each word.")
    label: str
    probability: float


class Explanation(BaseModel):
    """One input's label and evidence. The logits are the bias plus every contribution."""

    label: str
    tags: list[str] | None = Field(
        None, description="From a model of tags: those that reach their thresholds."
    )
    probabilities: dict[str, float]
    logits: dict[str, float]
    bias: dict[str, float]
    evidence: list[Evidence] = Field(description="By falling support. Below 0, it is against.")
    reasons: Figures | None = Field(
        None, description="Of a beat: all evidence's support, gathered by what a reader knows."
    )
    measures: Figures | None = Field(None, description="Of a beat: what its sentence may state.")
    sentence: str = Field(description="The explanation in words, built from its numbers.")
    against: str | None = Field(
        None, description="If a class was named: that, or the runner-up where it is the label."
    )
    flip: Flipped | None = Field(None, description="If it was asked for, and one was found.")
    familiarity: float | None = Field(
        None, description="From 0 to 1: how like the training data it is. Null from format 1."
    )
    unfamiliar: bool | None = Field(None, description="Whether that is below the threshold.")
    remainder: dict[str, float] | None = Field(
        None, description="Evidence too small to show, and what `top` left out."
    )
    truncated: bool | None = Field(None, description="Whether the input passed the length limit.")
    id: str | int | None = Field(None, description="The row's id, when scoring a file.")
    sample: int | None = Field(None, description="An ECG beat's place in its recording.")
    time: float | None = Field(None, description="The same, in seconds.")
    duration_s: float | None = Field(None, description="Of an episode that starts at `time`.")
    end_sample: int | None = Field(None, description="Of its window, which starts at `sample`.")
    recording: str | None = Field(None, description="In an archive: the result's name.")
    labelled_by: str | None = Field(None, description="After corrections: model, or person.")
    model_label: str | None = Field(
        None, description="After corrections: what the evidence is for. Null if a person added it."
    )
    input: Any = Field(None, description="The input, or the cut beat, if it was asked for.")

    _source: Any = PrivateAttr(default=None)
    _prototypes: Mapping[str, Prototype] = PrivateAttr(default={})

    def model_post_init(self, context: Any) -> None:
        if isinstance(context, dict) and "picture" in context:
            self._source, self._prototypes = context["picture"]

    def to_dict(self) -> dict[str, Any]:
        always = {"familiarity": self.familiarity, "unfamiliar": self.unfamiliar}
        return self.model_dump(exclude_none=True) | always

    def under(self, strip: dict[str, Any] | None) -> Self:
        if strip:  # its picture then opens with that stretch of ECG
            self._source = {**self._source, "strip": strip}
        return self

    def to_svg(self, width: int = 760) -> str:
        """A static picture, with no script and no outside reference."""
        source = self.input if self._source is None else self._source
        return explanation_svg(self.to_dict(), source, self._prototypes, width)

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Explanation) and self.__dict__ == other.__dict__


def drawable(row: dict[str, Any], source: Any, prototypes: Mapping[str, Prototype]) -> Explanation:
    """An explanation that holds what its picture needs."""
    return Explanation.model_validate(row, context={"picture": (source, prototypes)})

"""The JSON files of a bundle."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from protoserve._core.arrays import Array, softmax
from protoserve.bundle.pipeline import Pipeline
from protoserve.errors import UsageError
from protoserve.kinds import InputSpec
from protoserve.kinds.series import Windows
from protoserve.kinds.text import TextSpec
from protoserve.tables.columns import Cells
from protoserve.tables.files import Columns, Data, Rows, Trained, inputs_of, read_rows

FORMAT_VERSION = 4
MOST_SHOWN = 200  # prototypes on a page
_MOST_NAMED = 10  # classes in a message
Family = Literal["sesm", "gaprotonet", "phrases", "words", "stretches", "black-box"]


class Slot(BaseModel, frozen=True):
    """One position on the graph's evidence axis: a SESM head, a GAProtoNet edge, or a phrase."""

    head: int
    prototypes: list[str]  # ids in the order of `similarities`; none if the graph has `nearest`


class Manifest(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    name: str
    family: Family
    labels: list[str] = Field(min_length=2)
    input: InputSpec
    ecg: Pipeline | None = None  # for a bundle that scores raw signals
    example: Any  # a made-up input, for warm-up and documentation
    columns: Columns = Columns()
    slots: list[Slot] = Field(min_length=1)
    precision: Literal["fp32", "fp16", "int8"] = "fp32"
    unfamiliar_below: float | None = None  # a familiarity, from the validation data
    thresholds: dict[str, float] = {}  # of a model of tags: the probability that each one needs
    checksums: dict[str, str]  # SHA-256 of each other file
    metrics: dict[str, Any] = {}
    provenance: dict[str, Any] = {}
    seal: str = ""  # SHA-256 of all the above

    @property
    def version(self) -> str:
        return self.seal[:12]

    @property
    def windows(self) -> Windows | None:
        """For a model that was trained on windows of long recordings."""
        return getattr(self.input, "windows", None)

    @property
    def tag_cutoffs(self) -> Array | None:
        """The thresholds as logits. None for a model that gives one label."""
        if not self.thresholds:
            return None
        chances = np.array([self.thresholds[label] for label in self.labels])
        return np.asarray(np.log(chances / (1 - chances)))

    def probabilities(self, logits: Array) -> Array:
        """Those of tags are each their own, and do not add up to 1."""
        return np.asarray(0.5 + np.tanh(logits / 2) / 2) if self.thresholds else softmax(logits)

    @property
    def trained(self) -> Trained:
        return Trained(self.labels, self.input.row_length, self.columns, bool(self.thresholds))

    @property
    def cells(self) -> Cells | None:
        cells = self.input.cells
        return cells and cells._replace(joins=cells.texts == 1 < len(self.input.shown_texts))

    def read(self, data: Data, columns: Columns, *, labelled: bool) -> Rows:
        """Inputs for this model: a file, a folder, a data frame or arrays."""
        if self.cells is None:
            raise UsageError(f"this model takes {self.input.noun}, which no table holds.")
        return read_rows(data, self.cells, columns, labelled=labelled, trained=self.trained)

    def question(self, against: str | None, flip: bool) -> tuple[int | None, bool]:
        """What a caller asks beyond the label, checked, with `against` as a class's number."""
        if (against is not None or flip) and self.thresholds:
            name = "flip" if flip else "against"
            raise UsageError(f"{name}: each of this model's tags is decided alone. Leave it out.")
        if flip and not (isinstance(self.input, TextSpec) and len(self.input.text_names) == 1):
            raise UsageError(
                f"flip: it is for texts, and this takes {self.input.noun}. Leave it out."
            )
        if against is None:
            return None, flip
        if against not in self.labels:
            near = get_close_matches(against, self.labels, _MOST_NAMED, cutoff=0)
            raise UsageError(
                f"against: the model has no class {against!r}. Name one, as in: {', '.join(near)}."
            )
        return self.labels.index(against), flip

    def listed(self, inputs: Any) -> list[Any]:
        return inputs_of(inputs, self.cells, self.trained)


class Prototype(BaseModel, frozen=True):
    """A training example, or an average of several, that inputs are compared with."""

    id: str
    head: int | None = Field(description="None if every head uses it.")
    label: str
    input: Any = Field(description="As `explain` takes it; null if the text may not travel.")
    spans: list[dict[str, Any]] = Field(default=[], description="The part that its head selects.")
    references: list[str] = Field(description="Where in the training data it comes from.")
    averaged: bool = False
    vote: float | None = Field(default=None, description="For its label, at a perfect match.")
    uses: int | None = Field(
        default=None, description="Training examples with evidence that is nearest to it."
    )


class HeadStatistics(BaseModel, frozen=True):
    """What a head does on the training data, by true class."""

    head: int
    use: dict[str, float] = Field(description="Share of examples in which it gives evidence.")
    support: dict[str, float] = Field(description="Its mean support for the true class.")


class MapPoint(BaseModel, frozen=True):
    x: float
    y: float
    label: str
    prototype: str | None = None


class Catalogue(BaseModel, frozen=True):
    """`prototypes.json`: the prototypes, the heads, and a 2-D map of both among the examples."""

    prototypes: list[Prototype] = []
    heads: list[HeadStatistics] = []
    map: list[MapPoint] = []


def places_of(slots: Sequence[Slot], catalogue: Catalogue) -> Array:
    """(slot, prototype): places in the catalogue. A slot that has lost some repeats its last."""
    places = {one.id: place for place, one in enumerate(catalogue.prototypes)}
    most = max(len(slot.prototypes) for slot in slots)
    listed = [slot.prototypes + slot.prototypes[-1:] * most for slot in slots]
    return np.array([[places[name] for name in names[:most]] for names in listed], dtype=np.int64)


def with_votes(catalogue: Catalogue, strengths: Array) -> Catalogue:
    pairs = zip(catalogue.prototypes, strengths.tolist(), strict=True)
    prototypes = [one.model_copy(update={"vote": round(vote, 3)}) for one, vote in pairs]
    return catalogue.model_copy(update={"prototypes": prototypes})

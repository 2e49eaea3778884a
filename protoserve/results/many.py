"""Many explanations, held as arrays until someone asks for a row."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

import numpy as np
import orjson

from protoserve._core.arrays import Array
from protoserve.bundle import Bundle
from protoserve.errors import UsageError, beyond_slim
from protoserve.kinds import Elements
from protoserve.pictures.notebook import notebook_table
from protoserve.results.cells import Choices, Column, Objects, Optional, Plain, lines_of
from protoserve.results.evidence import Flat, flatten
from protoserve.results.explanation import Explanation, drawable
from protoserve.results.flip import Flip, flip_column
from protoserve.results.outputs import Outputs
from protoserve.results.rows import fewer_classes, row_fields, told_fields, with_corrections
from protoserve.results.sentence import added, tell

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_ROWS_AT_ONCE, _FEWEST_FOR_ARROW = 1024, 100
_Some = TypeVar("_Some", bound="Results")


@dataclass(frozen=True, eq=False, repr=False)
class Results(Sequence[Explanation]):
    """Indexing with a number gives an `Explanation`; with a slice or an array, more `Results`."""

    bundle: Bundle
    bias: Array  # (class,)
    elements: Elements
    outputs: Outputs
    leading: Mapping[str, Array] = field(default_factory=dict)  # id, or sample and time
    kept: int | None = None  # pieces of evidence a row
    # A person's label for each row, or "". A row that a person added has NaN for its logits.
    corrected: Array | None = None
    frame_index: "pd.Index[Any] | None" = None  # of the pandas object that was explained
    kept_classes: int | None = None  # whose figures a JSON row gives
    flips: Sequence[Flip | None] | None = None  # for each row, if they were asked for

    @property
    def classes(self) -> list[str]:
        """The labels that the class axis of every array stands for."""
        return list(self.bundle.manifest.labels)

    @property
    def labels(self) -> Array:
        """Each row's label: the model's, or a person's where it was corrected."""
        cutoffs = self.bundle.manifest.tag_cutoffs
        margins = self.logits if cutoffs is None else self.logits - cutoffs
        labels: Array = np.array(self.classes)[margins.argmax(axis=1)]
        if self.corrected is not None:
            labels = np.where(self.corrected == "", labels, self.corrected)
        labels.flags.writeable = False  # they follow from the logits, so a change would be lost
        return labels

    @property
    def tags(self) -> list[list[str]] | None:
        """Those of each row that reach their thresholds. None from a model that gives one label."""
        if (cutoffs := self.bundle.manifest.tag_cutoffs) is None:
            return None
        return [np.array(self.classes)[row].tolist() for row in self.logits >= cutoffs]

    @property
    def logits(self) -> Array:
        """(row, class): the bias plus the contributions."""
        return self.outputs.logits

    @property
    def probabilities(self) -> Array:
        """(row, class). For tags, each is a sigmoid of its own."""
        return self.bundle.manifest.probabilities(self.logits)

    @property
    def contributions(self) -> Array:
        """(row, slot, class). A slot is a SESM head in a lead, a GAProtoNet edge, or a place."""
        return self.outputs.contributions

    @property
    def weights(self) -> Array:
        """(row, slot). A slot of weight 0 holds no evidence."""
        return self.outputs.weights

    @property
    def masks(self) -> Array | None:
        """(row, head, element), for SESM."""
        return self.outputs.masks

    @property
    def truncated(self) -> Array:
        """Whether each input was longer than the model reads."""
        return self.elements.truncated

    @property
    def familiarity(self) -> Array | None:
        """How like the training data each input is, from 0 to 1. None for a twin or format 1."""
        manifest = self.bundle.manifest
        if manifest.unfamiliar_below is None:
            return None
        return self.outputs.familiarity(manifest.input.plainness(self.elements))

    @property
    def unfamiliar(self) -> Array | None:
        """Whether each input is like nothing in training."""
        familiarity, below = self.familiarity, self.bundle.manifest.unfamiliar_below
        return None if familiarity is None or below is None else familiarity < below

    def __len__(self) -> int:
        return len(self.logits)

    @overload
    def __getitem__(self, rows: int) -> Explanation: ...
    @overload
    def __getitem__(self, rows: slice | Array) -> Self: ...
    def __getitem__(self, rows: int | slice | Array) -> Explanation | Self:
        if isinstance(rows, int | np.integer):
            row = range(len(self))[rows]
            return next(iter(self[row : row + 1]))
        if not isinstance(rows, slice):
            rows = np.arange(len(self))[rows]
        elements, outputs = self.elements.take(rows), self.outputs.take(rows)
        if outputs.masks is not None and len(elements):  # as wide as the longest row left
            outputs = outputs.fitted(elements.lengths.max())
        flips = self.flips and [self.flips[row] for row in np.arange(len(self))[rows]]
        return replace(
            self,
            flips=flips,
            elements=elements,
            outputs=outputs,
            leading={name: column[rows] for name, column in self.leading.items()},
            corrected=None if self.corrected is None else self.corrected[rows],
            frame_index=None if self.frame_index is None else self.frame_index[rows],
        )

    def __iter__(self) -> Iterator[Explanation]:
        rows = (row for block in in_blocks(self) for row in block.to_dicts())
        for i, row in enumerate(rows):
            yield drawable(row, self._drawn_input(i), self.bundle.prototypes)

    def top(self, count: int | None, classes: int | None = None) -> Self:
        """Keep the strongest `count` pieces of evidence a row; the rest become `remainder`.

        With `classes`, JSON rows give the figures of only so many of the likeliest, and of tags.
        """
        if classes is not None and classes < 2:
            raise UsageError(f"top_classes is {classes}; it must be 2 or more.")
        if count is not None and count < 0:
            raise UsageError(f"top is {count}; it must be 0 or more.")
        return replace(self, kept=count, kept_classes=classes)

    def indexed_as(self, inputs: Any) -> Self:
        return replace(self, frame_index=inputs.index) if hasattr(inputs, "iloc") else self

    def to_dicts(self, *, inputs: bool = False) -> list[dict[str, Any]]:
        """The rows as JSON values. With `inputs`, each has its `input` too."""
        if not len(self):
            return []
        flat = self._flat(self.kept)
        rows = Objects(self._fields(flat)).to_json()
        # A sentence about some of the evidence could be false.
        sentences = (
            self._sentences(rows, flat) if self.kept is None else self._told(self._flat(None))
        )
        for i, (row, sentence) in enumerate(zip(rows, sentences, strict=True)):
            if not (seen := "logits" in row):
                row |= {"probabilities": {}, "logits": {}, "bias": {}}
            row["sentence"] = sentence
            if self.kept_classes:
                fewer_classes(row, self.kept_classes)
            if inputs:
                row["input"] = self._input(i) if seen else None
        return rows

    def sentences(self) -> list[str]:
        return self._told(self._flat(None)) if len(self) else []

    def _told(self, whole: Flat) -> list[str]:
        """The sentences alone, from no more of the rows than they need."""
        fields = told_fields(self._fields(whole))
        return self._sentences(Objects(fields).to_json(), whole)

    def _sentences(self, rows: list[dict[str, Any]], flat: Flat) -> list[str]:
        manifest, prototypes = self.bundle.manifest, self.bundle.prototypes
        spec, labels, source = manifest.input, manifest.labels, self._input
        return [
            tell(row, labels[rival], spec, source(i) if spec.text_names else None, prototypes)
            if "probabilities" in row
            else added(row, spec)
            for i, (row, rival) in enumerate(zip(rows, flat.rivals.tolist(), strict=True))
        ]

    def to_jsonl(self) -> bytes:
        """The rows of `to_dicts`, one to a line."""
        arrow_pays = len(self) >= _FEWEST_FOR_ARROW and find_spec("pyarrow") is not None
        if not arrow_pays or self.corrected is not None or self.kept_classes:
            return b"".join(orjson.dumps(row) + b"\n" for row in self.to_dicts())
        flat = self._flat(self.kept)
        sentences = np.array(self._told(flat if self.kept is None else self._flat(None)), object)
        return lines_of(Objects(self._fields(flat) | {"sentence": Plain(sentences)}))

    def to_arrow(self) -> "pa.Table":
        """The rows, less their sentences, with evidence as a nested column."""
        with beyond_slim("A table of results"):
            import pyarrow as pa

        manifest, flat = self.bundle.manifest, self._flat(self.kept)
        fields = self._fields(flat)
        return pa.Table.from_arrays(
            [column.to_arrow() for column in fields.values()],
            list(fields),
            metadata={"model": manifest.name, "version": manifest.version},
        )

    def to_pandas(self, *, sentence: bool = False) -> "pd.DataFrame":
        """The rows as a data frame. With `sentence`, it has that column too, which is slower."""
        with beyond_slim("A data frame"):
            frame: pd.DataFrame = self.to_arrow().flatten().to_pandas()
        if sentence:
            frame["sentence"] = [one for block in in_blocks(self) for one in block.sentences()]
        return frame if self.frame_index is None else frame.set_axis(self.frame_index)

    def _flat(self, top: int | None) -> Flat:
        return flatten(self.bundle, self.outputs, self.elements, top)

    def _fields(self, flat: Flat) -> dict[str, Column]:
        fields = row_fields(self.bundle, self.bias, self.logits, flat, self.elements, self.leading)
        familiarity, below = self.familiarity, self.bundle.manifest.unfamiliar_below
        known = ~np.isnan(self.logits[:, 0]) & (familiarity is not None)
        familiarity = np.zeros(len(self), np.float32) if familiarity is None else familiarity
        fields["familiarity"] = Optional(known, Plain(familiarity, 6))
        fields["unfamiliar"] = Optional(known, Plain(familiarity < (below or 0)))
        if self.outputs.against is not None:
            fields["against"] = Choices(self.classes, flat.rivals)
        if self.flips is not None:
            fields["flip"] = flip_column(self.flips, self.bundle.manifest)
        return fields if self.corrected is None else with_corrections(fields, self.corrected)

    def _input(self, row: int) -> Any:
        return self.bundle.manifest.input.shown_input(self.elements.source(row))

    def _drawn_input(self, row: int) -> Any:
        return self._input(row)

    def _repr_html_(self) -> str:
        return notebook_table(self[:10].to_dicts(), len(self))

    def __repr__(self) -> str:
        counts = ", ".join(
            f"{n} {label}"
            for label, n in zip(*np.unique(self.labels, return_counts=True), strict=True)
        )
        return f"<{type(self).__name__}: {counts or 'none'}>"


def in_blocks(results: _Some) -> Iterator[_Some]:
    """Few enough rows at a time to hold as Python objects."""
    for start in range(0, len(results), _ROWS_AT_ONCE):
        yield results[start : start + _ROWS_AT_ONCE]


def joined(pieces: Sequence[_Some]) -> _Some:
    """Rows of one model, with the same leading columns and no corrections."""
    first = pieces[0]
    return replace(
        first,
        elements=type(first.elements).join([piece.elements for piece in pieces]),
        outputs=Outputs.join([piece.outputs for piece in pieces]),
        leading={
            name: np.concatenate([one.leading[name] for one in pieces]) for name in first.leading
        },
    )

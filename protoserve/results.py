"""Many explanations, held as arrays until someone asks for a row."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np

from protoserve._arrays import Array, softmax
from protoserve.bundle import Bundle
from protoserve.errors import UsageError
from protoserve.evidence import Outputs, flatten
from protoserve.explanation import Explanation, drawable
from protoserve.inputs.elements import Elements
from protoserve.rows import as_dicts

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_ROWS_AT_ONCE = 512


@dataclass(frozen=True, eq=False, repr=False)
class Results(Sequence[Explanation]):
    """Indexing with a number gives an `Explanation`; with a slice or an array, more `Results`."""

    _bundle: Bundle
    bias: Array  # (class,)
    _elements: Elements
    _outputs: Outputs
    _leading: Mapping[str, Array] = field(default_factory=dict)  # id, or sample and time
    _top: int | None = None

    @property
    def classes(self) -> list[str]:
        """The labels that the class axis of every array stands for."""
        return list(self._bundle.manifest.labels)

    @property
    def labels(self) -> Array:
        return np.asarray(np.array(self.classes)[self.logits.argmax(axis=1)])

    @property
    def logits(self) -> Array:
        return self._outputs.logits

    @property
    def probabilities(self) -> Array:
        return softmax(self.logits)

    @property
    def contributions(self) -> Array:
        """(row, slot, class). A slot is a SESM head or a GAProtoNet edge."""
        return self._outputs.contributions

    @property
    def weights(self) -> Array:
        return self._outputs.weights

    @property
    def masks(self) -> Array | None:
        """(row, head, element), for SESM."""
        return self._outputs.masks

    @property
    def truncated(self) -> Array:
        return self._elements.truncated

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
        elements, outputs = self._elements.take(rows), self._outputs.take(rows)
        if outputs.masks is not None and len(
            elements
        ):  # no wider than the longest row that is left
            outputs = outputs._replace(masks=outputs.masks[..., : elements.lengths.max()])
        return replace(
            self,
            _elements=elements,
            _outputs=outputs,
            _leading={name: column[rows] for name, column in self._leading.items()},
        )

    def __iter__(self) -> Iterator[Explanation]:
        for block in self._blocks():
            for i, row in enumerate(block.to_dicts()):
                yield drawable(row, block._drawn_input(i), self._bundle.prototypes)

    def top(self, count: int | None) -> Self:
        """Keep the strongest `count` pieces of evidence a row; the rest become `remainder`."""
        if count is not None and count < 0:
            raise UsageError(f"top is {count}; it must be 0 or more.")
        return replace(self, _top=count)

    def to_dicts(self, *, inputs: bool = False) -> list[dict[str, Any]]:
        """The rows as JSON values. With `inputs`, each has its `input` too."""
        if not len(self):
            return []
        flat = flatten(self._outputs, self._elements, self._top)
        rows = as_dicts(self._bundle, self.bias, self.logits, flat, self._elements, self._leading)
        if inputs:
            for i, row in enumerate(rows):
                row["input"] = self._elements.source(i)
        return rows

    def to_arrow(self) -> "pa.Table":
        """The rows, less their sentences, with evidence as a nested column."""
        from protoserve.arrow import as_table

        flat = flatten(self._outputs, self._elements, self._top)
        return as_table(self._bundle, self.bias, self.logits, flat, self._elements, self._leading)

    def to_pandas(self) -> "pd.DataFrame":
        frame: pd.DataFrame = self.to_arrow().flatten().to_pandas()
        return frame

    def _blocks(self) -> Iterator[Self]:
        for start in range(0, len(self), _ROWS_AT_ONCE):
            yield self[start : start + _ROWS_AT_ONCE]

    def _drawn_input(self, row: int) -> Any:
        return self._elements.source(row)

    def _repr_html_(self) -> str:
        from protoserve.report.pages import notebook_table

        return notebook_table(self[:10].to_dicts(), len(self))

    def __repr__(self) -> str:
        counts = ", ".join(
            f"{n} {label}"
            for label, n in zip(*np.unique(self.labels, return_counts=True), strict=True)
        )
        return f"<{type(self).__name__}: {counts or 'none'}>"

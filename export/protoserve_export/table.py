"""A bundle's prototypes, open for change, with the graph's constants that hold them."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from protoserve._core.arrays import Array
from protoserve.bundle.manifest import Prototype, Slot
from protoserve.bundle.opening import CARD, CATALOGUE, GRAPH, Bundle
from protoserve.errors import UsageError
from protoserve_export.writing import TABLE, write_bundle


class Table:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self._graph = bundle, onnx.load(bundle.path / GRAPH)
        constants = self._graph.graph.initializer
        self._held = {c.name.removeprefix(TABLE): c for c in constants if c.name.startswith(TABLE)}
        self.columns = {name: numpy_helper.to_array(one) for name, one in self._held.items()}
        self.prototypes, self.slots = list(bundle.catalogue.prototypes), bundle.manifest.slots
        if bundle.manifest.ecg:
            raise UsageError(
                f"{bundle.path}: an ECG model's prototypes have no say in its labels. Correct a "
                "recording's beats, and tune it with `train --from`."
            )
        if not self.prototypes:
            raise UsageError(f"{bundle.path} is a black box, and has no prototypes to edit.")
        if not self.columns:
            raise UsageError(f"{bundle.path} cannot be edited as it is. Export its run again.")

    @property
    def shared(self) -> bool:
        """Whether all heads have the same prototypes, which then decide the answer."""
        return "kin" in self.columns

    def remove(self, ids: Collection[str]) -> None:
        kept = np.array([one.id not in ids for one in self.prototypes])
        self.prototypes = [one for one in self.prototypes if one.id not in ids]
        if self.shared:
            self.columns = {name: column[kept] for name, column in self.columns.items()}
            return self._relist()
        heads = self.columns["prototypes"].copy()
        for vectors, slot in zip(heads, self.slots, strict=True):
            left = [place for place, name in enumerate(slot.prototypes) if name not in ids]
            if len(left) < 2:
                raise UsageError(f"head {slot.head} needs two prototypes. Train again instead.")
            vectors[: len(left)] = vectors[left]
            vectors[len(left) :] = -(len(vectors.T) ** -0.5)  # no part is negative, so none is near
        self.columns["prototypes"] = heads
        self.slots = [
            Slot(head=slot.head, prototypes=[name for name in slot.prototypes if name not in ids])
            for slot in self.slots
        ]

    def add(self, prototypes: list[Prototype], vectors: Array) -> None:
        labels = self.bundle.manifest.labels
        new = {
            "prototypes": vectors,
            "kin": np.array([labels.index(one.label) for one in prototypes]),
            "strengths": np.zeros(len(prototypes)),
        }
        self.columns = {
            name: np.concatenate([column, new[name].astype(column.dtype)])
            for name, column in self.columns.items()
        }
        self.prototypes += prototypes
        self._relist()

    def _relist(self) -> None:
        if self.slots[0].prototypes:
            heads = sorted({slot.head for slot in self.slots})
            self.slots = [Slot(head=h, prototypes=[p.id]) for h in heads for p in self.prototypes]

    def graph(self) -> bytes:
        for name, constant in self._held.items():
            constant.CopyFrom(numpy_helper.from_array(self.columns[name], constant.name))
        return bytes(self._graph.SerializeToString())

    def write(self, folder: Path, card: str) -> None:
        bundle, left = self.bundle, {one.id for one in self.prototypes} | {None}
        points = [point for point in bundle.catalogue.map if point.prototype in left]
        catalogue = bundle.catalogue.model_copy(
            update={"prototypes": self.prototypes, "map": points}
        )
        others = bundle.manifest.checksums.keys() - {GRAPH, CATALOGUE, CARD}
        files = {name: (bundle.path / name).read_bytes() for name in sorted(others)}
        manifest = bundle.manifest.model_copy(update={"slots": self.slots})
        write_bundle(folder, manifest, catalogue, card, {GRAPH: self.graph(), **files})

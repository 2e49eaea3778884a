"""A stretch model's prototypes, open for change. They shape its graph, which is traced again."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save

from protoserve._core.arrays import Array
from protoserve.bundle.opening import GRAPH, WEIGHTS
from protoserve.model import Model
from protoserve.tables.files import Rows
from protoserve_export.graph import build_graph
from protoserve_export.table import new_id, shortfall, write_edited
from protoserve_training.data.examples import Examples
from protoserve_training.inference import answers
from protoserve_training.models.matching import Shapes
from protoserve_training.models.stretches import Stretches, closeness
from protoserve_training.stretches.candidates import as_prototypes, cut_candidates, distances_to

_CANDIDATES = 400  # for each added example
_CPU = torch.device("cpu")


class StretchTable:
    def __init__(self, model: Model) -> None:
        self._model = model
        self.prototypes = list(model.bundle.catalogue.prototypes)
        self._network = Stretches(len(model.labels)).eval().requires_grad_(False)
        self._network.load_state_dict(load_file(model.bundle.path / WEIGHTS))

    def _keep(self, places: torch.Tensor) -> None:
        old = self._network
        old.fill(
            old.shapes.take(places), old.floors[places], old.kin[places], old.strengths[places]
        )
        self.prototypes = [self.prototypes[place] for place in places.tolist()]

    def remove(self, ids: Collection[str]) -> None:
        kept = [place for place, one in enumerate(self.prototypes) if one.id not in ids]
        self._keep(torch.tensor(kept, dtype=torch.int64))

    def _novelty(self, shapes: Shapes, label: int) -> torch.Tensor:
        """Each one's distance from the nearest prototype of another class that it compares with."""
        theirs = self._network.shapes.take(self._network.kin != label)
        alike = (
            (shapes.dilations[:, None] == theirs.dilations)
            & (shapes.views[:, None] == theirs.views)
            & (shapes.channels[:, None] == theirs.channels)
            & (shapes.by_shape[:, None] == theirs.by_shape)
        )
        apart = torch.cdist(shapes.points, theirs.points) / shapes.points.shape[1] ** 0.5
        nearest = apart.where(alike, torch.inf).amin(dim=1) if len(theirs.points) else torch.inf
        return torch.ones(len(shapes.points)).mul(nearest).nan_to_num(posinf=0)

    def add_rows(self, rows: Rows) -> list[str]:
        """Of each example, the stretch that is least like any other class's.

        It matches only near copies, and votes as strongly as it takes for its example to win.
        """
        network, model, added = self._network, self._model, []
        with rows.naming_places():
            elements = model.network.cut(rows.inputs)
        references = np.array([Path(place).name for place in rows.places])
        examples = Examples(elements, rows.class_numbers(model.labels), references, references)
        usual_floor, usual_strength = network.floors.median(), network.strengths.median()
        rng, stretches = np.random.default_rng(0), network.shapes.take(~network.shapes.are_traits)
        dilations = np.union1d(stretches.dilations.numpy(), 1)
        for row, label in enumerate(examples.labels.tolist()):
            example = examples.take(np.array([row]))
            candidates = cut_candidates(
                example, _CANDIDATES, network.prototypes.shape[1], dilations, rng
            )
            room = self._novelty(candidates.shapes, label)
            if len(others := np.flatnonzero(examples.labels != label)):
                room = room.minimum(
                    distances_to(candidates.shapes, elements.take(others), _CPU).amin(dim=0)
                )
            best = candidates.take(room.argmax()[None])
            floor = (room.max() / 2).clamp(max=usual_floor).clamp(min=0.1)[None]
            own = closeness(distances_to(best.shapes, example.elements, _CPU)[0], floor)
            lacking = float(shortfall(answers(network, example.elements).logits, example.labels)[0])
            network.fill(
                Shapes._make(map(torch.cat, zip(network.shapes, best.shapes, strict=True))),
                torch.cat([network.floors, floor]),
                torch.cat([network.kin, torch.tensor([label])]),
                torch.cat(
                    [network.strengths, (lacking / own.clamp(min=0.1)).clamp(min=usual_strength)]
                ),
            )
            added.append(new_id(model.version, row))
            (prototype,) = as_prototypes(best, example, model.labels)
            self.prototypes.append(prototype.model_copy(update={"id": added[-1]}))
            self._keep(network.shapes.order())
        return added

    def settle(self) -> None:
        """Its prototypes vote on their own, so nothing is fitted again."""

    def shift_bias(self, offsets: Array) -> None:
        self._network.bias.add_(torch.from_numpy(offsets).float())

    def write(self, folder: Path, card: str, thresholds: dict[str, float]) -> None:
        model, network = self._model, self._network
        graph = build_graph(network, model.network.cut([model.manifest.example]), half=False)
        files = {GRAPH: graph.SerializeToString(), WEIGHTS: save(network.state_dict())}
        write_edited(model.bundle, folder, self.prototypes, network.strengths.numpy(), card, files)

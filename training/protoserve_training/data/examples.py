"""Labelled examples, cut into elements."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from protoserve._core.arrays import Array
from protoserve.kinds import Cutter, Elements
from protoserve_training.data.disclosure import Disclosure, Stretch
from protoserve_training.ecg.stage_files import StageFiles


@dataclass(frozen=True)
class Examples:
    elements: Elements
    labels: Array  # class numbers
    references: Array  # where each comes from; empty for a made-up example, never a prototype
    groups: Array  # the patient; every row its own where there are none
    targets: Array | None = None  # (example, class): tags, or a teacher's probabilities

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Array) -> "Examples":
        return Examples(
            self.elements.take(rows),
            self.labels[rows],
            self.references[rows],
            self.groups[rows],
            None if self.targets is None else self.targets[rows],
        )

    def in_turns(self, rng: np.random.Generator) -> Array:
        """The rows in a random order in which the classes take turns."""
        order = rng.permutation(len(self))
        turns = np.zeros(len(order), dtype=np.int64)
        for label in np.unique(self.labels):
            own = self.labels[order] == label
            turns[own] = np.arange(own.sum())
        return order[np.argsort(turns, kind="stable")]

    @staticmethod
    def join(pieces: Sequence["Examples"]) -> "Examples":
        elements = [piece.elements for piece in pieces]
        targets = [piece.targets for piece in pieces if piece.targets is not None]
        return Examples(
            type(elements[0]).join(elements),
            np.concatenate([piece.labels for piece in pieces]),
            np.concatenate([piece.references for piece in pieces]),
            np.concatenate([piece.groups for piece in pieces]),
            np.concatenate(targets) if targets else None,
        )


class Dataset(NamedTuple):
    train: Examples
    validation: Examples
    labels: list[str]
    cutter: Cutter
    fingerprint: str
    word_table: Tensor | None = None
    stages: StageFiles | None = None  # what cut the examples from their recordings
    records: dict[str, list[str]] | None = None  # the sets and records that they come from
    masked: dict[str, int] | None = None  # contact details, by kind
    tagged: bool = False  # whether `targets` are tags, and `labels` only the rarest of each row
    split_at_random: bool = False  # rather than by the user, or by groups
    disclosure: Disclosure | None = None  # None if all of the inputs may be shown
    columns: Sequence[str] = ()  # that the inputs were read from, if those go by name

    def hidden(self, text: str) -> list[Stretch]:
        """What a bundle may not show of a training text."""
        return self.disclosure.hidden(text) if self.disclosure else []

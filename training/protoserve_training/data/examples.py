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
    authors: Array | None = None  # the groups that a user's table names

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Array) -> "Examples":
        return Examples(
            self.elements.take(rows),
            self.labels[rows],
            self.references[rows],
            self.groups[rows],
            None if self.targets is None else self.targets[rows],
            None if self.authors is None else self.authors[rows],
        )

    def targets_among(self, classes: int) -> Array:
        """(example, class): `targets`, or else 1 for the label."""
        if self.targets is not None:
            return self.targets
        return np.asarray(self.labels[:, None] == np.arange(classes), np.float32)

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
        authors = [one.groups if one.authors is None else one.authors for one in pieces]
        return Examples(
            type(elements[0]).join(elements),
            np.concatenate([piece.labels for piece in pieces]),
            np.concatenate([piece.references for piece in pieces]),
            np.concatenate([piece.groups for piece in pieces]),
            np.concatenate(targets) if targets else None,
            np.concatenate(authors) if any(one.authors is not None for one in pieces) else None,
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
    split_off: bool = False  # whether the validation rows were taken from the training file
    split_at_random: bool = False  # rather than by the user, or by groups
    disclosure: Disclosure | None = None  # None if all of the inputs may be shown
    columns: Sequence[str] = ()  # that the inputs were read from, if those go by name

    @property
    def class_sizes(self) -> Array:
        return np.bincount(self.train.labels, minlength=len(self.labels))

    def hidden(self, text: str) -> list[Stretch]:
        """What a bundle may not show of a training text."""
        return self.disclosure.hidden(text) if self.disclosure else []

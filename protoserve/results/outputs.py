"""What a graph gives, as arrays with a row for each input."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array


class Outputs(NamedTuple):
    logits: Array  # (row, class)
    contributions: Array  # (row, slot, class)
    weights: Array  # (row, slot); 0 where a slot is no piece of evidence
    similarities: Array | None = None  # (row, slot, prototype)
    masks: Array | None = None  # (row, slot, element)
    key_masks: Array | None = None  # like `masks`: the few elements that do the most
    nearest: Array | None = None  # like `similarities`: places in the catalogue
    # (row, slot, 3): start, end and region, where slots are gathered by place. What the pieces
    # leave over is then the contribution of a slot with no weight.
    places: Array | None = None
    typicality: Array | None = None  # (row,): familiarity, where the slots no longer tell it
    traits: Array | None = None  # (row, slot): which trait of a whole channel, or 0 for none
    measures: Array | None = None  # (row, channel, trait)
    against: Array | None = None  # (row,): a class that the caller names in the runner-up's place

    def take(self, rows: Array | slice) -> "Outputs":
        return Outputs._make([None if column is None else column[rows] for column in self])

    def opposed(self, against: int | None) -> "Outputs":
        return (
            self if against is None else self._replace(against=np.full(len(self.logits), against))
        )

    def fitted(self, elements: int) -> "Outputs":
        def padded(masks: Array | None) -> Array | None:
            if masks is None or masks.shape[2] >= elements:
                return None if masks is None else masks[..., :elements]
            return np.pad(masks, ((0, 0), (0, 0), (0, elements - masks.shape[2])))

        return self._replace(masks=padded(self.masks), key_masks=padded(self.key_masks))

    @staticmethod
    def join(pieces: Sequence["Outputs"]) -> "Outputs":
        """Those with fewer slots get empty ones."""

        def joined(arrays: Sequence[Array]) -> Array:
            if len({one.shape[1:2] for one in arrays}) == 1:
                return np.concatenate(arrays)
            slots = max(one.shape[1] for one in arrays)
            whole = np.zeros((sum(map(len, arrays)), slots, *arrays[0].shape[2:]), arrays[0].dtype)
            for one, end in zip(arrays, np.cumsum(list(map(len, arrays))), strict=True):
                whole[end - len(one) : end, : one.shape[1]] = one
            return whole

        columns = zip(*pieces, strict=True)
        return Outputs._make(None if one[0] is None else joined(one) for one in columns)

    @staticmethod
    def added(views: Sequence["Outputs"], shares: Array, bias: Array) -> "Outputs":
        """Several views of the same inputs as one: each view's slots follow those before."""
        scaled = [
            view._replace(
                contributions=view.contributions * share[:, None, None],
                weights=view.weights * share[:, None],
                masks=None if view.masks is None else view.masks & (share > 0)[:, None, None],
            )
            for view, share in zip(views, shares.T, strict=True)
        ]
        columns = zip(*(view[1:] for view in scaled), strict=True)
        contributions, *rest = (None if one[0] is None else np.hstack(one) for one in columns)
        assert contributions is not None
        return Outputs._make([bias + contributions.sum(axis=1), contributions, *rest])

    def familiarity(self, plainness: Array) -> Array:
        """The cosine of each piece of evidence and its nearest prototype, as a weighted mean."""
        if self.typicality is not None:
            return np.asarray(self.typicality * plainness)
        assert self.similarities is not None
        closest = reduce(np.maximum, np.moveaxis(self.similarities, 2, 0)).clip(0, 1)
        total = self.weights.sum(axis=1).clip(min=1e-9)
        return np.asarray((closest * self.weights).sum(axis=1) / total * plainness).clip(max=1)

    def closest(self, slot_prototypes: Array) -> Array:
        """(row, slot): the place in the catalogue of each slot's nearest prototype."""
        if self.nearest is not None:
            return self.nearest[..., 0]
        assert self.similarities is not None
        slots = np.arange(self.weights.shape[1]) % len(slot_prototypes)
        return np.asarray(slot_prototypes[slots, self.similarities.argmax(axis=2)])

    def ranked(self, cutoffs: Array | None = None) -> tuple[Array, Array, Array, Array]:
        """Winners, runners-up, and supports (row, slot) with their order; unused slots last.

        Tags have `cutoffs` for their logits, and a piece supports the tag that it adds most to.
        """
        margins = self.logits if cutoffs is None else self.logits - cutoffs
        classes, rows = np.argsort(-margins, axis=1, kind="stable"), np.arange(len(self.logits))
        winners, rivals = classes[:, 0], classes[:, 1]
        if self.against is not None:
            rivals = np.where(self.against == winners, rivals, self.against)
        if cutoffs is None:
            supports = self.contributions[rows, :, winners] - self.contributions[rows, :, rivals]
        else:
            supports = self.contributions.max(axis=2)
        order = np.argsort(np.where(self.weights > 0, -supports, np.inf), axis=1, kind="stable")
        return winners, rivals, supports, order

    def strongest(self) -> tuple[Array, Array]:
        """Each row's strongest slot, and its similarities (row, prototype). Not for twins."""
        assert self.similarities is not None
        slots = self.ranked()[3][:, 0]
        return slots, self.similarities[np.arange(len(slots)), slots]

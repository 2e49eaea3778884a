"""The graph's outputs, and the evidence in them as flat, sorted columns."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.bundle import Bundle
from protoserve.kinds import Apart, Elements, Layout, Measure, Spans, find_spans

_NEAREST = 2  # prototypes named for each piece of evidence, unless the graph picks them


class Outputs(NamedTuple):
    logits: Array  # (row, class)
    contributions: Array  # (row, slot, class)
    weights: Array  # (row, slot); 0 where a slot gives no evidence
    similarities: Array | None = None  # (row, slot, prototype)
    masks: Array | None = None  # (row, slot, element)
    key_masks: Array | None = None  # like `masks`: the few elements that do the most
    nearest: Array | None = None  # like `similarities`: places in the catalogue

    def take(self, rows: Array | slice) -> "Outputs":
        return Outputs._make(None if column is None else column[rows] for column in self)

    def fitted(self, elements: int) -> "Outputs":
        def padded(masks: Array | None) -> Array | None:
            if masks is None or masks.shape[2] >= elements:
                return None if masks is None else masks[..., :elements]
            return np.pad(masks, ((0, 0), (0, 0), (0, elements - masks.shape[2])))

        return self._replace(masks=padded(self.masks), key_masks=padded(self.key_masks))

    @staticmethod
    def join(pieces: Sequence["Outputs"]) -> "Outputs":
        columns = zip(*pieces, strict=True)
        return Outputs._make(None if one[0] is None else np.concatenate(one) for one in columns)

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

    def gathered(self, apart: Apart, bias: Array) -> "Outputs":
        """From a row for each element, with one slot, to a slot for each element of each input."""
        used = np.arange(apart.counts.max(initial=1)) < apart.counts[:, None]
        scales = np.repeat(apart.scales, apart.counts)[:, None]
        scaled = self._replace(
            contributions=self.contributions * scales[..., None], weights=self.weights * scales
        )

        def in_slots(column: Array) -> Array:
            slots = np.zeros((*used.shape, *column.shape[2:]), column.dtype)
            slots[used] = column[:, 0]
            return slots

        contributions, *rest = (None if one is None else in_slots(one) for one in scaled[1:])
        assert contributions is not None
        total = contributions.sum(axis=1, dtype=np.float64)
        return Outputs._make([(bias + total).astype(np.float32), contributions, *rest])

    def familiarity(self, plainness: Array) -> Array:
        """The cosine of each piece of evidence and its nearest prototype, as a weighted mean."""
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

    def ranked(self) -> tuple[Array, Array, Array, Array]:
        """Winners, runners-up, and supports (row, slot) with their order; unused slots last."""
        classes, rows = np.argsort(-self.logits, axis=1, kind="stable"), np.arange(len(self.logits))
        winners, rivals = classes[:, 0], classes[:, 1]
        supports = self.contributions[rows, :, winners] - self.contributions[rows, :, rivals]
        order = np.argsort(np.where(self.weights > 0, -supports, np.inf), axis=1, kind="stable")
        return winners, rivals, supports, order

    def strongest(self) -> tuple[Array, Array]:
        """Each row's strongest slot, and its similarities (row, prototype). Not for twins."""
        assert self.similarities is not None
        slots = self.ranked()[3][:, 0]
        return slots, self.similarities[np.arange(len(slots)), slots]


class Flat(NamedTuple):
    """One entry for each piece of evidence: row after row, by falling support."""

    winners: Array  # (row,)
    rivals: Array  # (row,)
    offsets: Array  # (row + 1,): where each row's entries start
    remainder: Array | None  # (row, class)
    heads: Array
    leads: Array | None
    weights: Array
    contributions: Array
    supports: Array
    nearest: Array  # (entry, few): places in the catalogue
    similarities: Array
    spans: Spans
    key_spans: Spans | None
    layout: Layout
    measures: dict[str, Measure]


def offsets_of(owners: Array, count: int) -> Array:
    return np.concatenate([[0], np.cumsum(np.bincount(owners, minlength=count))]).astype(np.int32)


def _nearest(similarities: Array) -> tuple[Array, Array]:
    entries, few = np.arange(len(similarities)), min(_NEAREST, similarities.shape[1])
    places = np.zeros((len(entries), few), dtype=np.int64)
    values = np.zeros((len(entries), few), dtype=np.float32)
    for rank in range(few):
        places[:, rank] = best = similarities.argmax(axis=1)
        values[:, rank], similarities[entries, best] = similarities[entries, best], -np.inf
    return places, values


def flatten(bundle: Bundle, outputs: Outputs, elements: Elements, top: int | None) -> Flat:
    winners, rivals, supports, order = outputs.ranked()
    width = order.shape[1]
    used = np.arange(width) < (outputs.weights > 0).sum(axis=1, keepdims=True)
    rows, ranks = np.nonzero(used[:, :top])
    slots = order[rows, ranks]
    entries = rows * width + slots

    def picked(column: Array | None) -> Array:
        if column is None:
            return np.zeros((len(entries), 0), dtype=bool)
        return np.asarray(
            column.reshape(len(order) * width, *column.shape[2:]).take(entries, axis=0)
        )

    remainder = None
    if top is not None:
        remainder = np.take_along_axis(outputs.contributions, order[:, top:, None], axis=1).sum(
            axis=1
        )
    views, seen, leads = elements.views(), rows, None
    if views:
        view, slots = np.divmod(slots, width // len(views.each))
        elements = type(views.each[0]).join(views.each)
        seen, leads = rows + view * len(order), views.leads[rows, view]
    layout, masks = elements.layout(), picked(outputs.masks)
    similarities = picked(outputs.similarities)
    if outputs.nearest is None:
        heads = np.array([slot.head for slot in bundle.manifest.slots])[slots]
        spans = find_spans(masks, seen, layout)
        places, similarities = _nearest(similarities)
        nearest = bundle.slot_prototypes[slots[:, None], places]
    else:  # a slot is an element
        heads, nearest = slots, picked(outputs.nearest)
        spans = Spans(np.arange(len(rows)), *(column[rows, slots] for column in layout[:3]))
    return Flat(
        winners,
        rivals,
        offsets_of(rows, len(order)),
        remainder,
        heads.astype(np.int32),
        leads,
        picked(outputs.weights),
        picked(outputs.contributions),
        picked(supports),
        nearest,
        similarities,
        spans,
        None if outputs.key_masks is None else find_spans(picked(outputs.key_masks), seen, layout),
        layout,
        {} if outputs.masks is None else elements.measures(masks, seen),
    )

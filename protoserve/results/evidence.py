"""The evidence in a graph's outputs, as flat, sorted columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.bundle import Bundle
from protoserve.kinds import Elements, Measure, Spans, find_spans
from protoserve.results.outputs import Outputs

_NEAREST = 2  # prototypes named for each piece of evidence, unless the graph picks them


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
    regions: Sequence[str | None]  # the names that spans have
    measures: dict[str, Measure]
    gathered: dict[str, Measure]  # of each row, and of all its evidence whatever `top` keeps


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
    winners, rivals, supports, order = outputs.ranked(bundle.manifest.tag_cutoffs)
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
    if top is not None or outputs.places is not None:
        left_out = np.ones(order.shape, dtype=np.float32)
        left_out[rows, slots] = 0
        remainder = (left_out[:, None] @ outputs.contributions)[:, 0]
    spec, whole_inputs = bundle.manifest.input, elements
    views, seen, leads = elements.views(), rows, None
    if views:
        view, slots = np.divmod(slots, width // len(views.each))
        elements = type(views.each[0]).join(views.each)
        seen, leads = rows + view * len(order), views.leads[rows, view]
    masks, similarities = picked(outputs.masks), picked(outputs.similarities)
    measures, gathered = {}, {}
    if outputs.masks is not None:
        readings = spec.readings(elements, bundle.calipers)
        measures = elements.measures(masks, seen, readings)
        gathered = spec.gathered(whole_inputs, outputs.masks, supports, readings)
    heads, nearest, key_spans = slots, picked(outputs.nearest), None
    if outputs.places is not None:
        regions = spec.regions
        spans = Spans(np.arange(len(rows)), *picked(outputs.places).T)
        if outputs.measures is not None:
            channels = spans.regions
            measures = spec.traits(
                picked(outputs.traits), channels, outputs.measures[rows, channels]
            )
    elif outputs.nearest is not None:  # a slot is an element
        layout = elements.layout()
        regions = layout.names
        spans = Spans(np.arange(len(rows)), *(column[rows, slots] for column in layout[:3]))
    else:
        layout = elements.layout()
        heads = np.array([slot.head for slot in bundle.manifest.slots])[slots]
        regions, spans = layout.names, find_spans(masks, seen, layout)
        places, similarities = _nearest(similarities)
        nearest = bundle.slot_prototypes[slots[:, None], places]
        if outputs.key_masks is not None:
            key_spans = find_spans(picked(outputs.key_masks), seen, layout)
    read_regions = regions
    spans, regions = spec.shown_spans(spans, read_regions, elements, seen)
    if key_spans is not None:
        key_spans = spec.shown_spans(key_spans, read_regions, elements, seen)[0]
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
        key_spans,
        regions,
        measures,
        gathered,
    )

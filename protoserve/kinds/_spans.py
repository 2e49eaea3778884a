"""Selected elements as spans in the caller's coordinates."""

from typing import NamedTuple

import numpy as np

from protoserve._core.arrays import Array
from protoserve.kinds._elements import Layout


class Spans(NamedTuple):
    """Flat columns, in the order of the masks that they come from."""

    owners: Array  # index of the mask
    starts: Array
    ends: Array
    regions: Array


def find_spans(masks: Array, rows: Array, layout: Layout) -> Spans:
    """Merge neighbouring selected elements. `masks` is (mask, element), of the inputs `rows`."""
    width = layout.starts.shape[1]
    owners, elements = np.divmod(np.flatnonzero(masks), masks.shape[1])
    places = rows[owners] * width + elements
    regions = layout.regions.reshape(-1)[places]
    opens = np.ones(len(places) + 1, dtype=bool)
    opens[1:-1] = (np.diff(owners) != 0) | (np.diff(elements) != 1) | (np.diff(regions) != 0)
    first, last = opens[:-1], opens[1:]
    return Spans(
        owners[first],
        layout.starts.reshape(-1)[places[first]],
        layout.ends.reshape(-1)[places[last]],
        regions[first],
    )


def span_dicts(spans: Spans, layout: Layout) -> list[dict[str, int | str]]:
    names = [layout.names[region] for region in spans.regions.tolist()]
    return [
        {"start": start, "end": end, "name": name} if name else {"start": start, "end": end}
        for start, end, name in zip(spans.starts.tolist(), spans.ends.tolist(), names, strict=True)
    ]

"""From the graph's own slots to the pieces of evidence that a reader is shown."""

import numpy as np

from protoserve._core.arrays import Array
from protoserve.kinds import Apart
from protoserve.results.outputs import Outputs
from protoserve.results.stretch_pieces import stretch_pieces
from protoserve.results.word_pieces import word_pieces


def _phrase_pieces(outputs: Outputs, apart: Apart, bias: Array) -> Outputs:
    """From a row for each phrase, with one slot, to a slot for each phrase of each text."""
    used = np.arange(apart.counts.max(initial=1)) < apart.counts[:, None]
    scales = np.repeat(apart.scales, apart.counts)[:, None]
    scaled = outputs._replace(
        contributions=outputs.contributions * scales[..., None], weights=outputs.weights * scales
    )

    def in_slots(column: Array) -> Array:
        slots = np.zeros((*used.shape, *column.shape[2:]), column.dtype)
        slots[used] = column[:, 0]
        return slots

    contributions, *rest = (None if one is None else in_slots(one) for one in scaled[1:])
    assert contributions is not None
    total = contributions.sum(axis=1, dtype=np.float64)
    return Outputs._make([(bias + total).astype(np.float32), contributions, *rest])


def gathered(outputs: Outputs, apart: Apart | None, bias: Array) -> Outputs:
    """With a row for each input. `apart` is how the inputs were fed, if not whole."""
    if apart is None:
        return outputs if outputs.places is None else stretch_pieces(outputs)
    gather = _phrase_pieces if apart.word_counts is None else word_pieces
    return gather(outputs, apart, bias)

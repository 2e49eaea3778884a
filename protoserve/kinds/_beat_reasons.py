"""A beat's evidence gathered by what a reader knows, with what can be measured of each."""

import numpy as np

from protoserve._core.arrays import Array, row_maxima, row_means, row_sums
from protoserve.kinds._elements import Measure

REASONS = ("p_wave", "qrs", "st_t", "timing", "rhythm")
REGIONS = np.array([0, 0, 0, 0, 1, 1, 2, 2, 2, 2, 3, 4])  # each element's place in `REASONS`
_PARTS = slice(10, 36), slice(35, 58), slice(60, 100)  # samples of the first three
_TINY = 1e-20


def gathered_supports(masks: Array, supports: Array) -> Measure:
    """A head's support is shared equally among the elements that it selects, so the sum holds.

    `masks` are (beat, slot, element), and `supports` (beat, slot).
    """
    counts = masks.astype(np.float32) @ np.eye(len(REASONS), dtype=np.float32)[REGIONS]
    shares = counts / row_sums(counts).clip(min=1)[..., None]
    return Measure(REASONS, np.einsum("bs,bsr->br", supports, shares), np.ones(len(masks), bool))


def _deviation(waves: Array) -> Array:
    centred = waves - row_means(waves)[..., None]
    return np.asarray(np.sqrt(row_means(centred * centred)))


def wave_changes(waves: Array, usual: Array) -> dict[str, Array]:
    """For each part of a beat: the size of its difference from the usual beat, over its size."""
    qrs = usual[..., _PARTS[1]]
    qrs_size = row_maxima(qrs) + row_maxima(-qrs)
    least = 0.05 * qrs_size + _TINY  # a flat stretch has no shape to differ from
    difference = waves - usual

    def change(part: slice) -> Array:
        size = np.maximum(_deviation(usual[..., part]), least)
        return np.asarray((_deviation(difference[..., part]) / size).clip(max=99))

    return {f"{name}_change": change(part) for name, part in zip(REASONS, _PARTS, strict=False)}

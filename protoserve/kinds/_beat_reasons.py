"""A beat's evidence gathered by what a reader knows, with what can be measured of each."""

import numpy as np

from protoserve._core.arrays import Array
from protoserve.kinds._elements import Measure
from protoserve.kinds.calipers import Calipers

REASONS = ("p_wave", "qrs", "st_t", "timing", "rhythm")
REGIONS = np.array([0, 0, 0, 0, 1, 1, 2, 2, 2, 2, 3, 4])  # each element's place in `REASONS`
_PARTS = slice(10, 36), slice(35, 58), slice(60, 100)  # samples of the first three
_TINY = 1e-20


def gathered_supports(masks: Array, supports: Array) -> Measure:
    """A head's support is shared equally among the elements that it selects, so the sum holds.

    `masks` are (beat, slot, element), and `supports` (beat, slot).
    """
    counts = masks.astype(np.float32) @ np.eye(len(REASONS), dtype=np.float32)[REGIONS]
    shares = counts / counts.sum(axis=2, keepdims=True).clip(min=1)
    return Measure(REASONS, np.einsum("bs,bsr->br", supports, shares), np.ones(len(masks), bool))


def wave_measures(waves: Array, usual: Array, calipers: Calipers) -> dict[str, Array]:
    """Of one lead. A change is the size of the difference from the usual beat, over its size."""
    width_ms, p_wave = calipers.measure(waves)
    usual_width_ms, usual_p_wave = calipers.measure(usual)
    qrs_size = np.ptp(usual[:, _PARTS[1]], axis=1)

    def change(part: slice) -> Array:
        least = 0.05 * qrs_size + _TINY  # a flat stretch has no shape to differ from
        size = np.maximum(usual[:, part].std(axis=1), least)
        return np.asarray(((waves[:, part] - usual[:, part]).std(axis=1) / size).clip(max=99))

    return {
        "qrs_ms": width_ms,
        "usual_qrs_ms": usual_width_ms,
        "p_wave": p_wave,
        "usual_p_wave": usual_p_wave,
        **{f"{name}_change": change(part) for name, part in zip(REASONS, _PARTS, strict=False)},
    }

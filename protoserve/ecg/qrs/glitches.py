"""Samples that no heart or pacemaker can have made, such as a recorder's code for an error.

Left in, one would be the steepest slope for seconds around, and the beats there would vanish.
"""

import numpy as np

from protoserve._core.arrays import Array, latest

_LONGEST_S = 0.008  # so much of a block may be absurd. A QRS complex takes far longer
# How far one stands out, in multiples of the range of the rest. The filter spreads a sample out,
# so at a high rate it must be larger to do harm, and a pacemaker's spike stays.
_LEAST_RATIO, _RATIO_A_HERTZ = 20, 0.055


def without_glitches(blocks: Array, fs: float) -> Array:
    """(block, sample), in which each is bridged as a missing sample is."""
    most = max(round(_LONGEST_S * fs), 1)
    ordered = np.sort(blocks, axis=1)
    low, high = ordered[:, most], ordered[:, -1 - most]
    margin = max(_LEAST_RATIO, _RATIO_A_HERTZ * fs) * (high - low)
    low, high = low - margin, high + margin
    spoiled = np.flatnonzero(((ordered[:, 0] < low) | (ordered[:, -1] > high)) & (margin > 0))
    if not len(spoiled):
        return blocks
    own = blocks[spoiled]
    sound = (own >= low[spoiled, None]) & (own <= high[spoiled, None])
    nearest = np.maximum(latest(sound), sound.argmax(axis=1)[:, None])
    mended = blocks.copy()
    mended[spoiled] = np.take_along_axis(own, nearest, axis=1)
    return mended

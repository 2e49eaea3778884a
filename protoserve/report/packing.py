"""Data for a page, compressed so that a day of ECG stays under 15 MB."""

import base64
import zlib
from typing import Any

import numpy as np
import orjson

from protoserve.ecg.summary.stretches import Stretch

_TRACE_BYTES = 9_000_000  # for each lead
_PAGE = 625  # samples of the trace that share an offset and a gain


def _packed(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, 4)).decode()


def packed_json(values: Any) -> str:
    return _packed(orjson.dumps(values))


def packed_trace(stretches: list[Stretch], lead: int) -> dict[str, Any]:
    """Pages of 8-bit differences, as fine as will fit."""
    signal = np.concatenate([stretch.trace[lead] for stretch in stretches])
    padded = np.pad(signal, (0, -len(signal) % _PAGE), "edge" if len(signal) else "constant")
    pages = padded.reshape(-1, _PAGE)
    low, high = pages.min(axis=1, keepdims=True), pages.max(axis=1, keepdims=True)
    for levels in (250, 120, 60, 30, 20):
        gains = np.maximum(high - low, 1e-30) / levels
        heights = ((pages - (low + high) / 2) / gains).round().clip(-125, 125).astype(np.int8)
        steps = np.diff(heights, prepend=np.int8(0))
        if len(packed := _packed(steps.tobytes()[: len(signal)])) <= _TRACE_BYTES:
            break
    offsets, gains = (
        [float(f"{value:.5g}") for value in column[:, 0]] for column in ((low + high) / 2, gains)
    )
    last = stretches[-1]
    return {
        "steps": packed,
        "page": _PAGE,
        "offsets": offsets,
        "gains": gains,
        "step": last.step,
        "name": last.leads[lead],
        "millivolts": [*last.about.millivolts, None, None][lead],
    }

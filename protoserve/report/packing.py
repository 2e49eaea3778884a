"""Data for a page, compressed so that two weeks of ECG stay under 50 MB."""

import base64
import zlib
from typing import Any

import numpy as np
import orjson

from protoserve._core.arrays import Array, runs

PAGE = 625  # samples of the trace that share an offset and a gain: five seconds
_TRACE_BYTES = 9_000_000  # for each lead
_LEVELS = 250


def _packed(content: bytes, effort: int = 4) -> str:
    return base64.b64encode(zlib.compress(content, effort)).decode()


def packed_json(values: Any) -> str:
    return _packed(orjson.dumps(values), effort=7)  # unlike a trace, text repays it


def _short(values: Array) -> list[float]:
    return [float(f"{value:.5g}") for value in values.tolist()]


class PagedLead:
    """One lead's trace as it goes by, at a byte a sample."""

    def __init__(self) -> None:
        self.length = 0
        self._rest = np.zeros(0, np.float32)
        self._heights = [np.zeros((0, PAGE), np.int8)]
        self._bounds = [np.zeros((0, 2))]

    def push(self, samples: Array) -> None:
        self.length += len(samples)
        samples = np.append(self._rest, samples)
        whole = len(samples) // PAGE * PAGE
        self._add(samples[:whole].reshape(-1, PAGE))
        self._rest = samples[whole:]

    def _add(self, pages: Array) -> None:
        bounds = np.column_stack([pages.min(axis=1), pages.max(axis=1)]).astype(float)
        gains = np.maximum(np.diff(bounds), 1e-30) / _LEVELS
        heights = (pages - bounds.mean(axis=1, keepdims=True)) / gains
        self._heights.append(heights.round().clip(-125, 125).astype(np.int8))
        self._bounds.append(bounds)

    def packed(self, wanted: Array, with_beats: Array) -> dict[str, Any]:
        """The `wanted` pages as 8-bit differences, as fine as will fit. Both are flags by page."""
        if len(self._rest):
            self._add(np.pad(self._rest, (0, PAGE - len(self._rest)), "edge")[None])
        edges = np.cumsum([len(some) for some in self._heights])[:-1]
        pieces = zip(self._heights, np.split(wanted, edges), strict=True)
        heights = np.vstack([some[own] for some, own in pieces])
        bounds = np.vstack(self._bounds)
        ranges = np.diff(bounds)[:, 0]
        for coarseness in (1, 2, 4, 8, 12):
            coarse = (heights / np.float32(coarseness)).round().astype(np.int8)
            packed = _packed(np.diff(coarse, prepend=np.int8(0)).tobytes())
            if len(packed) <= _TRACE_BYTES * max(len(heights) / 20_000, 1):
                break
        return {
            "steps": packed,
            "page": PAGE,
            "length": self.length,
            "held": runs(wanted).tolist(),
            "offsets": _short(bounds[wanted].mean(axis=1)),
            "gains": _short(ranges[wanted] * coarseness / _LEVELS),
            "usual_range": float(np.median(ranges[with_beats])) if with_beats.any() else 0,
        }

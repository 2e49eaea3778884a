"""Prometheus metrics. BentoML adds those of all workers together at /metrics."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from protoserve._core.arrays import Array
from protoserve.results import Results


class Observed(NamedTuple):
    classes: Array
    confidences: Array
    similarities: Array  # of each strongest piece of evidence to its nearest prototype
    unfamiliar: Array
    episodes: Array = np.zeros(0, str)  # their labels


def observed(results: Results) -> Observed:
    outputs = results.outputs
    nearest = np.zeros(0) if outputs.similarities is None else outputs.strongest()[1].max(axis=1)
    unfamiliar = results.unfamiliar
    flags = np.zeros(0, bool) if unfamiliar is None else unfamiliar
    return Observed(
        outputs.logits.argmax(axis=1), results.probabilities.max(axis=1), nearest, flags
    )


def forget_dead_workers() -> None:
    """Their streams would count as open for ever."""
    from prometheus_client.multiprocess import mark_process_dead

    if folder := os.environ.get("PROMETHEUS_MULTIPROC_DIR"):
        for path in Path(folder).glob("gauge_livesum_*.db"):
            if (pid := path.stem.rpartition("_")[2]).isdigit() and not psutil.pid_exists(int(pid)):
                with suppress(FileNotFoundError):  # another worker was quicker
                    mark_process_dead(pid, folder)  # type: ignore[no-untyped-call]


class Metrics:
    def __init__(self) -> None:
        # Imported in the worker, once BentoML has said where processes share their figures.
        from prometheus_client import Counter, Gauge, Histogram

        shares = (0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
        self._predictions = Counter("protoserve_predictions", "Predictions.", ["model", "label"])
        self._unfamiliar = Counter("protoserve_unfamiliar", "Unfamiliar inputs.", ["model"])
        self.episodes = Counter("protoserve_episodes", "Episodes found.", ["model", "label"])
        self._confidence = Histogram(
            "protoserve_confidence", "The label's probability.", ["model"], buckets=shares
        )
        self._similarity = Histogram(
            "protoserve_prototype_similarity",
            "Similarity to the nearest prototype. A fall means that inputs have drifted.",
            ["model"],
            buckets=shares,
        )
        self.batch_size = Histogram(
            "protoserve_batch_size",
            "Rows in a merged batch.",
            ["model"],
            buckets=[2**i for i in range(11)],
        )
        self.open_streams = Gauge(
            "protoserve_open_streams", "Open streams.", multiprocess_mode="livesum"
        )

    def record(self, model: str, labels: list[str], seen: Observed) -> None:
        for label, count in zip(labels, np.bincount(seen.classes).tolist(), strict=False):
            if count:
                self._predictions.labels(model, label).inc(count)
        self._unfamiliar.labels(model).inc(int(seen.unfamiliar.sum()))
        for label in seen.episodes.tolist():
            self.episodes.labels(model, label).inc()
        for histogram, values in (
            (self._confidence, seen.confidences),
            (self._similarity, seen.similarities),
        ):
            observe = histogram.labels(model).observe
            for value in values.tolist():
                observe(value)

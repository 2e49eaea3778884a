"""The features that the graph of a format 1 beat bundle takes. Frozen, with its own constants."""

import numpy as np

from protoserve._core.arrays import Array


def beat_features(feed: dict[str, Array]) -> dict[str, Array]:
    """Cut beats to (beat, 12, 22): ten stretches of the wave, its timing, the rhythm before."""
    elements = np.zeros((len(feed["wave"]), 12, 22), dtype=np.float32)
    _fill_stretches(elements[:, :10], feed["wave"], feed["usual"], feed["spread"])
    for element, features in enumerate(_rhythm(feed["intervals"], feed["usual_s"]), start=10):
        elements[:, element, : len(features)] = np.array(features).T.clip(-4, 4)
    return {"elements": elements}


def _compress(values: Array) -> Array:
    return np.asarray(values / (np.float32(0.15) + np.float32(0.35) * np.abs(values)))


def _fill_stretches(stretches: Array, wave: Array, usual: Array, spread: Array) -> None:
    qrs = usual[:, 33:58]
    high, low = qrs.max(axis=1, keepdims=True), qrs.min(axis=1, keepdims=True)
    height = np.maximum(high - low, np.float32(1e-20))
    scale, limit = np.where(high >= -low, height, -height), 6 * height
    wave = (wave.clip(-limit, limit) / scale).reshape(-1, 10, 10)
    change = wave - (usual.clip(-limit, limit) / scale).reshape(wave.shape)
    spread = np.minimum(spread, limit) / height + np.float32(0.004)
    distance = np.sqrt(np.einsum("bes,bes->be", change, change) / 10)
    stretches[..., :10], stretches[..., 10:20] = _compress(wave), _compress(change)
    stretches[..., 20], stretches[..., 21] = np.log1p(distance / spread), np.log(spread / 0.02) / 2


def _rhythm(intervals: Array, usual_s: Array) -> tuple[list[Array], list[Array]]:
    logs, (recent, long) = 3 * np.log(intervals), 3 * np.log(usual_s.T)
    past, before, after = logs[:, :-2], logs[:, -2], logs[:, -1]
    latest = np.sort(past[:, -7:], axis=1)
    steps = [np.sort(np.abs(past[:, 3:] - past[:, 3 - lag : -lag]), axis=1) for lag in (1, 2, 3)]
    unrest = [np.log(step[:, rank] / 0.1 + 0.2) / 2 for step in steps for rank in (7, 14, 21)]
    jitter = np.minimum(steps[0][:, 11], steps[1][:, 11]) + 0.05
    timing = [before - recent, before - long, after - recent, after - long, after - before]
    timing += [before - past[:, -1], before - latest[:, 3], before - latest[:, 5]]
    timing += [np.arcsinh((before - latest[:, 3]) / jitter) / 2, before / 2 + 0.3]
    earlier = [past[:, -k] - recent for k in (1, 2, 3)]
    earlier += [latest[:, k] - recent for k in (0, 3, 6)]
    return timing, [*earlier, recent - long, recent / 2 + 0.3, *unrest]

"""Measuring a passage of beats. Waves are set against the usual beat, so gain drops out.

Arrays are (passage, beat, ...).
"""

import numpy as np

from protoserve._core.arrays import Array, row_means, sliding_max
from protoserve.kinds._named_traits import Measured, in_pieces, packed
from protoserve.kinds.passage import BEATS, CENTRE, WAVE, Passages

_TINY = np.float32(1e-6)
_QRS = slice(CENTRE - 10, CENTRE + 13)
_FOREIGN = 0.9  # a QRS that correlates less with the usual one is of another origin
_NEW_SHAPE = 8  # so many of them in a row are no ectopy: the QRS has changed
_FEWEST_CONDUCTED = 4  # with fewer, every beat counts
_BENDS = np.diff(np.eye(WAVE, dtype=np.float32), 2)  # a product is quicker than two differences
_QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])


def _ripples(first: int, end: int) -> Array:
    """(sample, shape): an orthonormal basis of what is no straight line in that stretch."""
    powers = np.vander(np.linspace(-1, 1, end - first), 10, increasing=True)
    basis = np.pad(np.linalg.qr(powers)[0][:, 2:], ((first, WAVE - end), (0, 0)))
    return basis.astype(np.float32)


# Where a P wave lies: just before the QRS, or further off after a long PR interval.
_ATRIAL = _ripples(CENTRE - 29, CENTRE - 7), _ripples(0, CENTRE - 14)


def _quantiles(values: Array, valid: Array, shares: Array = _QUANTILES) -> Array:
    """(passage, quantile) of the valid ones; 0 where there is none."""
    ordered = np.sort(np.where(valid, values, np.float32(np.inf)), axis=1)
    last = valid.sum(axis=1, keepdims=True) - 1
    picked = np.take_along_axis(ordered, (last.clip(0) * shares + 0.5).astype(int), axis=1)
    return np.where(last >= 0, picked, np.float32(0))


def _mean(values: Array, valid: Array) -> Array:
    return np.asarray((values * valid).sum(axis=1) / valid.sum(axis=1).clip(1))


def _before(values: Array, steps: int = 1) -> Array:
    return np.hstack([np.zeros_like(values[:, :steps]), values[:, :-steps]])


def _size(vectors: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("...i,...i->...", vectors, vectors)) + _TINY)


def _log(values: Array, floor: float) -> Array:
    """Room for the small ones: `floor` gives -1.3."""
    return np.asarray(np.log(values / floor + 1) - 2)


def _irregularity(logs: Array, valid: Array) -> Measured:
    """Bigeminy repeats after two beats, and breathing is smooth. AF is neither."""
    centred = logs - _quantiles(logs, valid, np.array([0.5]))
    steps = [
        _quantiles(np.abs(logs - _before(logs, lag)), valid & _before(valid, lag))
        for lag in (1, 2, 3)
    ]
    pairs = valid & _before(valid)
    step = logs - _before(logs)
    bends = _quantiles(np.abs(step - _before(step)), pairs & _before(pairs))
    # How near each pair of intervals lies to another, as in a Poincaré plot.
    points = np.where(pairs, logs, 10 * np.arange(1, BEATS + 1, dtype=np.float32))
    apart = np.abs(points[:, 1:, None] - points[:, None, 1:])
    np.maximum(apart, np.abs(logs[:, :-1, None] - logs[:, None, :-1]), out=apart)
    apart += 9 * np.eye(BEATS - 1, dtype=np.float32)
    nearest = _quantiles(apart.min(axis=1).clip(max=1), pairs[:, 1:])
    spread = _quantiles(centred, valid, np.array([0, 0.04, 0.1, 0.25, 0.75, 0.9, 0.96, 1]))
    power = _mean(centred**2, valid) + 1e-4
    echoes = [
        2 * _mean(centred * _before(centred, lag), valid & _before(valid, lag)) / power
        for lag in (1, 2)
    ]
    jumps = _quantiles(step, pairs, np.array([0, 0.04, 0.96, 1]))
    sizes = np.hstack([*steps, bends, nearest, np.abs(spread), np.abs(jumps)])
    features = [_log(sizes, 0.01), *echoes, np.log1p(pairs.sum(axis=1)) - 2.5]
    return Measured(features, [np.expm1(steps[0][:, 2])])


def _repetition(shapes: Array, valid: Array) -> Array:
    """Each stretch's correlation with the mean of the others."""
    unit = shapes * (valid / _size(shapes))[..., None].astype(np.float32)
    others = np.einsum("pbi->pi", unit)[:, None] - unit
    return np.asarray(np.einsum("pbi,pbi->pb", unit, others) / _size(others))


def _p_wave(waves: Array, conducted: Array, late: Array) -> Measured:
    """After the `late` intervals, the T wave before is furthest away."""
    features = []
    medians = []
    for basis in _ATRIAL:
        shapes = waves @ basis
        likeness = _repetition(shapes, conducted)
        likenesses = _quantiles(likeness, conducted)
        mean = np.einsum("pbi,pb->pi", shapes, conducted / conducted.sum(axis=1, keepdims=True))
        strays = _quantiles(_size(shapes - mean[:, None]), conducted, np.array([0.2, 0.5, 0.9]))
        after_late = _quantiles(likeness, conducted & late, np.array([0.25, 0.6]))
        features += [-_log(1 - np.hstack([likenesses, after_late]).clip(max=1), 0.04)]
        features += [_log(strays, 0.01), _log(_size(mean), 0.01), 2 * mean / _size(mean)[:, None]]
        medians.append(likenesses[:, 2])
    return Measured(features, [medians[0]])


def _ectopy(likeness: Array, foreign: Array, present: Array, logs: Array, known: Array) -> Measured:
    least_alike = np.sort(np.where(present, likeness, 1), axis=1)[:, [0, 1, 2, 4, 8]]
    centred = (logs - _mean(logs, known)[:, None]) * known
    timing = [centred, np.roll(centred, -1, axis=1)]
    least = np.where(present, likeness, 1).argmin(axis=1)[:, None]
    features = [_log(1 - least_alike.clip(max=1), 0.02), 4 * _mean(foreign, present)]
    features += [4 * _mean(one, foreign) for one in timing]
    features += [4 * np.take_along_axis(one, least, axis=1) for one in timing]
    return Measured(features, [foreign.sum(axis=1), present.sum(axis=1)])


def _rate(intervals: Array, logs: Array, known: Array) -> Measured:
    """Its features turn most sharply round 50 and 100 a minute."""
    bpm = 60 * known.any(axis=1) / (_mean(intervals, known) + _TINY)
    middle = np.column_stack([np.log(60 / bpm.clip(20)), _quantiles(logs, known)[:, 2]]) + 0.2
    edges = [np.tanh(8 * (middle + limit)) for limit in (-0.38, 0.31)]
    return Measured([4 * middle, *edges], [bpm.round()])


def _qrs(usual: Array) -> Measured:
    complex_ = usual[:, CENTRE - 12 :]
    stroke = 1 / (np.abs(np.diff(usual[:, _QRS])).max(axis=1) + 0.05)
    return Measured(
        [complex_ / (0.15 + 0.35 * np.abs(complex_)), stroke - 2.5], [(8 * stroke).round()]
    )


def _noise(change: Array, present: Array, known: Array) -> Measured:
    """How far most beats stray from the usual one, and how many intervals are lost."""
    bends = change.reshape(-1, WAVE) @ _BENDS
    parts = change[..., : CENTRE - 10], change[..., _QRS], bends.reshape(-1, BEATS, WAVE - 2)
    strays = [_quantiles(_size(part), present) for part in parts]
    lost = _mean(~known, present)
    features = [_log(np.hstack(strays), 0.05), 8 * lost, np.log(present.sum(axis=1)) - 3]
    return Measured(features, [lost])


def _conducted(present: Array, foreign: Array) -> Array:
    """The beats whose intervals and P waves show the atria's rhythm."""
    more = _NEW_SHAPE - 1
    run_starts = ~sliding_max(np.pad(~foreign, ((0, 0), (0, more)), constant_values=True), 0, more)
    ectopic = foreign & ~sliding_max(run_starts[:, :BEATS], more, 0)
    conducted = present & ~ectopic & ~_before(ectopic)
    return np.where(conducted.sum(axis=1, keepdims=True) < _FEWEST_CONDUCTED, present, conducted)


def _measured(passages: Passages) -> tuple[Array, Array]:
    high = passages.usual[:, _QRS].max(axis=1, keepdims=True)
    low = passages.usual[:, _QRS].min(axis=1, keepdims=True)
    gain = np.copysign(1 / np.maximum(high - low, np.float32(1e-20)), high + low)
    usual = (passages.usual * gain).clip(-6, 6)
    waves = (passages.waves * gain[..., None]).clip(-6, 6)
    present = passages.intervals >= 0
    known = passages.intervals > 0
    logs = np.log(passages.intervals.clip(0.15, 3))

    own, usual_qrs = (one - row_means(one)[..., None] for one in (waves[..., _QRS], usual[:, _QRS]))
    likeness = np.einsum("pbi,pi->pb", own, usual_qrs) / _size(own) / _size(usual_qrs)[:, None]
    foreign = present & (likeness < _FOREIGN)
    conducted = _conducted(present, foreign)
    late = known & (logs >= _quantiles(logs, known & conducted, np.array([0.5])))
    return packed(
        [
            _irregularity(logs, known & conducted),
            _p_wave(waves, conducted, late),
            _ectopy(likeness, foreign, present, logs, known),
            _rate(passages.intervals, logs, known),
            _qrs(usual),
            _noise(waves - usual[:, None], present, known),
        ]
    )


def measure_passages(passages: Passages) -> tuple[Array, Array]:
    """As `packed` gives them: irregularity, P wave, ectopy, rate, QRS and noise."""
    return in_pieces(lambda rows: _measured(passages.take(rows)), len(passages), 256)

"""Matches into a few places. Those that lie on one stretch of a channel are one piece."""

import numpy as np

from protoserve.results.outputs import Outputs

_MOST_PIECES = 6


def stretch_pieces(outputs: Outputs) -> Outputs:
    """From a slot for each prototype, to one for each place and one for the remainder.

    The strongest match that is left gathers those that lie on it. A piece is shown as its member
    that pulls hardest the way that they pull together.
    """
    assert outputs.places is not None and outputs.similarities is not None
    supports = outputs.ranked()[2]
    rows = np.arange(len(supports))
    starts, ends, channels = np.ascontiguousarray(np.moveaxis(outputs.places, 2, 0), np.float32)
    middles, radii = (starts + ends) / 2, (ends - starts) / 2
    strengths = np.abs(supports)
    left = outputs.weights > 0
    members = np.zeros((len(rows), _MOST_PIECES + 1, left.shape[1]), dtype=np.float32)
    shown = np.zeros(members.shape[:2], dtype=np.int64)
    for piece in range(_MOST_PIECES):
        seed = rows[:, None], (strengths * left).argmax(axis=1)[:, None]
        on_it = np.abs(middles - middles[seed]) <= np.maximum(radii, radii[seed])
        own = left & on_it & (channels == channels[seed]) & (left & (strengths > 0))[seed]
        pulls = supports * own
        shown[:, piece] = (pulls * np.where(pulls.sum(axis=1) < 0, -1, 1)[:, None]).argmax(axis=1)
        members[:, piece] = own
        left &= ~own
    weights = (members @ outputs.weights[..., None])[..., 0]
    members[:, -1] = left
    matched = outputs.weights.sum(axis=1).clip(min=1e-9)
    nearness = (outputs.weights * outputs.similarities[..., 0].clip(0, 1)).sum(axis=1)
    return Outputs(
        outputs.logits,
        members @ outputs.contributions,
        weights,
        outputs.similarities[rows[:, None], shown],
        nearest=shown[..., None],
        places=outputs.places[rows[:, None], shown],
        typicality=nearness / matched,
    )

"""Matches into a few places. Those that lie on one stretch of a channel are one piece."""

import numpy as np

from protoserve.results.outputs import Outputs

_MOST_PIECES = 6


def stretch_pieces(outputs: Outputs) -> Outputs:
    """From a slot for each prototype, to one for each place and one for the remainder.

    The strongest match that is left gathers those that lie on it. A piece is shown as its member
    that pulls hardest the way that they pull together. Each trait of a channel is a piece of its
    own, which is shown as the most similar of those members.
    """
    assert outputs.places is not None and outputs.similarities is not None
    supports = outputs.ranked()[2]
    rows = np.arange(len(supports))
    starts, ends, channels = np.ascontiguousarray(np.moveaxis(outputs.places, 2, 0), np.float32)
    traits = np.zeros(supports.shape, np.int64) if outputs.traits is None else outputs.traits
    middles, radii = (starts + ends) / 2, (ends - starts) / 2
    strengths = np.abs(supports)
    left = outputs.weights > 0
    members = np.zeros((len(rows), _MOST_PIECES + 1, left.shape[1]), dtype=np.float32)
    shown = np.zeros(members.shape[:2], dtype=np.int64)
    for piece in range(_MOST_PIECES):
        seed = rows[:, None], (strengths * left).argmax(axis=1)[:, None]
        on_it = np.abs(middles - middles[seed]) <= np.maximum(radii, radii[seed])
        of_its_kind = (channels == channels[seed]) & (traits == traits[seed])
        own = left & on_it & of_its_kind & (left & (strengths > 0))[seed]
        pulls = supports * own
        pulls *= np.where(pulls.sum(axis=1, keepdims=True) < 0, -1, 1)
        merits = np.where(traits > 0, (pulls > 0) * outputs.similarities[..., 0], pulls)
        shown[:, piece] = merits.argmax(axis=1)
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
        typicality=nearness / matched if outputs.typicality is None else outputs.typicality,
        traits=None if outputs.traits is None else traits[rows[:, None], shown],
        measures=outputs.measures,
        against=outputs.against,
    )

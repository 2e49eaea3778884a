"""The networks of an ECG bundle, with the numbers that join them."""

from typing import NamedTuple

import numpy as np

from protoserve._core.device import Session
from protoserve.bundle.opening import DETECTOR, PASSAGE, WINDOW
from protoserve.bundle.pipeline import Pipeline
from protoserve.errors import UsageError
from protoserve.kinds import Elements
from protoserve.model import Model, Network
from protoserve.results import Results


class EcgModel(NamedTuple):
    """While a bundle is being trained, its later networks are None."""

    settings: Pipeline
    detector: Session
    window: Network | None = None
    passage: Network | None = None
    beat: Network | None = None


def ecg_model(model: Model) -> EcgModel:
    if model.manifest.ecg is None:
        raise UsageError(
            f"this model takes {model.manifest.input.noun}, not a raw ECG. Use an ECG bundle."
        )
    window, passage = map(model.networks.get, (WINDOW, PASSAGE))
    return EcgModel(model.manifest.ecg, model.sessions[DETECTOR], window, passage, model.network)


def padded_size(count: int, session: Session) -> int:
    """A GPU gets only powers of two, since cuDNN plans again for each new shape."""
    return count if session.device == "cpu" or not count else 1 << (count - 1).bit_length()


def explained(network: Network, elements: Elements) -> Results:
    count = len(elements)
    size = padded_size(count, network.session)
    if size == count:
        return network.explain(elements)
    return network.explain(elements.take(np.arange(size) % count))[:count]

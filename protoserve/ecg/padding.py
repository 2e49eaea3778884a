"""The sizes in which a device is given its work."""

import numpy as np

from protoserve._core.device import Session
from protoserve.kinds import Elements
from protoserve.model import Network
from protoserve.results import Results


def padded_size(count: int, session: Session) -> int:
    """A GPU gets only powers of two, since cuDNN plans again for each new shape."""
    return count if session.device == "cpu" or not count else 1 << (count - 1).bit_length()


def explained(network: Network, elements: Elements) -> Results:
    count = len(elements)
    size = padded_size(count, network.session)
    if size == count:
        return network.explain(elements)
    return network.explain(elements.take(np.arange(size) % count))[:count]

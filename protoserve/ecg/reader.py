"""The one boundary between an ECG bundle's networks and all that follows from their answers.

Samples and state go in. Cut beats, findings and unreadable stretches come out.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from protoserve._core.arrays import Array
from protoserve.bundle.manifest import EcgSettings
from protoserve.ecg.findings import Findings
from protoserve.ecg.rhythm.flatline import Still
from protoserve.ecg.rhythm.limits import RateLimits
from protoserve.ecg.signal.frames import Framer, Frames
from protoserve.ecg.signal.timeline import Found, Interruptions, Timeline
from protoserve.ecg.signal.unreadable import Unreadable
from protoserve.kinds.beat import CutBeats
from protoserve.model import Network
from protoserve.signals.resample import Samples

MOST_LEADS = 2


class Sources(NamedTuple):
    """What never changes, for each stream. Those of a step share all but names and given beats."""

    fs: list[float]
    leads: list[tuple[str, ...]]  # "" for one that has no name
    given: list[Array | None]  # the caller's beats, as rising sample numbers
    rate_limits: list[RateLimits | None]  # None for an adult's


class Located(NamedTuple):
    """After the first round."""

    frames: Frames
    found: Found
    interruptions: Interruptions
    unreadable: dict[int, list[Unreadable]]  # by stream: the stretches that have ended
    stills: list[Still]
    findings: Findings
    p_waves: Array | None = None  # (stream, lead, cell): marks, over all of the frames' samples


class Cut(NamedTuple):
    """After the second."""

    located: Located
    timeline: Timeline
    beats: CutBeats
    findings: Findings
    votes: Array  # (stream, class): the probabilities of each verdict, summed over beats


class Audition(NamedTuple):
    """How a file's leads are chosen, by their `noise`."""

    leads: int  # that are read by default
    seconds: float  # of each channel that are tried
    noisy: float  # a channel below this is a clear ECG
    margin: float  # by which others must be cleaner than the one with the best name


class Auditioner(Protocol):
    @property
    def audition(self) -> Audition: ...

    def noise(self, opening: Array, fs: float) -> float:
        """A logit, for the start of one channel."""


class Reader(Auditioner, Protocol):
    """Its two states are named tuples. The first has a `framer`, and the second a `timeline`."""

    @property
    def settings(self) -> EcgSettings: ...

    @property
    def beat(self) -> Network: ...

    @property
    def rhythms(self) -> Sequence[Network]:
        """The networks that explain its findings."""

    def framer(self, fs: float) -> Framer: ...

    def start(self, fs: float, leads: int, given: Array | None) -> tuple[Any, Any]: ...

    def could_be(self, signal: Any) -> bool:
        """Whether a stored state is one that steps can lead to."""

    def locate(self, sources: Sources, state: Any, samples: Samples) -> tuple[Any, Located]:
        """Where the beats are, and what cannot be read."""

    def cut_out(self, sources: Sources, state: Any, located: Located) -> tuple[Any, Cut]:
        """Each finished beat among those before it, and the rhythms."""

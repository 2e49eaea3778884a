"""A stream's state as bytes, and back.

A snapshot is a safetensors file, so it holds arrays and nothing that could run. The state's arrays
are named by their path in it. `about` is JSON with the format, the model, the source and the
episodes' figures, and `checksum` is the SHA-256 of all the rest. An episode's example is kept as
its input, which the network explains again.
"""

import hashlib
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from typing import Annotated, Any, NamedTuple

import numpy as np
import orjson
import safetensors.numpy
from pydantic import AfterValidator, BaseModel, Field, FiniteFloat
from safetensors import SafetensorError

from protoserve._core.arrays import Array
from protoserve._core.states import leaves, mapped, paths
from protoserve.bundle.manifest import FORMAT_VERSION
from protoserve.ecg import engine
from protoserve.ecg.choice import MOST_LEADS
from protoserve.ecg.feeds import Feed, advance, given_beats
from protoserve.ecg.findings import Finding, one_row, positions
from protoserve.ecg.networks import EcgModel
from protoserve.ecg.rhythm.episodes import LABELS, Episode
from protoserve.ecg.rhythm.growing import OpenEpisode
from protoserve.ecg.rhythm.limits import checked_limits
from protoserve.ecg.rhythm.silence import SilenceState
from protoserve.errors import InputError, UsageError
from protoserve.kinds._arrays import Arrays
from protoserve.kinds.beat import no_cut_beats
from protoserve.model import Network
from protoserve.results import Results

_DAMAGED = "the snapshot is damaged, or is none. Give the bytes just as they came, or start anew."
_LONGEST = 2**46  # samples
_LARGEST = 1e18  # of a sample's value
_TRIAL_S = 3
_Tally = tuple[FiniteFloat, FiniteFloat, FiniteFloat]
_Example = tuple[str, Annotated[int, Field(ge=0)]]  # a kind of input, and a row among those


def _known_label(label: str) -> str:
    return LABELS[LABELS.index(label)]


class _Finding(BaseModel, extra="forbid"):
    label: Annotated[str, AfterValidator(_known_label)]
    start_s: FiniteFloat
    end_s: FiniteFloat
    merit: FiniteFloat
    example: _Example
    sure: bool
    rule: str | None = Field(max_length=200)
    waves_bpm: FiniteFloat | None


class _About(BaseModel, extra="forbid"):
    format_version: int
    model: str
    fs: float
    leads: list[str] = Field(min_length=1, max_length=MOST_LEADS)
    rate_limits: tuple[float, float] | None
    last_beat: _Example | None
    # The fields of each `OpenEpisode`; and of each `Episode` so far, its figures and its finding.
    open: list[tuple[_Finding, _Tally | None, _Tally | None, tuple[FiniteFloat, ...] | None, bool]]
    episodes: list[tuple[FiniteFloat, FiniteFloat, int, FiniteFloat, _Finding]]


class Restored(NamedTuple):
    feed: Feed
    episodes: list[Episode]


def _version(model: EcgModel) -> str:
    assert model.beat is not None
    return model.beat.bundle.manifest.version


def _arrays_in(state: engine.State) -> dict[str, Array]:
    named = zip(paths(state, "state"), leaves(state), strict=True)
    return {path: leaf for path, leaf in named if isinstance(leaf, np.ndarray)}


def _checksum(arrays: dict[str, Array]) -> bytes:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(name.encode() + arrays[name].tobytes())
    return digest.digest()


class _Examples:
    """Gathers the examples that a snapshot refers to."""

    def __init__(self) -> None:
        self._by_kind: dict[str, list[Results]] = {}

    def add(self, example: Results) -> tuple[str, int]:
        kind = example.bundle.manifest.input.kind
        own = self._by_kind.setdefault(kind, [])
        own.append(example)
        return kind, len(own) - 1

    def finding(self, finding: Finding) -> _Finding:
        return _Finding.model_validate(finding._asdict() | {"example": self.add(finding.example)})

    def arrays(self, leads: Sequence[str]) -> Iterator[tuple[str, Array]]:
        for kind, own in self._by_kind.items():
            inputs = type(own[0].elements).join([one.elements for one in own])
            assert isinstance(inputs, Arrays)
            for column in fields(inputs):
                values = getattr(inputs, column.name)
                if column.name == "lead":
                    values = (values[..., None] == np.array(leads)).argmax(axis=-1)
                yield f"{kind}.{column.name}", values
            yield f"{kind}.sample", np.concatenate([one.leading["sample"] for one in own])


def snapshot(feed: Feed, episodes: Sequence[Episode] = ()) -> bytes:
    """`episodes` are those so far, if the stream keeps a list of them."""
    examples = _Examples()
    state = feed.state
    (last_beat,) = state.episodes.silence.last_beat
    (still_open,) = state.episodes.tracker.episodes
    about = _About(
        format_version=FORMAT_VERSION,
        model=_version(feed.model),
        fs=feed.fs,
        leads=list(feed.leads),
        rate_limits=feed.rate_limits,
        last_beat=None if last_beat is None else examples.add(last_beat),
        open=[(examples.finding(one.finding), *one[1:]) for one in still_open],
        episodes=[
            (one.time, one.duration_s, one.beats, one.rate, examples.finding(one.finding))
            for one in episodes
        ],
    )
    arrays = _arrays_in(state) | dict(examples.arrays(feed.leads))
    arrays["waiting"] = feed.waiting.astype(np.float64)
    arrays["about"] = np.frombuffer(about.model_dump_json().encode(), np.uint8)
    if feed.given is not None:
        arrays["given"] = feed.given
    arrays["checksum"] = np.frombuffer(_checksum(arrays), np.uint8)
    return safetensors.numpy.save({name: np.ascontiguousarray(one) for name, one in arrays.items()})


def _opened(data: bytes) -> tuple[dict[str, Array], dict[str, Any]]:
    try:
        arrays = safetensors.numpy.load(data)
        if arrays.pop("checksum").tobytes() != _checksum(arrays):
            raise ValueError
        stated = orjson.loads(arrays["about"].tobytes())
        format_version, stated["model"] = int(stated["format_version"]), str(stated["model"])[:40]
    except (SafetensorError, ValueError, LookupError, TypeError):
        raise InputError(_DAMAGED) from None
    if format_version > FORMAT_VERSION:
        raise InputError(
            f"the snapshot's format version is {format_version}, and this protoserve reads up to "
            f"{FORMAT_VERSION}. Upgrade protoserve."
        )
    return arrays, stated


def model_version(data: bytes) -> str:
    """Of the model that made the snapshot."""
    return str(_opened(data)[1]["model"])


def restore(data: bytes, model: EcgModel) -> Restored:
    arrays, stated = _opened(data)
    if (version := stated["model"]) != _version(model):
        raise InputError(
            f"the snapshot is from model {version}, and this is model {_version(model)}. Restore "
            "it with the model that made it, or start a new stream."
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            restored = _restored(_About.model_validate(stated), arrays, model)
            _try_out(restored.feed)
    except (InputError, UsageError, ValueError, LookupError, ArithmeticError):
        raise InputError(_DAMAGED) from None
    return restored


def _require(holds: object) -> None:
    if not holds:
        raise ValueError


def _like(values: Array, model: Array, first_axis: int | None) -> Array:
    """Stored values, if they are of the kind that belongs here."""
    _require(values.dtype == model.dtype and values.ndim == model.ndim)
    _require(values.shape[1:] == model.shape[1:] and first_axis in (None, len(values)))
    return values


def _filled(blank: engine.State, arrays: dict[str, Array]) -> engine.State:
    stored = []
    for path, like in _arrays_in(blank).items():
        stored.append(_like(arrays[path], like, 1))
        if np.isfinite(like).all():  # elsewhere NaN or infinity means that there is none
            _require((np.abs(stored[-1]) < _LARGEST).all())
    return mapped(lambda leaf: stored.pop(0) if isinstance(leaf, np.ndarray) else leaf, blank)


def _explained(network: Network, arrays: dict[str, Array], about: _About) -> Results:
    manifest = network.bundle.manifest
    kind = manifest.input.kind
    blank = no_cut_beats(len(about.leads)) if manifest.ecg else network.cut([])
    assert isinstance(blank, Arrays)
    samples = _like(arrays[f"{kind}.sample"], np.zeros(0, np.int64), None)
    columns = {}
    for column in fields(blank):
        values = arrays[f"{kind}.{column.name}"]
        _require((np.abs(values) < _LARGEST).all())
        like = getattr(blank, column.name)
        if column.name == "lead":
            values = np.array(about.leads)[values]
            like = like.astype(values.dtype)
        columns[column.name] = _like(values, like, len(samples))
    return replace(network.explain(type(blank)(**columns)), leading=positions(samples, about.fs))


def _restored(about: _About, arrays: dict[str, Array], model: EcgModel) -> Restored:
    given = given_beats(arrays.get("given"))
    blank = Feed.new(model, about.fs, about.leads, given, checked_limits(about.rate_limits))
    state = _filled(blank.state, arrays)
    networks = filter(None, (model.beat, model.window, model.passage))
    examples = {
        kind: _explained(network, arrays, about)
        for network in networks
        if f"{(kind := network.bundle.manifest.input.kind)}.sample" in arrays
    }

    def example(place: tuple[str, int]) -> Results:
        return one_row(examples[place[0]], place[1])

    def finding(stored: _Finding) -> Finding:
        return Finding(**dict(stored))._replace(example=example(stored.example))

    still_open = tuple(OpenEpisode(finding(one[0]), *one[1:]) for one in about.open)
    silence = SilenceState([example(about.last_beat) if about.last_beat else None])
    tracker = state.episodes.tracker._replace(episodes=[still_open])
    state = state._replace(episodes=engine.EpisodeState(silence, tracker))
    episodes = [
        Episode(found.label, time, duration_s, beats, rate, found.rule, finding(found))
        for time, duration_s, beats, rate, found in about.episodes
    ]
    return Restored(Feed(model, state, _like(arrays["waiting"], blank.waiting, None)), episodes)


def _try_out(feed: Feed) -> None:
    """The counts that size a step's arrays must be in range, and a copy must take a step."""
    state = feed.state
    timeline = state.beats.timeline
    unfinished = timeline.found[0] - timeline.finished[0]
    _require(0 <= feed.stepped < _LONGEST and not feed.is_due(0))
    _require(timeline.finished[0] >= 0 and 0 <= unfinished <= timeline.beats.place.shape[1])
    _require((state.signal.detector.slopes > 0).all())
    flat_line = np.zeros((int(_TRIAL_S * feed.fs), len(feed.leads)))
    advance([Feed(feed.model, state, feed.waiting)], [flat_line], [False])

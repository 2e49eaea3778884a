"""Episodes: findings of one label that touch, joined as they arrive."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any
from weakref import WeakKeyDictionary

from protoserve.ecg.findings import Finding
from protoserve.ecg.rhythm.wording import facts, network_reasons
from protoserve.results import Results
from protoserve.results.explanation import Explanation

# The most serious first.
LABELS = (
    "VF",
    "VT",
    "pause",
    "flatline",
    "AF",
    "SVT",
    "bradycardia",
    "tachycardia",
    "bigeminy",
    "trigeminy",
    "paced",
)
WITHOUT_BEATS = ("pause", "flatline")
FIELDS = ("label", "time", "duration_s", "beats", "rate")
# By example. A live episode is told again whenever it grows, and mostly keeps its example.
_reasons = WeakKeyDictionary[Results, str]()


@dataclass(frozen=True)
class Episode:
    """A stretch of one rhythm, with its `label`, `time`, `duration_s`, `beats` and `rate`."""

    label: str
    time: float  # of its start, in seconds
    duration_s: float
    beats: int
    rate: float  # a minute: of its beats or, where too few are found, of its waves
    rule: str | None  # None if a network decided it
    finding: Finding = field(compare=False, repr=False)
    # Gives the signal that its picture shows, where that is known.
    strip: Callable[[], dict[str, Any] | None] | None = field(
        default=None, compare=False, repr=False
    )

    @property
    def example(self) -> Results:
        """Its clearest window, passage or beat."""
        return self.finding.example

    @property
    def facts(self) -> str:
        """Its sentence, less a network's reasons."""
        return facts(self.label, self.duration_s, self.beats, self.rate, self.rule)

    @property
    def sentence(self) -> str:
        """What it is, with the rule's numbers or the network's reasons."""
        if self.rule:
            return self.facts
        if self.example not in _reasons:
            (row,) = self.example.to_dicts()
            spec = self.example.bundle.manifest.input
            _reasons[self.example] = network_reasons(self.label, row, spec)
        return f"{self.facts} {_reasons[self.example]}"

    @property
    def explanation(self) -> Explanation:
        """The evidence at its clearest moment, under the episode's own sentence."""
        explanation = self.example[0].model_copy(update={"sentence": self.sentence})
        return explanation.under(self.strip() if self.strip else None)

    def figures(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in FIELDS}

    def with_example(self, row: dict[str, Any] | None) -> dict[str, Any]:
        """As JSON values, where its example's have been made already."""
        told = {"rule": self.rule, "sentence": self.sentence}
        return self.figures() | told | {"explanation": row and row | {"sentence": told["sentence"]}}

    def to_dict(self, *, inputs: bool = False, top: int | None = None) -> dict[str, Any]:
        """As JSON values, with the explanation."""
        return self.with_example(next(iter(self.example.top(top).to_dicts(inputs=inputs)), None))


class Log:
    """Episodes as they are reported. One that has grown replaces those that it has taken in."""

    def __init__(self, episodes: Iterable[Episode] = ()) -> None:
        self._by_label: dict[str, list[Episode]] = {}
        self.add(episodes)

    def add(self, episodes: Iterable[Episode]) -> None:
        for episode in episodes:
            own = self._by_label.setdefault(episode.label, [])
            first = last = len(own)
            while first and own[first - 1].time >= episode.time:
                first -= 1
            while last > first and own[last - 1].time >= episode.time + episode.duration_s - 2e-3:
                last -= 1
            own[first:last] = [episode]

    def in_order(self) -> list[Episode]:
        every = (episode for own in self._by_label.values() for episode in own)
        return sorted(every, key=lambda episode: (episode.time, LABELS.index(episode.label)))


def changes(episodes: Iterable[Episode], fs: float) -> list[tuple[int, str | None]]:
    """The samples at which the most serious episode under way changes; None if none is."""
    steps: dict[int, Counter[str]] = defaultdict(Counter)
    for episode in episodes:
        steps[round(episode.time * fs)][episode.label] += 1
        # One later, so that an episode's last beat lies within it.
        steps[round((episode.time + episode.duration_s) * fs) + 1][episode.label] -= 1
    under_way, found = Counter[str](), []
    for sample in sorted(steps):
        under_way.update(steps[sample])
        found.append((sample, next((label for label in LABELS if under_way[label] > 0), None)))
    return [next(same) for _, same in groupby(found, key=lambda change: change[1])]


def by_gravity(episodes: Iterable[Episode]) -> list[Episode]:
    """The most serious first, and within a label the longest."""
    return sorted(episodes, key=lambda one: (LABELS.index(one.label), -one.duration_s))


def most_serious(labels: Iterable[str]) -> str | None:
    return min(labels, key=LABELS.index, default=None)


def by_label(figures: Iterable[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    """A summary's episodes under every label, the most serious first."""
    groups: dict[str, list[dict[str, Any]]] = {label: [] for label in LABELS}
    for episode in figures:
        groups[episode["label"]].append(episode)
    return groups

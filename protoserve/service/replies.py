"""Live streams' beats as messages that any client takes."""

from collections.abc import Hashable, Sequence
from typing import Any, Literal
from weakref import WeakKeyDictionary

import numpy as np
import orjson

from protoserve._core.arrays import Array
from protoserve.ecg.feeds import Feed
from protoserve.ecg.networks import ecg_model
from protoserve.ecg.rhythm.episodes import Episode
from protoserve.ecg.rhythm.limits import checked_limits
from protoserve.ecg.scored import Beats
from protoserve.ecg.stream import PAIR
from protoserve.errors import InputError
from protoserve.model import Model
from protoserve.results import Results, joined
from protoserve.service.messages import Refusal, StreamOptions
from protoserve.service.resuming import Bookmark, resumed

Ending = Literal["done", "flushed"]  # by the client, or by the server
Row = tuple[int, bytes]  # a beat's sample, and its JSON
_LARGEST_BYTES = 1 << 18  # of beats in one; clients refuse a message over 1 MiB
_LONGEST_TURN_S = 60  # of one stream's signal in a round, so that a backlog starves no other
_SNAPSHOT_S = 60
_HEARTBEAT_S = 2  # of signal, without a reply
_SAME_BEAT_S = 0.12  # a flushed beat may lie a little elsewhere, once more signal has come


def _episodes_of(beats: Beats) -> list[Episode]:
    return beats.episodes if any(one.episodes for one in beats.stretches) else []


class LiveStream:
    """One connection's stream, and what its client has been sent."""

    def __init__(self, name: str, model: Model, options: StreamOptions) -> None:
        self.name = name
        self.options = options
        self.form = name, model.version, options.leads, options.top, options.with_input  # of rows
        self._version = model.version
        leads = PAIR if options.leads > 1 else [""]
        limits = checked_limits(options.rate_limits)
        self.feed = Feed.new(ecg_model(model), options.fs, leads, rate_limits=limits)
        self._bookmark = Bookmark()
        if options.resume:
            try:
                self.feed, self._bookmark = resumed(options.resume, self.feed)
            except InputError as error:
                raise Refusal(422, f"resume: {error}", "resume") from None
        self._sent_from = -1  # `resend_from` in the last reply
        self._replied_at = self._bookmark.answered
        self.ended = False
        self._ends_s: dict[str, float] = {}  # of the last episode of each label
        # The JSON of its open episodes' examples, which is sent again whenever they grow.
        self.explained = WeakKeyDictionary[Results, dict[str, Any]]()

    @property
    def unanswered(self) -> int:
        """Samples since the last answer. Below 0, a resumed stream has yet to catch up."""
        return self.feed.received - self._bookmark.answered

    @property
    def room(self) -> int:
        """The most samples for its next turn."""
        longest = int(_LONGEST_TURN_S * self.options.fs)
        return min(-self.unanswered, longest) if self.unanswered < 0 else longest

    def begun(self, beats: Beats) -> list[str]:
        """The labels of the episodes that are new, and have not merely grown."""
        labels = []
        for episode in _episodes_of(beats):
            if episode.time > self._ends_s.get(episode.label, -1) - 0.01:
                labels.append(episode.label)
            self._ends_s[episode.label] = episode.time + episode.duration_s
        return labels

    def shown(self, beats: Beats) -> Array:
        """Which of the beats to send."""
        new: Array = beats.samples >= self._bookmark.after
        return new & (beats.labels != "N") if self.options.abnormal else new

    def replies(self, beats: Beats | None, rows: list[Row], ending: Ending | None) -> list[str]:
        """For a step's beats, of which `rows` are shown; None if the step held nothing new."""
        self.ended = ending is not None
        before = bookmark = self._bookmark
        news: dict[str, Any] = {"unreadable": [], "episodes": []}
        if beats is not None:
            bookmark = self._moved(beats, ending)
            news = self._news(beats)
        self._bookmark = bookmark
        # With no news, a reply shows that the server lives, or lets a client drop old samples.
        is_due = bookmark.answered - self._replied_at >= _HEARTBEAT_S * self.options.fs
        is_due |= bookmark.snapshot != before.snapshot
        if not (rows or any(news.values()) or ending or is_due):
            return []
        self._replied_at = bookmark.answered

        count = max(_LARGEST_BYTES // max((len(text) for _, text in rows), default=1), 1)
        *earlier, last = [rows[i : i + count] for i in range(0, max(len(rows), 1), count)]
        nothing: dict[str, Any] = {"unreadable": [], "episodes": [], "done": False}
        replies = [
            self._reply(part, nothing, before._replace(after=part[-1][0] + 1), ending)
            for part in earlier
        ]
        return [*replies, self._reply(last, news | {"done": ending == "done"}, bookmark, ending)]

    def _moved(self, beats: Beats, ending: Ending | None) -> Bookmark:
        """A closed stream is never saved, so its client resumes from before the end."""
        fs = self.options.fs
        bookmark = self._bookmark._replace(answered=self.feed.received)
        if ending:
            last = int(beats.samples[-1] + _SAME_BEAT_S * fs) if len(beats) else 0
            return bookmark._replace(after=max(last, bookmark.after))
        snapshot_is_due = bookmark.answered - bookmark.resend_from >= _SNAPSHOT_S * fs
        return bookmark.renewed(self.feed) if snapshot_is_due else bookmark

    def _news(self, beats: Beats) -> dict[str, Any]:
        episodes = [one.with_example(self.explained[one.example]) for one in _episodes_of(beats)]
        return {"unreadable": [span._asdict() for span in beats.unreadable], "episodes": episodes}

    def _reply(
        self, rows: list[Row], news: dict[str, Any], bookmark: Bookmark, ending: Ending | None
    ) -> str:
        with_snapshot = bookmark.resend_from != self._sent_from
        self._sent_from = bookmark.resend_from
        reply = {
            "beats": [orjson.Fragment(text) for _, text in rows],
            **news,
            "received": self._bookmark.answered,
            "version": self._version,
            "flushed": ending == "flushed",
            "resume": bookmark.token(with_snapshot),
            "resend_from": bookmark.resend_from,
        }
        return orjson.dumps(reply).decode()


def rows_of(every: Beats, streams: Sequence[LiveStream], parts: Sequence[Beats]) -> list[list[Row]]:
    """Each stream's rows. `every` is the `parts` joined, and all ask for rows of one form."""
    options = streams[0].options
    flags = [stream.shown(beats) for stream, beats in zip(streams, parts, strict=True)]
    shown = every[np.flatnonzero(np.concatenate(flags))].top(options.top)
    if options.with_input:
        texts = list(map(orjson.dumps, shown.to_dicts(inputs=True)))
    else:
        texts = shown.to_jsonl().splitlines()
    rows = zip(shown.samples.tolist(), texts, strict=True)
    return [[next(rows) for _ in range(np.count_nonzero(own))] for own in flags]


def explain_episodes(news: Sequence[tuple[LiveStream, Beats]]) -> None:
    """Give each stream the JSON of its episodes' new examples. Those of one form go together."""
    forms: dict[Hashable, list[tuple[LiveStream, Results]]] = {}
    for stream, beats in news:
        for episode in _episodes_of(beats):
            if episode.example not in stream.explained:
                form = stream.form, id(episode.example.bundle)
                forms.setdefault(form, []).append((stream, episode.example))
    for alike in forms.values():
        options = alike[0][0].options
        examples = joined([example for _, example in alike]).top(options.top)
        for (stream, example), row in zip(
            alike, examples.to_dicts(inputs=options.with_input), strict=True
        ):
            stream.explained[example] = row

"""A stream's steps as messages that any client takes."""

import base64
from collections.abc import Iterator

import orjson

from protoserve.ecg.resuming import Bookmark, Step, past
from protoserve.ecg.scored import selected
from protoserve.service.messages import Refusal, StreamOptions

_LARGEST_BYTES = 1 << 18  # of beats in one; clients refuse a message over 1 MiB


def bookmark_in(token: str | None) -> Bookmark:
    try:
        return Bookmark.model_validate_json(
            base64.urlsafe_b64decode(f"{token}==") if token else "{}"
        )
    except ValueError:
        raise Refusal(422, "resume: send it just as a reply gave it.", "resume") from None


def _place(bookmark: Bookmark) -> dict[str, str | int]:
    token = base64.urlsafe_b64encode(bookmark.model_dump_json().encode()).rstrip(b"=")
    return {"resume": token.decode(), "resend_from": bookmark.start}


def replies(step: Step, options: StreamOptions, version: str, ending: str | None) -> Iterator[str]:
    """`ending` is "done", or "flushed" if the server ends the stream."""
    shown = selected(step.beats, options.abnormal, options.top)
    rows = [orjson.dumps(row) for row in shown.to_dicts(inputs=options.with_input)]
    count = max(_LARGEST_BYTES // max(map(len, rows), default=1), 1)
    for first in range(0, max(len(rows), 1), count):
        last, bookmark = first + count >= len(rows), step.bookmark
        if not last:
            after = past(int(shown.samples[first + count - 1]), options.fs)
            bookmark = step.before.model_copy(update={"after": after})
        reply = {
            "beats": list(map(orjson.Fragment, rows[first : first + count])),
            "unreadable": [span._asdict() for span in step.unreadable * last],
            "episodes": [
                episode.to_dict(inputs=options.with_input, top=options.top)
                for episode in step.episodes * last
            ],
            "received": step.bookmark.received,
            "version": version,
            "done": last and ending == "done",
            "flushed": ending == "flushed",
        }
        yield orjson.dumps(reply | _place(bookmark)).decode()

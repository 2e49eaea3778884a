"""What a client keeps in order to resume a stream: a snapshot, and how far it has been answered.

A step depends only on the samples so far. So a restored stream that is sent the samples since its
snapshot arrives at exactly the state that was lost, and need only keep quiet until then.
"""

import base64
import re
from contextlib import suppress
from typing import NamedTuple, Self

from protoserve.ecg.feeds import Feed
from protoserve.ecg.snapshots import model_version, restore, snapshot
from protoserve.errors import InputError

_TOKEN = re.compile(r"(?:[0-9]{1,14}\.){3}([\w-]*)", re.ASCII)


class Bookmark(NamedTuple):
    answered: int = 0  # all that so many samples give has been sent,
    after: int = 0  # and so has every beat before this sample
    snapshot: str = ""  # in Base64; "" stands for the stream's start
    resend_from: int = 0  # the samples that the snapshot has had

    def token(self, with_snapshot: bool) -> str:
        return f"{self.answered}.{self.after}.{self.resend_from}.{self.snapshot * with_snapshot}"

    def renewed(self, feed: Feed) -> Self:
        encoded = base64.urlsafe_b64encode(snapshot(feed)).rstrip(b"=").decode()
        return self._replace(snapshot=encoded, resend_from=feed.received)


def _snapshot_in(token: str) -> bytes:
    if not (parts := _TOKEN.fullmatch(token)) or len(parts[1]) % 4 == 1:
        raise InputError("send it just as a reply gave it.")
    return base64.urlsafe_b64decode(f"{parts[1]}==")


def version_in(token: str) -> str | None:
    """Of the model that made its snapshot. None if it has none, or a damaged one."""
    with suppress(InputError):
        return model_version(_snapshot_in(token))
    return None


def resumed(token: str, new: Feed) -> tuple[Feed, Bookmark]:
    """`new` is the stream that the connection's options would start."""
    data = _snapshot_in(token)
    feed = restore(data, new.model).feed if data else new
    if feed.given is not None or feed.sources != new.sources:
        raise InputError(
            "it is from a stream with another rate, other leads or other limits. Send the same."
        )
    answered, after, resend_from, encoded = token.split(".")
    if int(resend_from) != feed.received:
        raise InputError(
            "it lacks its snapshot. Append what followed the last dot in the latest reply that "
            "had anything there."
        )
    return feed, Bookmark(int(answered), int(after), encoded, feed.received)

"""A live stream to a server, which outlasts its connections."""

import time
from collections import deque
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple, Self

import orjson
from numpy.typing import ArrayLike
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

from protoserve._core.arrays import Array
from protoserve.ecg.stream import by_lead
from protoserve.errors import ProtoserveError, UsageError, first_line
from protoserve.results.explanation import Explanation
from protoserve.signals.sources import samples_of

_MESSAGE_SAMPLES = 1 << 16
_REFUSED = (1008, 1009)  # close codes after which another try would fare no better


class Update(NamedTuple):
    beats: list[Explanation]
    unreadable: list[dict[str, Any]]


class RemoteStream:
    """Made by `Client.stream`. `push` does not wait for answers: a later call returns them."""

    def __init__(
        self, url: str, headers: dict[str, str], options: dict[str, Any], patience_s: float
    ) -> None:
        self._url, self._headers, self._options, self._patience_s = (
            url,
            headers,
            options,
            patience_s,
        )
        self._socket: ClientConnection | None = None
        self._held: deque[tuple[int, Array]] = deque()  # chunks that may be asked for again
        self._received = self._sent = self._resend_from = 0
        self._update, self._done, self._error = Update([], []), False, ""
        self._snapshot = ""  # the last that the server sent
        self._heard = time.monotonic()
        self.episodes: list[dict[str, Any]] = []  # so far; the last of a label may still grow

    def push(self, samples: ArrayLike) -> Update:
        if self._done:
            raise UsageError("the stream is closed. Open a new one.")
        array = by_lead(samples_of(samples), self._options["leads"]).astype("<f4")
        for first in range(0, len(array), _MESSAGE_SAMPLES):
            self._held.append((self._received + first, array[first : first + _MESSAGE_SAMPLES]))
        self._received += len(array)
        return self._exchange(closing=False)

    def close(self) -> Update:
        """End the stream, and return the last beats."""
        try:
            return Update([], []) if self._done else self._exchange(closing=True)
        finally:
            self.__exit__()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._done = True
        self._hang_up()

    def _hang_up(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _exchange(self, closing: bool) -> Update:
        self._heard, pause_s = time.monotonic(), 0.05
        while True:
            try:
                self._talk(closing)
                update, self._update = self._update, Update([], [])
                return update
            except (WebSocketException, OSError, EOFError) as error:
                self._hang_up()
                code = error.rcvd.code if isinstance(error, ConnectionClosed) and error.rcvd else 0
                denied = isinstance(error, InvalidStatus) and error.response.status_code < 500
                if denied or code in _REFUSED or time.monotonic() - self._heard > self._patience_s:
                    raise ProtoserveError(
                        f"{self._url}: {self._error or first_line(error)}"
                    ) from None
                time.sleep(pause_s := min(2 * pause_s, 1))

    def _talk(self, closing: bool) -> None:
        if (socket := self._socket) is None:
            socket = connect(
                self._url, additional_headers=self._headers, max_queue=None, compression=None
            )
            self._socket, self._sent, self._error = socket.__enter__(), self._resend_from, ""
            with suppress(ConnectionClosed):
                socket.send(orjson.dumps(self._options).decode())
        with suppress(ConnectionClosed):  # replies may still wait to be read
            unsent = takewhile(lambda one: one[0] + len(one[1]) > self._sent, reversed(self._held))
            for start, chunk in reversed(list(unsent)):
                socket.send(chunk[max(self._sent - start, 0) :].tobytes())
            self._sent = self._received
            if closing:
                socket.send('{"done": true}')
        while not self._done:
            try:
                self._take(orjson.loads(socket.recv(self._patience_s if closing else 0)))
            except TimeoutError:
                if closing:
                    raise
                return

    def _take(self, reply: dict[str, Any]) -> None:
        """Flushed beats were judged without what follows them, and come again after resuming."""
        if "error" in reply or reply["flushed"]:
            self._error = reply.get("error", "")
            return
        self._heard, self._done = time.monotonic(), reply["done"]
        self._update.beats.extend(Explanation(**row) for row in reply["beats"])
        self._update.unreadable.extend(reply["unreadable"])
        for new in reply["episodes"]:
            start, end = new["time"], new["time"] + new["duration_s"] - 2e-3
            kept = [
                e
                for e in self.episodes
                if e["label"] != new["label"] or not start <= e["time"] < end
            ]
            self.episodes = sorted([*kept, new], key=lambda episode: episode["time"])
        place, _, snapshot = reply["resume"].rpartition(".")
        self._snapshot = snapshot or self._snapshot
        self._options["resume"] = f"{place}.{self._snapshot}"
        self._resend_from = reply["resend_from"]
        while self._held and self._held[0][0] + len(self._held[0][1]) <= self._resend_from:
            self._held.popleft()

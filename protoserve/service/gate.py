"""What every request passes first: the API key, and the cap on requests in flight."""

import asyncio
import base64
import hmac
from collections.abc import Callable
from contextlib import suppress

import orjson
from starlette.datastructures import Headers
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from protoserve.service.messages import Refusal
from protoserve.service.settings import Settings

VERSION_HEADER = "x-model-version"
TIMEOUT_S = 30  # BentoML's
# BentoML's clients know these from its `api` methods. Its own handlers would read a body of any
# size, and log the values that fail, so over HTTP the mounted app answers.
_SHARED = ("/explain", "/ecg/score")
_HEALTH = ("/livez", "/readyz", "/healthz", "/v2/health/live", "/v2/health/ready")
_COMPRESSED_FROM = 64 << 10  # bytes


def refused(refusal: Refusal) -> Response:
    headers = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}}.get(refusal.status)
    return Response(orjson.dumps(refusal.body), refusal.status, headers, "application/json")


async def _hint_later(send: Send) -> None:
    """BentoML's timeout ends at a request's first message, and our handlers have their own.

    A longer timeout would not do: it holds some kilobytes of every request until it is due.
    """
    await asyncio.sleep(TIMEOUT_S / 3)
    with suppress(RuntimeError):  # from a server that has no early hints
        await send({"type": "http.response.early_hint", "links": []})


class Gate:
    def __init__(
        self, app: ASGIApp, api: ASGIApp, settings: Settings, version: Callable[[], str]
    ) -> None:
        """`version` gives that of the first model, which may change."""
        self._app = GZipMiddleware(app, _COMPRESSED_FROM, compresslevel=1)
        self._api = GZipMiddleware(api, _COMPRESSED_FROM, compresslevel=1)
        self._settings = settings
        self._version = version
        self._in_flight = 0

    def _has_key(self, scope: Scope) -> bool:
        if self._settings.api_key is None:
            return True
        key, headers = self._settings.api_key.get_secret_value().encode(), Headers(scope=scope)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        offered = [
            token.strip() if scheme.lower() == "bearer" else "",
            headers.get("x-api-key", ""),
        ]
        if any(hmac.compare_digest(one.encode("latin-1"), key) for one in offered):
            return True
        # A browser's WebSocket can set no header, and a key in the URL would reach logs.
        protocol = b"key." + base64.urlsafe_b64encode(key).rstrip(b"=")
        return any(
            hmac.compare_digest(one.encode(), protocol) for one in scope.get("subprotocols", [])
        )

    def _may_open(self, scope: Scope) -> bool:
        """Browsers do not apply CORS to WebSockets, so the origin is checked here."""
        headers = Headers(scope=scope)
        origin, allowed = headers.get("origin"), self._settings.origins
        own = origin is None or origin.partition("://")[2] == headers.get("host")
        return (own or origin in allowed or "*" in allowed) and self._has_key(scope)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket" and not self._may_open(scope):
            return await send({"type": "websocket.close", "code": 1008})
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def versioned(message: Message) -> None:
            if message["type"] == "http.response.start":
                hint.cancel()
                headers = message["headers"] = list(message.get("headers", []))
                if not any(name == VERSION_HEADER.encode() for name, _ in headers):
                    headers.append((VERSION_HEADER.encode(), self._version().encode()))
            await send(message)

        path = scope["path"]
        wanted = self._api if path in _SHARED else self._app
        app: ASGIApp = wanted
        public = path in _HEALTH or path == "/ui" or path.startswith("/ui/")
        if not (public or self._has_key(scope)):
            app = refused(
                Refusal(401, "this server needs its API key. Send `Authorization: Bearer KEY`.")
            )
        elif scope["method"] == "POST" and self._in_flight >= self._settings.max_requests:
            app = refused(
                Refusal(429, "the server is at its limit of requests. Try again shortly.")
            )
        counted = scope["method"] == "POST" and app is wanted
        self._in_flight += counted
        hint = asyncio.create_task(_hint_later(send))
        try:
            await app(scope, receive, versioned)
        finally:
            hint.cancel()
            self._in_flight -= counted

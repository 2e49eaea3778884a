"""The routes that BentoML's `api` cannot declare: GET, the WebSocket and static files."""

from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from protoserve.report.pages import SCRIPTS, script
from protoserve.report.svg import STATIC
from protoserve.service.gate import VERSION_HEADER, refused
from protoserve.service.messages import Refusal
from protoserve.service.openapi import openapi
from protoserve.service.review import review
from protoserve.service.settings import Limits
from protoserve.service.stream import stream
from protoserve.service.worker import Worker

_FILES = {"/ui": "ui.html", "/ui/page.css": "page.css"}
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; frame-ancestors 'self'"
)


def _worker() -> Worker:
    worker: Worker = routes.state.worker
    return worker


async def _model(request: Request) -> Response:
    worker = _worker()
    served = worker.served(request.query_params.get("model"))
    model = served.model
    description = {
        **model.manifest.model_dump(mode="json", exclude={"checksums", "seal"}),
        "name": served.name,
        "version": model.version,
        "device": model.device,
        "models": list(worker.batchers),
        "limits": worker.settings.model_dump(include=set(Limits.model_fields)),
    }
    return JSONResponse(description, headers={VERSION_HEADER: model.version})


async def _prototypes(request: Request) -> Response:
    model = _worker().served(request.query_params.get("model")).model
    ids = set(request.query_params.getlist("id"))
    found = [one for one in model.prototypes.values() if not ids or one.id in ids]
    listed = [prototype.model_dump(mode="json") for prototype in found]
    return JSONResponse(listed, headers={VERSION_HEADER: model.version})


async def _schema(request: Request) -> Response:
    worker = _worker()
    return JSONResponse(
        openapi([served.model.manifest for served in worker.batchers.values()], worker.settings)
    )


async def _static(request: Request) -> Response:
    return FileResponse(
        STATIC / _FILES[request.scope["path"]], headers={"content-security-policy": _POLICY}
    )


async def _script(request: Request) -> Response:
    return Response(script(Path(request.scope["path"]).name), media_type="text/javascript")


async def _review(request: Request) -> Response:
    return await review(_worker(), request)


async def _stream(socket: WebSocket) -> None:
    await stream(_worker(), socket)


async def _refusal(_: Request, refusal: Any) -> Response:
    return refused(refusal)


routes = Starlette(
    routes=[
        Route("/model", _model),
        Route("/prototypes", _prototypes),
        Route("/docs.json", _schema),
        WebSocketRoute("/ecg/stream", _stream),
        *(Route(path, _static) for path in _FILES),
        *(Route(f"/ui/{name}", _script) for name in SCRIPTS),
        Route("/ecg/review", _review, methods=["POST"]),
    ],
    exception_handlers={Refusal: _refusal},
)

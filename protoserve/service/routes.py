"""Every route, as one FastAPI app."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response, WebSocket
from starlette.responses import FileResponse, JSONResponse

from protoserve import __version__
from protoserve.bundle.manifest import Prototype
from protoserve.pictures import STATIC
from protoserve.pictures.pages import SCRIPTS, script
from protoserve.results.explanation import Explanation
from protoserve.service import inference_protocol, jobs
from protoserve.service.bodies import whole_body
from protoserve.service.explain import explain
from protoserve.service.gate import VERSION_HEADER, refused
from protoserve.service.messages import (
    ExplainRequest,
    JobStatus,
    Refusal,
    Scanned,
    ScanOptions,
    Scored,
    SignalRequest,
    UploadOptions,
)
from protoserve.service.openapi import openapi, refusals, taking
from protoserve.service.score import scan, score
from protoserve.service.settings import Limits
from protoserve.service.stream import stream
from protoserve.service.worker import Worker

_FILES = {"/ui": "ui.html", "/ui/page.css": "page.css"}
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; frame-ancestors 'self'"
)
_RECORDING = taking(SignalRequest, UploadOptions)

api = FastAPI(
    title="protoserve",
    version=__version__,
    description=(
        "Explained classification. Live ECG goes through the WebSocket at /ecg/stream. "
        "No medical device."
    ),
    openapi_url=None,
    responses=refusals(401, 404, 422),
    generate_unique_id_function=lambda route: route.name.lstrip("_"),
)


def _worker() -> Worker:
    worker: Worker = api.state.worker
    return worker


@api.exception_handler(Refusal)
async def _refusal(_: Request, refusal: Refusal) -> Response:
    return refused(refusal)


@api.post("/explain", response_model=list[Explanation], **taking(ExplainRequest))
async def _explain(request: Request) -> Response:
    """Classify and explain inputs."""
    limits = _worker().settings
    return await explain(
        _worker(), await whole_body(request, limits.max_explain_bytes, limits.idle_s)
    )


@api.post("/ecg/score", response_model=Scored, **_RECORDING)
async def _ecg_score(request: Request) -> Response:
    """Find, classify and explain a recording's beats."""
    return await score(_worker(), request)


@api.post("/scan", response_model=Scanned, **taking(None, ScanOptions))
async def _scan(request: Request) -> Response:
    """Find and explain a recording's episodes, by a model that was trained on windows."""
    return await scan(_worker(), request)


@api.post("/ecg/jobs", status_code=202, **_RECORDING)
async def _submit(request: Request) -> JobStatus:
    """The same, with the answer kept to be fetched."""
    return await jobs.submit(_worker(), request)


@api.get("/ecg/jobs/{id}")
async def _status(id: str) -> JobStatus:
    """How a job stands."""
    return _worker().job_store.status(id)


@api.get("/ecg/jobs/{id}/result", response_model=Scored, responses=refusals(400, 409, 503))
async def _result(id: str) -> Response:
    """What /ecg/score would have answered."""
    return jobs.fetch(_worker(), id)


@api.delete("/ecg/jobs/{id}", status_code=204)
async def _delete(id: str) -> None:
    """Stop a job, and remove its answer."""
    _worker().job_store.outcome(id)
    _worker().job_store.remove(id)


@api.get("/model", response_model=dict[str, Any])
async def _model(model: str | None = None) -> Response:
    """A bundle's manifest, its device and the server's limits."""
    worker = _worker()
    served = worker.served(model)
    bulky: dict[str, Any] = {"checksums": True, "seal": True, "input": {"emoji"}}
    description = {
        **served.model.manifest.model_dump(mode="json", exclude=bulky),
        "name": served.name,
        "version": served.model.version,
        "device": served.model.device,
        "models": list(worker.batchers),
        "limits": worker.settings.model_dump(include=set(Limits.model_fields)),
    }
    return JSONResponse(description, headers={VERSION_HEADER: served.model.version})


@api.get("/prototypes", response_model=list[Prototype])
def _prototypes(
    model: str | None = None, id: Annotated[list[str] | None, Query()] = None
) -> Response:
    """A bundle's prototypes, or those with the given ids."""
    served, ids = _worker().served(model).model, set(id or [])
    found = [one for one in served.prototypes.values() if not ids or one.id in ids]
    listed = [prototype.model_dump(mode="json") for prototype in found]
    return JSONResponse(listed, headers={VERSION_HEADER: served.version})


@api.websocket("/ecg/stream")
async def _stream(socket: WebSocket) -> None:
    await stream(_worker(), socket)


async def _schema(_: Request) -> Response:
    manifests = [served.model.manifest for served in _worker().batchers.values()]
    return JSONResponse(openapi(api, manifests, _worker().settings))


async def _static(request: Request) -> Response:
    if name := _FILES.get(path := request.scope["path"]):
        return FileResponse(STATIC / name, headers={"content-security-policy": _POLICY})
    return Response(script(Path(path).name), media_type="text/javascript")


api.include_router(inference_protocol.router)
api.add_route("/docs.json", _schema, include_in_schema=False)
for _path in (*_FILES, *(f"/ui/{name}" for name in SCRIPTS)):
    api.add_route(_path, _static, include_in_schema=False)

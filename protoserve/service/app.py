"""The service that `bentoml serve` runs."""

import os
import tomllib
from collections.abc import Awaitable
from pathlib import Path
from typing import Any

import bentoml
import yaml
from bentoml._internal.server.http import traffic
from bentoml.models import BentoModel
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response

from protoserve.bundle import read_manifest
from protoserve.service.explain import explain
from protoserve.service.failure import ending_the_server_on_failure, watch_workers
from protoserve.service.gate import VERSION_HEADER, Gate, refused
from protoserve.service.messages import Refusal
from protoserve.service.routes import routes
from protoserve.service.score import remove_leftovers, score
from protoserve.service.settings import read_settings
from protoserve.service.store import is_tag, locate
from protoserve.service.worker import Worker

os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
# BentoML's request timeout cannot be turned off, and never cancels its timer, which holds about
# 5 kB of every request until it is due. Our handlers have timeouts of their own.
vars(traffic)["TimeoutMiddleware"] = lambda app, timeout: app
_ROOT = Path(__file__).parents[2]
if (_bento := _ROOT.parent / "bento.yaml").is_file():  # BentoML applies these in containers only
    for _variable in yaml.safe_load(_bento.read_bytes()).get("envs", []):
        os.environ.setdefault(_variable["name"], _variable["value"])
_settings = read_settings()
_sources = list(_settings.sources.values())


class _Declared(bentoml.IODescriptor):  # type: ignore[misc]
    """Tells BentoML's clients the fields, but leaves the body to our handlers.

    BentoML would read a body of any size, log the values that fail, and fetch URLs in file fields.
    """

    @classmethod
    async def from_http_request(cls, request: Any, serde: Any) -> Any:
        return cls.model_construct(None, **dict.fromkeys(cls.model_fields))


class _Explain(_Declared):
    inputs: list[Any]
    top: int | None = None
    model: str | None = None


class _Score(_Declared):
    signal: list[Any]
    fs: float
    beats: list[int] | None = None
    top: int | None = None
    model: str | None = None
    abnormal: bool = False
    with_input: bool = False


async def _answered(context: bentoml.Context, handling: Awaitable[Response]) -> Any:
    try:
        response = await handling
    except Refusal as refusal:
        response = refused(refusal)
    context.response.status_code = response.status_code
    return response


def _image() -> Any:
    """In the checkout, where Bentos are built, the dependencies are those of pyproject.toml."""
    image = bentoml.images.Image()
    if all((_ROOT / name).exists() for name in ("bentofile.yaml", "pyproject.toml")):
        project = tomllib.loads((_ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        image.python_packages(*project["dependencies"])
    return image


@bentoml.service(
    name="protoserve",
    image=_image(),
    workers=_settings.worker_count,
    # A Bento remembers the bundles that it was built with.
    envs=[{"name": "PROTOSERVE_MODEL", "value": _settings.model}],
)
@bentoml.asgi_app(routes)
class Protoserve:
    """Explained classification of ECG, text, proteins and time series."""

    def __init__(self) -> None:
        remove_leftovers()
        with ending_the_server_on_failure():
            self._worker = routes.state.worker = Worker(
                _settings, (bentoml.server_context.worker_index or 1) - 1
            )

    @bentoml.on_deployment  # type: ignore[untyped-decorator]
    def _before_the_workers() -> None:
        watch_workers()

    @bentoml.api(input_spec=_Explain)  # type: ignore[untyped-decorator]
    async def explain(self, ctx: bentoml.Context, **_: Any) -> list[dict[str, Any]]:
        """Classify and explain inputs."""
        return await _answered(ctx, explain(self._worker, ctx.request))  # type: ignore[no-any-return]

    @bentoml.api(route="/ecg/score", input_spec=_Score)  # type: ignore[untyped-decorator]
    async def ecg_score(self, ctx: bentoml.Context, **_: Any) -> dict[str, Any]:
        """Find, classify and explain a recording's beats."""
        return await _answered(ctx, score(self._worker, ctx.request))  # type: ignore[no-any-return]


_service: Any = Protoserve
_service.models.extend(BentoModel(source) for source in _sources if is_tag(source))
if _settings.origins:
    _service.add_asgi_middleware(
        CORSMiddleware,
        allow_origins=_settings.origins,
        allow_methods=["GET", "POST"],
        allow_headers=["authorization", "content-encoding", "x-api-key"],
        expose_headers=[VERSION_HEADER],
    )
_service.add_asgi_middleware(
    Gate, settings=_settings, version=read_manifest(locate(_sources[0])).version
)

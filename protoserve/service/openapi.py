"""What FastAPI cannot see for the schema: bodies that are read as they arrive, and the bundles."""

from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from protoserve.bundle.manifest import Manifest
from protoserve.kinds import json_list
from protoserve.service.messages import (
    ExplainRequest,
    Problem,
    ScanOptions,
    SignalRequest,
    UploadOptions,
)
from protoserve.service.settings import Settings

_REFERENCE = "#/components/schemas/{model}"
_REFUSALS = {
    400: "The body cannot be parsed.",
    401: "The API key is missing or wrong.",
    404: "There is no such bundle or job.",
    408: "The body stopped arriving.",
    409: "The job is still running.",
    413: "The body is too large.",
    415: "The body's compression is unknown.",
    422: "A field is wrong, or past a limit.",
    429: "The server is overloaded.",
    503: "Scoring was stopped.",
}


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Problem, "description": _REFUSALS[status]} for status in statuses}


def taking(json: type[BaseModel] | None, form: type[BaseModel] | None = None) -> dict[str, Any]:
    """The options of a route that reads its own body, within limits."""
    models = {"application/json": json, "multipart/form-data": form}
    content = {
        media: {"schema": {"$ref": _REFERENCE.format(model=model.__name__)}}
        for media, model in models.items()
        if model
    }
    return {
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
        "responses": refusals(400, 408, 413, 415, 429, 503),
    }


def openapi(api: FastAPI, manifests: Sequence[Manifest], settings: Settings) -> dict[str, Any]:
    about: dict[str, Any] = {
        "title": api.title,
        "version": api.version,
        "description": api.description,
    }
    schema = get_openapi(**about, routes=api.routes, separate_input_output_schemas=False)
    bodies = [
        (one, "validation") for one in (ExplainRequest, SignalRequest, UploadOptions, ScanOptions)
    ]
    schemas = schema["components"]["schemas"]
    schemas |= models_json_schema(bodies, ref_template=_REFERENCE)[1]["$defs"]  # type: ignore[arg-type]
    specs = {manifest.input.kind: manifest.input for manifest in manifests}
    kinds = [spec.json_form(settings.max_text_length) for spec in specs.values()]
    explain = schemas["ExplainRequest"]
    explain["properties"]["inputs"] |= json_list({"anyOf": kinds}, 1, settings.max_rows)
    explain["examples"] = [{"inputs": [manifests[0].example], "top": 3}]
    schemas["SignalRequest"]["examples"] = [{"signal": [-0.14, -0.12, 0.84, None], "fs": 360}]
    for upload in (schemas["UploadOptions"], schemas["ScanOptions"]):
        upload["properties"]["file"] = json_list({"type": "string", "format": "binary"}, 1)
        upload["required"] = ["file"]
    schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return schema | {"security": [{"key": []}] if settings.api_key else []}

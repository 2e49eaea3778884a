"""The OpenAPI schema. BentoML's own knows neither the bundles' inputs nor the GET routes."""

from collections.abc import Sequence
from typing import Any

from pydantic.json_schema import models_json_schema

from protoserve import __version__
from protoserve.bundle.manifest import Manifest, Prototype
from protoserve.kinds import json_list
from protoserve.results.explanation import Explanation
from protoserve.service.messages import (
    ExplainRequest,
    Problem,
    Scored,
    SignalRequest,
    UploadOptions,
)
from protoserve.service.settings import Settings

_JSON = "application/json"
_REFUSALS = {
    400: "The body cannot be parsed.",
    401: "The API key is missing or wrong.",
    404: "There is no such bundle.",
    408: "The body stopped arriving.",
    413: "The body is too large.",
    415: "The body's compression is unknown.",
    422: "A field is wrong, or past a limit.",
    429: "The server is overloaded.",
    503: "Scoring was stopped.",
}


def _ref(name: str) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{name}"}


def _operation(
    name: str, summary: str, answer: dict[str, Any], bodies: dict[str, Any] | None = None
) -> dict[str, Any]:
    version = {"X-Model-Version": {"schema": {"type": "string"}}}
    responses = {
        "200": {"description": "Done.", "headers": version, "content": {_JSON: {"schema": answer}}}
    }
    for status in _REFUSALS if bodies else (401, 404):
        responses[str(status)] = {
            "description": _REFUSALS[status],
            "content": {_JSON: {"schema": _ref("Problem")}},
        }
    operation = {"operationId": name, "summary": summary, "responses": responses}
    if bodies:
        return {"post": {**operation, "requestBody": {"required": True, "content": bodies}}}
    return {
        "get": {
            **operation,
            "parameters": [{"name": "model", "in": "query", "schema": {"type": "string"}}],
        }
    }


def openapi(manifests: Sequence[Manifest], settings: Settings) -> dict[str, Any]:
    messages = (
        Explanation,
        Prototype,
        Problem,
        Scored,
        ExplainRequest,
        SignalRequest,
        UploadOptions,
    )
    _, found = models_json_schema(
        [(one, "validation") for one in messages], ref_template=_ref("{model}")["$ref"]
    )
    schemas = found["$defs"]
    specs = {manifest.input.kind: manifest.input for manifest in manifests}
    kinds = [spec.json_form(settings.max_text_length) for spec in specs.values()]
    schemas["ExplainRequest"]["properties"]["inputs"] |= json_list(
        {"anyOf": kinds}, 1, settings.max_rows
    )
    schemas["UploadOptions"]["properties"]["file"] = json_list(
        {"type": "string", "format": "binary"}, 1
    )
    schemas["UploadOptions"]["required"] = ["file"]
    explain = {
        _JSON: {
            "schema": _ref("ExplainRequest"),
            "example": {"inputs": [manifests[0].example], "top": 3},
        }
    }
    score = {
        _JSON: {
            "schema": _ref("SignalRequest"),
            "example": {"signal": [-0.14, -0.12, 0.84, None], "fs": 360},
        },
        "multipart/form-data": {"schema": _ref("UploadOptions")},
    }
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "protoserve",
            "version": __version__,
            "description": (
                "Explained classification. Live ECG goes through the WebSocket at /ecg/stream. "
                "No medical device."
            ),
        },
        "paths": {
            "/explain": _operation(
                "explain", "Classify and explain inputs.", json_list(_ref("Explanation")), explain
            ),
            "/ecg/score": _operation(
                "ecg_score",
                "Find, classify and explain a recording's beats.",
                _ref("Scored"),
                score,
            ),
            "/model": _operation(
                "model",
                "A bundle's manifest, its device and the server's limits.",
                {"type": "object"},
            ),
            "/prototypes": _operation(
                "prototypes", "A bundle's prototypes.", json_list(_ref("Prototype"))
            ),
        },
        "components": {
            "schemas": schemas,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"key": []}] if settings.api_key else [],
    }

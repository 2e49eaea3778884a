"""POST /explain."""

import asyncio
from typing import Any

import orjson
from starlette.responses import Response

from protoserve.errors import InputError, UsageError
from protoserve.flips import MOST_FLIPS
from protoserve.kinds import Elements
from protoserve.service.batcher import Batcher, Shown
from protoserve.service.gate import VERSION_HEADER
from protoserve.service.messages import ExplainRequest, Refusal, checked, decoded
from protoserve.service.settings import Limits
from protoserve.service.worker import Worker

_INLINE_BYTES = 16 << 10  # a smaller body takes less time to check than to hand to a thread


def cut_inputs(batcher: Batcher, inputs: list[Any], limits: Limits) -> Elements:
    if len(inputs) > limits.max_rows:
        raise Refusal(
            422, f"inputs: the limit is {limits.max_rows} to a request. Send several.", "inputs"
        )
    most_texts = len(batcher.model.manifest.input.shown_texts) or 2
    try:
        for row, value in enumerate(inputs):
            parts = list(value.values()) if isinstance(value, dict) else value
            texts = parts[:most_texts] if isinstance(parts, list) else [parts]
            if any(isinstance(text, str) and len(text) > limits.max_text_length for text in texts):
                raise InputError(
                    f"the limit is {limits.max_text_length:,} characters. Shorten it.", row
                )
        return batcher.model.network.cut(inputs)
    except InputError as error:
        raise Refusal(422, str(error), f"inputs[{error.row}]") from None


def _prepared(worker: Worker, body: bytes) -> tuple[Batcher, Elements, Shown]:
    request = checked(ExplainRequest, decoded(body))
    batcher = worker.served(request.model)
    elements = cut_inputs(batcher, request.inputs, worker.settings)
    try:
        question = batcher.model.manifest.question(request.against, request.flip)
    except UsageError as error:
        raise Refusal(422, str(error), str(error).partition(":")[0]) from None
    if request.flip and len(elements) > MOST_FLIPS:
        message = f"flip: the limit is {MOST_FLIPS} inputs to a request. Send several."
        raise Refusal(422, message, "flip")
    return batcher, elements, Shown(request.top, request.top_classes, *question)


async def explain(worker: Worker, body: bytes) -> Response:
    if len(body) <= _INLINE_BYTES:
        batcher, elements, shown = _prepared(worker, body)
    else:
        batcher, elements, shown = await asyncio.to_thread(_prepared, worker, body)
    rows = await batcher.explain(elements, shown)
    return Response(
        orjson.dumps(rows), 200, {VERSION_HEADER: batcher.model.version}, "application/json"
    )

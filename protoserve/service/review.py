"""POST /ecg/review, by which the page at /ui has its corrections counted. It keeps no state."""

import asyncio

import orjson
from pydantic import BaseModel, ConfigDict, Field
from starlette.requests import Request
from starlette.responses import Response

from protoserve.ecg.review.corrections import Correction
from protoserve.errors import InputError
from protoserve.report.review_summary import Record, review_summary
from protoserve.service.bodies import whole_body
from protoserve.service.messages import Refusal, checked, decoded
from protoserve.service.worker import Worker

_LARGEST_BYTES = 32 << 20  # three days, with every beat corrected


class Review(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str | None = Field(None, max_length=200)
    record: Record
    corrections: list[Correction] = Field(fail_fast=True)


def _answer(worker: Worker, body: bytes) -> bytes:
    request, hours = checked(Review, decoded(body)), worker.settings.max_recording_hours
    record, model = request.record, worker.served(request.model, ecg=True).model
    if record.received > hours * 3600 * record.fs:
        raise Refusal(422, f"record: the limit is {hours:g} hours. Split it.", "record")
    try:
        return orjson.dumps(
            review_summary(record.corrected(request.corrections, model), model.manifest)
        )
    except InputError as error:
        raise Refusal(422, f"corrections: {error}", "corrections") from None


async def review(worker: Worker, request: Request) -> Response:
    body = await whole_body(request, _LARGEST_BYTES, worker.settings.idle_s)
    return Response(await asyncio.to_thread(_answer, worker, body), media_type="application/json")

"""What requests and responses hold."""

from typing import Annotated, Any, TypeVar

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from protoserve.ecg.formats.recording import HIGHEST_FS, LOWEST_FS
from protoserve.results.explanation import Explanation

Rate = Annotated[float, Field(ge=LOWEST_FS, le=HIGHEST_FS, description="The sampling rate in Hz.")]
Sample = Annotated[float, Field(strict=True)] | None
Message = TypeVar("Message", bound=BaseModel)


class Refusal(Exception):
    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.body = {"error": message.encode(errors="replace").decode(), "field": field}


class Problem(BaseModel):
    error: str = Field(description="The cause, and the cure.")
    field: str | None = None


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid")

    top: int | None = Field(None, ge=0, le=10_000, description="Pieces of evidence to keep.")
    model: str | None = Field(
        None, max_length=200, description="A bundle's name; the first by default."
    )


class ExplainRequest(_Request):
    inputs: list[Any] = Field(min_length=1, description="What the bundle's input spec says.")


class _BeatRequest(_Request):
    abnormal: bool = Field(False, description="Leave normal beats out.")
    with_input: bool = Field(False, description="Add each cut beat, as pictures need it.")


class SignalRequest(_BeatRequest):
    signal: list[Sample] = Field(min_length=1, fail_fast=True, description="null marks a gap.")
    fs: Rate
    beats: list[int] | None = Field(None, fail_fast=True, description="Your own beat positions.")


class UploadOptions(_BeatRequest):
    fs: Rate | None = None
    lead: str | None = Field(None, max_length=200)
    report: bool = Field(False, description="Return what the report page draws, in place of beats.")


class StreamOptions(_BeatRequest):
    fs: Rate


class StreamMessage(BaseModel):
    model_config = ConfigDict(extra="forbid")

    samples: list[Sample] = Field([], fail_fast=True)
    done: bool = False


class Scored(BaseModel):
    beats: list[Explanation]
    summary: dict[str, Any]
    report: dict[str, Any] | None = None


def decoded(body: bytes | str) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        cause = f"{error.msg}, at character {error.pos}"
        raise Refusal(
            400, f"body: not valid JSON ({cause}). JSON has no NaN and no lone surrogate.", "body"
        ) from None


def checked(kind: type[Message], values: Any) -> Message:
    """The refusal names the field, and never repeats its value."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        steps = (
            f"[{step}]" if isinstance(step, int) else f".{step[:60]}" for step in problem["loc"]
        )
        field = "".join(steps).lstrip(".") or "body"
        raise Refusal(422, f"{field}: {problem['msg']}.", field) from None

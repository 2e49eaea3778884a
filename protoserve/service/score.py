"""POST /ecg/score and /scan, and the long recordings that they share with /ecg/jobs."""

import asyncio
import io
import shutil
from collections.abc import AsyncGenerator, Awaitable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from protoserve._core.process import Killed, Process
from protoserve.model import Model
from protoserve.service import job
from protoserve.service.bodies import body_pieces
from protoserve.service.gate import VERSION_HEADER
from protoserve.service.messages import Refusal, ScanOptions, UploadOptions
from protoserve.service.metrics import Observed
from protoserve.service.uploads import new_folder, receive_upload
from protoserve.service.worker import Worker

_IN_THREAD_BYTES = 1 << 20  # about seven minutes at 360 Hz
_LONGEST_JOB_S = 900


class Received(NamedTuple):
    folder: Path
    upload: UploadOptions | ScanOptions | None


class _Answer(Response):
    """From a file, which is closed and then removed before the last of it leaves."""

    def __init__(self, path: Path, version: str, cleanup: ExitStack) -> None:
        self._size, self._cleanup = path.stat().st_size, cleanup
        headers = {VERSION_HEADER: version, "content-length": str(self._size)}
        super().__init__(None, 200, headers, "application/json")
        self._file = cleanup.enter_context(path.open("rb"))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._cleanup:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            while (piece := self._file.read(1 << 20)) and self._file.tell() < self._size:
                await send({"type": "http.response.body", "body": piece, "more_body": True})
                await asyncio.sleep(0)
        await send({"type": "http.response.body", "body": piece})


def _uploading(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


def pieces_of(worker: Worker, request: Request) -> AsyncGenerator[bytes, None]:
    worker.served(None, ecg=True)
    limits = worker.settings
    most = limits.max_upload_bytes if _uploading(request) else limits.max_signal_bytes
    return body_pieces(request, most, limits.idle_s)


async def receive(
    worker: Worker,
    request: Request,
    pieces: AsyncGenerator[bytes, None],
    cleanup: ExitStack,
    head: bytes = b"",
    form: type[UploadOptions] | type[ScanOptions] = UploadOptions,
) -> Received:
    """Its folder, and its place among the worker's recordings, last until `cleanup`."""
    if len(worker.recordings) >= worker.settings.max_recordings:
        raise Refusal(429, "the server is at its limit of long recordings. Try again shortly.")
    worker.recordings.add(folder := new_folder())
    cleanup.callback(worker.recordings.discard, folder)
    cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
    if _uploading(request):
        options: Any = await receive_upload(request, pieces, folder / job.UPLOAD, form)
        return Received(folder, options)
    with (folder / job.BODY).open("wb") as file:
        file.write(head)
        async for piece in pieces:
            file.write(piece)
    return Received(folder, None)


async def _recorded(worker: Worker, models: dict[str, Model], name: str, seen: Observed) -> str:
    model = models[name]
    await asyncio.to_thread(worker.metrics.record, name, model.labels, seen)
    return model.version


async def run(worker: Worker, received: Received, answer: Path) -> str:
    """Write the answer, and return the model's version. Cancelling kills the job."""
    batchers = [one for one in worker.batchers.values() if one.model.manifest.ecg]
    if isinstance(received.upload, ScanOptions):
        batchers = [worker.scanning(received.upload.model)]
    models = {one.name: one.model for one in batchers}
    bundles = {one.name: one.files for one in batchers}
    device, hours = next(iter(models.values())).device, worker.settings.max_recording_hours
    async with worker.processes:
        # BentoML stops a worker by signalling its children too. This one finishes its job.
        process = Process(job.carry_out, patient=True)
        try:
            process.send(
                job.Order(received.folder, answer, received.upload, bundles, device, hours)
            )
            outcome = await asyncio.wait_for(asyncio.to_thread(process.receive), _LONGEST_JOB_S)
        except Killed:
            raise Refusal(
                503, "scoring was stopped, perhaps for lack of memory. Try a shorter recording."
            ) from None
        except TimeoutError:
            raise Refusal(503, "scoring took over 15 minutes. Try a shorter recording.") from None
        finally:
            process.end()
    if isinstance(outcome, Refusal):
        raise outcome
    return await _recorded(worker, models, *outcome)


async def _while_wanted(request: Request, work: Awaitable[str]) -> str:
    async def left() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    working, leaving = asyncio.ensure_future(work), asyncio.create_task(left())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        leaving.cancel()
        if working.cancel():
            await asyncio.wait([working])
    if working.cancelled():
        raise Refusal(408, "the client left before the answer.")
    return working.result()


async def score_short(worker: Worker, body: bytes) -> Response:
    models: dict[str, Model] = {}

    def pick(name: str | None) -> tuple[str, Model]:
        served = worker.served(name, ecg=True)
        models[served.name] = served.model
        return served.name, served.model

    out, hours = io.BytesIO(), worker.settings.max_recording_hours
    version = await _recorded(
        worker, models, *await asyncio.to_thread(job.score_signal, body, pick, hours, out)
    )
    return Response(out.getvalue(), 200, {VERSION_HEADER: version}, "application/json")


async def score(worker: Worker, request: Request) -> Response:
    pieces, head = pieces_of(worker, request), bytearray()
    while not _uploading(request) and len(head) <= _IN_THREAD_BYTES:
        if (piece := await anext(pieces, None)) is None:
            return await score_short(worker, bytes(head))
        head += piece
    with ExitStack() as cleanup:
        received = await receive(worker, request, pieces, cleanup, bytes(head))
        return await _answered(worker, request, received, cleanup)


async def _answered(
    worker: Worker, request: Request, received: Received, cleanup: ExitStack
) -> Response:
    answer = received.folder / job.ANSWER
    version = await _while_wanted(request, run(worker, received, answer))
    worker.recordings.discard(received.folder)
    return _Answer(answer, version, cleanup.pop_all())


async def scan(worker: Worker, request: Request) -> Response:
    worker.scanning(None)
    if not _uploading(request):
        raise Refusal(422, "file: upload the recording as multipart/form-data.", "file")
    pieces = body_pieces(request, worker.settings.max_upload_bytes, worker.settings.idle_s)
    with ExitStack() as cleanup:
        received = await receive(worker, request, pieces, cleanup, form=ScanOptions)
        return await _answered(worker, request, received, cleanup)

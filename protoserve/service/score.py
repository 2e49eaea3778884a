"""POST /ecg/score."""

import asyncio
import io
import os
import re
import shutil
import signal
import sys
import tempfile
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import orjson
import psutil
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

import protoserve
from protoserve.ecg.choice import MOST_LEADS
from protoserve.model import Model
from protoserve.service import job
from protoserve.service.bodies import body_pieces
from protoserve.service.gate import VERSION_HEADER
from protoserve.service.messages import Refusal, UploadOptions, checked
from protoserve.service.metrics import Observed
from protoserve.service.worker import Worker

_IN_THREAD_BYTES = 1 << 20  # about seven minutes at 360 Hz
_LONGEST_JOB_S = 900
_PREFIX = "protoserve-request-"


def remove_leftovers() -> None:
    """Remove the folders of workers that were killed outright."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*-*"):
        owner = folder.name.removeprefix(_PREFIX).partition("-")[0]
        if owner.isdigit() and not psutil.pid_exists(int(owner)):
            shutil.rmtree(folder, ignore_errors=True)


def _keep(upload: UploadFile, folder: Path) -> None:
    name = upload.filename or ""
    if (
        name.startswith(".")
        or not 0 < len(name.encode(errors="replace")) < 200
        or re.search(r"[/\\\x00-\x1f]", name)
    ):
        raise Refusal(422, "file: its name must be a plain file name, such as holter.edf.", "file")
    try:
        with (folder / name).open("xb") as file:
            shutil.copyfileobj(upload.file, file)
    except FileExistsError:
        raise Refusal(422, "file: two files have the same name. Send each once.", "file") from None


async def _receive_upload(
    request: Request, pieces: AsyncGenerator[bytes, None], folder: Path
) -> UploadOptions:
    try:
        form = await MultiPartParser(request.headers, pieces, max_fields=20).parse()
    except (MultiPartException, ValueError, LookupError):
        raise Refusal(400, "body: it is not valid multipart/form-data.", "body") from None
    try:
        files = form.getlist("file")
        uploads = [file for file in files if isinstance(file, UploadFile)]
        if not files or len(uploads) < len(files):
            raise Refusal(
                422, "file: upload the recording itself. Paths and URLs are never opened.", "file"
            )
        fields = {key: value for key, value in form.items() if key != "file" and value != ""}
        leads = [lead for lead in form.getlist("lead") if lead != ""]
        if len(leads) + ("second_lead" in fields) > MOST_LEADS:
            raise Refusal(422, "lead: at most two leads are read. Name fewer.", "lead")
        fields |= dict(zip(("lead", "second_lead"), leads, strict=False))
        options = checked(UploadOptions, fields)
        folder.mkdir()
        for upload in uploads:
            await asyncio.to_thread(_keep, upload, folder)
        return options
    finally:
        await form.close()


def _sent(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while piece := file.read(1 << 20):
            yield piece


@contextmanager
def _sigterm_held() -> Iterator[None]:
    """BentoML stops a worker by signalling its children too. One started here finishes its job."""
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        yield
    finally:
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])


async def _run_job(worker: Worker, folder: Path, upload: UploadOptions | None) -> dict[str, Any]:
    bundles = {b.name: b.model for b in worker.batchers.values() if b.model.manifest.ecg}
    order = {
        "bundles": {name: str(model.bundle.path.resolve()) for name, model in bundles.items()},
        "device": next(iter(bundles.values())).device,
        "hours": worker.settings.max_recording_hours,
        "upload": upload and upload.model_dump(),
    }
    (folder / job.ORDER).write_bytes(orjson.dumps(order))
    # In a Bento the package is not installed, so the process starts where it can be found.
    home, environment = (
        Path(protoserve.__file__).parents[1],
        {**os.environ, "OPENBLAS_NUM_THREADS": "1"},
    )
    async with worker.processes:
        with _sigterm_held():
            process = await asyncio.create_subprocess_exec(
                sys.executable,
                "-m",
                job.__name__,
                folder,
                cwd=home,
                env=environment,
                start_new_session=True,
            )
        try:
            if await asyncio.wait_for(process.wait(), _LONGEST_JOB_S):
                raise Refusal(
                    503, "scoring was stopped, perhaps for lack of memory. Try a shorter recording."
                )
        except TimeoutError:
            raise Refusal(503, "scoring took over 15 minutes. Try a shorter recording.") from None
        finally:
            if process.returncode is None:
                process.kill()
    outcome: dict[str, Any] = orjson.loads((folder / job.OUTCOME).read_bytes())
    if "error" in outcome:
        raise Refusal(outcome["status"], outcome["error"], outcome["field"])
    return outcome


async def _headers(worker: Worker, name: str, seen: Observed) -> dict[str, str]:
    model = worker.batchers[name].model
    await asyncio.to_thread(worker.metrics.record, name, model.labels, seen)
    return {VERSION_HEADER: model.version}


async def _in_thread(worker: Worker, body: bytes) -> Response:
    def pick(name: str | None) -> tuple[str, Model]:
        served = worker.served(name, ecg=True)
        return served.name, served.model

    out = io.BytesIO()
    name, seen = await asyncio.to_thread(
        job.score_signal, body, pick, worker.settings.max_recording_hours, out
    )
    return Response(out.getvalue(), 200, await _headers(worker, name, seen), "application/json")


async def score(worker: Worker, request: Request) -> Response:
    worker.served(None, ecg=True)
    limits, head = worker.settings, bytearray()
    uploading = request.headers.get("content-type", "").lower().startswith("multipart/form-data")
    pieces = body_pieces(
        request, limits.max_upload_bytes if uploading else limits.max_signal_bytes, limits.idle_s
    )
    while not uploading and len(head) <= _IN_THREAD_BYTES:
        if (piece := await anext(pieces, None)) is None:
            return await _in_thread(worker, bytes(head))
        head += piece
    if worker.recordings >= limits.max_recordings:
        raise Refusal(429, "the server is at its limit of long recordings. Try again shortly.")
    worker.recordings += 1
    try:
        with tempfile.TemporaryDirectory(
            prefix=f"{_PREFIX}{os.getpid()}-", ignore_cleanup_errors=True
        ) as name:
            folder, upload = Path(name), None
            if uploading:
                upload = await _receive_upload(request, pieces, folder / job.UPLOAD)
            else:
                with (folder / job.BODY).open("wb") as file:
                    file.write(head)
                    async for piece in pieces:
                        file.write(piece)
            outcome = await _run_job(worker, folder, upload)
            classes, *rest = outcome["seen"]
            seen = Observed(np.array(classes, dtype=int), *map(np.array, rest))
            headers = await _headers(worker, outcome["model"], seen)
            # The open file outlives its folder, so nothing is left if the client goes away.
            return StreamingResponse(
                _sent((folder / job.ANSWER).open("rb")), 200, headers, "application/json"
            )
    finally:
        worker.recordings -= 1

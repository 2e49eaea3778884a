"""A request's recording on disk, until it has been scored."""

import asyncio
import os
import re
import shutil
import tempfile
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Literal

import psutil
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from protoserve.service.messages import Message, Refusal, checked

_FOLDER = re.compile(r"protoserve-(?:request|models)-(\d+)-")


def new_folder(holding: Literal["request", "models"] = "request") -> Path:
    return Path(tempfile.mkdtemp(prefix=f"protoserve-{holding}-{os.getpid()}-"))


def remove_leftovers() -> None:
    """Remove the folders of workers that were killed outright."""
    for folder in Path(tempfile.gettempdir()).glob("protoserve-*"):
        owner = _FOLDER.match(folder.name)
        if owner and not psutil.pid_exists(int(owner[1])):
            shutil.rmtree(folder, ignore_errors=True)


def plain_name(name: str) -> str:
    """On Windows, `D:x.edf` is on another drive, and `NUL.csv` is a device."""
    name = re.sub(r'[<>:"|?*]|[. ]$', "_", name)
    return (
        "_" * bool(re.match(r"(?i)(con(in\$|out\$)?|prn|aux|nul|(com|lpt)[\d¹²³]) *(\.|$)", name))
        + name
    )


def _keep(upload: UploadFile, folder: Path) -> None:
    name = upload.filename or ""
    if (
        name.startswith(".")
        or not 0 < len(name.encode(errors="replace")) < 200
        or re.search(r"[/\\\x00-\x1f]", name)
    ):
        raise Refusal(422, "file: its name must be a plain file name, such as holter.edf.", "file")
    try:
        with (folder / plain_name(name)).open("xb") as file:
            shutil.copyfileobj(upload.file, file)
    except FileExistsError:
        raise Refusal(422, "file: two files have the same name. Send each once.", "file") from None


async def receive_upload(
    request: Request, pieces: AsyncGenerator[bytes, None], folder: Path, kind: type[Message]
) -> Message:
    try:
        form = await MultiPartParser(request.headers, pieces, max_fields=600).parse()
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
        limits = {"rate_limits": form.getlist("rate_limits")} if "rate_limits" in fields else {}
        options = checked(kind, {**fields, "lead": leads, **limits})
        folder.mkdir()
        for upload in uploads:
            await asyncio.to_thread(_keep, upload, folder)
        return options
    finally:
        await form.close()

"""Submitted jobs, in a folder that every worker sees and that outlives them.

BentoML's tasks would hold each upload and each answer whole in memory, outside our limits.
"""

import getpass
import hashlib
import os
import re
import secrets
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from protoserve._core.atomic import write_whole
from protoserve.errors import UsageError
from protoserve.service.job import ANSWER
from protoserve.service.listening import Address
from protoserve.service.messages import JobStatus, Refusal
from protoserve.service.settings import Settings

_OUTCOME, _EXPIRY = "outcome.json", "expiry_s"
_ID = re.compile(r"[0-9a-f]{32}")
_ABANDONED_S = 15  # without a sign of life from its worker
_ABANDONED = {"status": 503, "error": "its worker was killed. Submit it again.", "field": None}


def _users_folder() -> Path:
    user = getpass.getuser() if sys.platform == "win32" else os.getuid()
    folder = Path(tempfile.gettempdir(), f"protoserve-jobs-{user}")
    folder.mkdir(0o700, exist_ok=True)
    if sys.platform != "win32" and folder.lstat().st_uid != user:
        raise UsageError(f"{folder} is another user's. Set PROTOSERVE_JOBS_DIR.")
    return folder


def _server_name(settings: Settings, addresses: Sequence[Address]) -> str:
    """The same for servers that may see each other's jobs.

    Those have one key. They also have one address, unless they were given a folder to share.
    """
    key = settings.api_key.get_secret_value() if settings.api_key else ""
    place = "" if settings.jobs_dir else str([tuple(address) for address in addresses])
    # Others may read the name, so a guess at the key must be slow to check.
    digest = hashlib.pbkdf2_hmac("sha256", os.fsencode(key), f"jobs {place}".encode(), 200_000)
    return f"server-{digest.hex()[:24]}"


def _outcome_of(job: Path) -> tuple[dict[str, Any] | None, float]:
    """None while it runs; and the seconds until it expires, by the server that took it."""
    age_s = time.time() - job.stat().st_mtime
    ended = (job / _OUTCOME).exists()
    if not ended and age_s < _ABANDONED_S:
        return None, 0
    left_s = float((job / _EXPIRY).read_text()) - age_s
    return orjson.loads((job / _OUTCOME).read_bytes()) if ended else _ABANDONED, left_s


class JobStore:
    def __init__(self, settings: Settings, addresses: Sequence[Address]) -> None:
        self._settings = settings
        self._name = _server_name(settings, addresses)
        self._running: set[str] = set()
        self._folder = self._private_folder()

    def _private_folder(self) -> Path:
        """Made again whenever it is needed, since temporary folders get cleaned."""
        folder = (self._settings.jobs_dir or _users_folder()) / self._name
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if sys.platform != "win32" and folder.lstat().st_uid != os.getuid():
            raise UsageError(f"{folder} is another user's. Set another PROTOSERVE_JOBS_DIR.")
        return folder

    def _ids(self) -> list[str]:
        return [path.name for path in self._folder.glob("*") if _ID.fullmatch(path.name)]

    def check_room(self) -> None:
        if len(self._ids()) >= self._settings.max_jobs:
            raise Refusal(429, "the server is at its limit of jobs. Delete some, or try later.")

    def add(self) -> str:
        name = secrets.token_hex(16)
        job = self._private_folder() / name
        job.mkdir(0o700)
        (job / _EXPIRY).write_text(str(self._settings.job_expiry_s))
        self._running.add(name)
        return name

    def holds(self, name: str) -> bool:
        return bool(_ID.fullmatch(name)) and (self._folder / name).is_dir()

    def answer(self, name: str) -> Path:
        return self._folder / name / ANSWER

    def finish(self, name: str, outcome: dict[str, Any]) -> None:
        self._running.discard(name)
        if self.holds(name):
            if "error" in outcome:
                self.answer(name).unlink(missing_ok=True)
            write_whole(self._folder / name / _OUTCOME, orjson.dumps(outcome).decode())

    def outcome(self, name: str) -> tuple[dict[str, Any] | None, float]:
        """None while it runs; and the seconds until it expires."""
        with suppress(OSError, ValueError):
            if self.holds(name):
                outcome, left_s = _outcome_of(self._folder / name)
                if outcome is None or left_s > 0:
                    return outcome, left_s
        raise Refusal(404, "id: there is no such job, or it has expired. Submit it again.", "id")

    def status(self, name: str) -> JobStatus:
        outcome, left_s = self.outcome(name)
        if outcome is None:
            return JobStatus(id=name, status="running", expires_in_s=None)
        error = outcome.get("error")
        return JobStatus(
            id=name, status="failed" if error else "done", error=error, expires_in_s=round(left_s)
        )

    def remove(self, name: str) -> None:
        shutil.rmtree(self._folder / name, ignore_errors=True)

    def sweep(self) -> None:
        """Vouch for this worker's jobs, and remove what has expired or was abandoned.

        That includes the jobs of other servers, which may have stopped for good.
        """
        for name in self._running:
            with suppress(OSError):
                os.utime(self._folder / name)
        for job in self._folder.parent.glob(f"server-*/{'[0-9a-f]' * 32}"):
            try:
                outcome, left_s = _outcome_of(job)
                if outcome is _ABANDONED:
                    (job / ANSWER).unlink(missing_ok=True)
                expired = outcome is not None and left_s <= 0
            except (FileNotFoundError, ValueError):
                expired = True
            except OSError:
                continue
            if expired:
                shutil.rmtree(job, ignore_errors=True)

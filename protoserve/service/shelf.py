"""Submitted jobs, in a folder that every worker sees and that outlives them.

BentoML's tasks would hold each upload and each answer whole in memory, outside our limits.
"""

import getpass
import os
import re
import secrets
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from protoserve._core.atomic import write_whole
from protoserve.errors import UsageError
from protoserve.service.job import ANSWER
from protoserve.service.messages import JobStatus, Refusal
from protoserve.service.settings import Settings

_OUTCOME = "outcome.json"
_ID = re.compile(r"[0-9a-f]{32}")
_ABANDONED_S = 15  # without a sign of life from its worker
_ABANDONED = {"status": 503, "error": "its worker was killed. Submit it again.", "field": None}


class Shelf:
    def __init__(self, settings: Settings) -> None:
        user = getpass.getuser() if sys.platform == "win32" else os.getuid()
        self._folder = settings.jobs_dir or Path(tempfile.gettempdir(), f"protoserve-jobs-{user}")
        self._settings, self._running = settings, set[str]()
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        if (
            not settings.jobs_dir
            and sys.platform != "win32"
            and self._folder.lstat().st_uid != user
        ):
            raise UsageError(f"{self._folder} is another user's. Set PROTOSERVE_JOBS_DIR.")

    def _ids(self) -> list[str]:
        return [path.name for path in self._folder.glob("*") if _ID.fullmatch(path.name)]

    def check_room(self) -> None:
        if len(self._ids()) >= self._settings.max_jobs:
            raise Refusal(429, "the server is at its limit of jobs. Delete some, or try later.")

    def add(self) -> str:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        (self._folder / (name := secrets.token_hex(16))).mkdir()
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
        with suppress(OSError):
            if self.holds(name):
                file, age_s = (
                    self._folder / name / _OUTCOME,
                    time.time() - (self._folder / name).stat().st_mtime,
                )
                if not file.exists() and age_s < _ABANDONED_S:
                    return None, 0
                if (left_s := self._settings.job_expiry_s - age_s) > 0:
                    return orjson.loads(file.read_bytes()) if file.exists() else _ABANDONED, left_s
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
        """Vouch for this worker's jobs, and remove what has expired or was abandoned."""
        for name in self._ids():
            try:
                if name in self._running:
                    os.utime(self._folder / name)
                elif self.outcome(name)[0] is _ABANDONED:
                    self.answer(name).unlink(missing_ok=True)
            except (Refusal, OSError):
                self.remove(name)

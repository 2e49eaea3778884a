"""The service's configuration and limits, from PROTOSERVE_* environment variables."""

import os
import re
from pathlib import Path

from pydantic import BaseModel, PositiveFloat, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from protoserve._core.device import check_device, core_count, gpu_count
from protoserve.bundle import read_manifest
from protoserve.errors import UsageError
from protoserve.service.store import locate


class Limits(BaseModel):
    max_explain_bytes: PositiveInt = 8 << 20
    max_signal_bytes: PositiveInt = 256 << 20  # a JSON body for /ecg/score
    max_upload_bytes: PositiveInt = 1 << 30
    max_rows: PositiveInt = 1024
    max_text_length: PositiveInt = 100_000
    max_recording_hours: PositiveFloat = 72
    max_jobs: PositiveInt = 64  # running, or waiting to be fetched
    job_expiry_s: PositiveFloat = 3600
    # The rest are for each worker.
    max_requests: PositiveInt = 256
    max_recordings: PositiveInt = 8
    max_streams: PositiveInt = 2048
    idle_s: PositiveFloat = 60


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="PROTOSERVE_", env_ignore_empty=True)

    model: str = "ecg"
    device: str = "auto"
    workers: PositiveInt | None = None
    api_key: SecretStr | None = None
    cors_origins: str = ""
    jobs_dir: Path | None = None

    @property
    def sources(self) -> dict[str, str]:
        """Bundles by name. The first answers requests that name none."""
        named = {}
        for entry in filter(None, map(str.strip, self.model.split(","))):
            given = re.fullmatch(r"([\w.-]+)=(.+)", entry)
            source = given[2] if given else entry
            name = (
                given[1]
                if given
                else re.sub(r"[^\w.-]", "-", Path(source).resolve().name.partition(":")[0])
            )
            if name in named:
                raise UsageError(f"PROTOSERVE_MODEL names two bundles {name}. Write NAME=BUNDLE.")
            named[name] = source
        return named or {"ecg": "ecg"}

    @property
    def origins(self) -> list[str]:
        return [origin.rstrip("/") for origin in self.cors_origins.replace(",", " ").split()]

    @property
    def worker_count(self) -> int:
        return self.workers or (max(gpu_count(), 1) if self.device in ("auto", "cuda") else 1)

    @property
    def threads(self) -> int:
        return max(core_count() // self.worker_count, 1)

    def device_of(self, worker: int) -> str:
        """Workers, counted from 0, take the GPUs in turn."""
        shared_out = self.device in ("auto", "cuda") and gpu_count()
        return f"{self.device}:{worker % gpu_count()}" if shared_out else self.device


def read_settings() -> Settings:
    """Raises at once for a wrong value, a missing bundle, or `cuda` without a GPU."""
    if any(
        name.upper() == "PROTOSERVE_API_KEY" and not key.strip() for name, key in os.environ.items()
    ):
        raise UsageError(
            "PROTOSERVE_API_KEY is empty, which would let anyone in. Give it a value, or unset it."
        )
    try:
        settings = Settings()
    except ValidationError as error:
        problem = error.errors()[0]
        raise UsageError(
            f"PROTOSERVE_{str(problem['loc'][0]).upper()}: {problem['msg']}."
        ) from None
    check_device(settings.device)
    for source in settings.sources.values():
        read_manifest(locate(source))
    return settings

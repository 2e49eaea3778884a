"""Loading a bundle to serve, and noticing when it has been replaced."""

import logging
from contextlib import suppress
from pathlib import Path

from protoserve.bundle.hub import HUB
from protoserve.bundle.opening import bundle_files
from protoserve.ecg.stream import Stream
from protoserve.errors import ProtoserveError
from protoserve.model import load
from protoserve.service.batcher import Batcher
from protoserve.service.metrics import Metrics
from protoserve.service.store import locate

Stamp = tuple[tuple[str, int, int], ...]
_log = logging.getLogger("bentoml.protoserve")


def stamp_of(source: str) -> Stamp:
    """It changes whenever a file of the bundle does, or its tag or link leads elsewhere."""
    with suppress(OSError, ProtoserveError):
        if source != "ecg" and not source.startswith(HUB):
            files: list[Path] = sorted(locate(source).resolve().rglob("*"))
            return tuple((str(one), one.stat().st_ctime_ns, one.stat().st_size) for one in files)
    return ()


def warmed(name: str, source: str, device: str, threads: int, metrics: Metrics) -> Batcher:
    model = load(locate(source), device=device, threads=threads)
    model.explain([model.manifest.example] * 8).to_dicts()
    if model.manifest.ecg:
        Stream(250, model=model).push([0.0] * 2500)
        model.explain([model.manifest.example] * 100).to_jsonl()  # as a busy round does
    takes_recordings = model.manifest.ecg or model.manifest.windows
    files = bundle_files(model.bundle) if takes_recordings else {}
    _log.info("Model %s, version %s, runs on %s", name, model.version, model.device)
    return Batcher(name, model, metrics, files)

"""One worker's models. Nothing here is shared with another worker."""

import asyncio
import logging

from threadpoolctl import threadpool_limits

from protoserve.ecg.stream import Stream
from protoserve.model import load
from protoserve.service.batcher import Batcher
from protoserve.service.messages import Refusal
from protoserve.service.metrics import Metrics
from protoserve.service.settings import Settings
from protoserve.service.store import locate

_log = logging.getLogger("bentoml.protoserve")


class Worker:
    def __init__(self, settings: Settings, index: int) -> None:
        threadpool_limits(1)
        self.settings, self.metrics = settings, Metrics()
        self.batchers: dict[str, Batcher] = {}
        self.streams = self.recordings = 0
        self.processes = asyncio.Semaphore(
            max(settings.threads - 1, 1)
        )  # leaves a core for requests
        for name, source in settings.sources.items():
            model = load(locate(source), device=settings.device_of(index), threads=settings.threads)
            model.explain([model.manifest.example] * 8).to_dicts()
            if model.manifest.ecg:
                Stream(250, model=model).push([0.0] * 2500)
            self.batchers[name] = Batcher(name, model, self.metrics)
            _log.info("Model %s, version %s, runs on %s", name, model.version, model.device)

    def served(self, name: str | None, *, ecg: bool = False) -> Batcher:
        fitting = [b for b in self.batchers.values() if not ecg or b.model.manifest.ecg]
        for batcher in fitting:
            if name in (None, batcher.name):
                return batcher
        names = ", ".join(batcher.name for batcher in fitting) or "none"
        raise Refusal(
            404, f"model: no such {'ECG ' * ecg}bundle here. This server has: {names}.", "model"
        )

"""One worker's models, and its life."""

import asyncio
import gc
import logging
import signal
import threading
import time
from collections.abc import Callable
from contextvars import Context
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from protoserve.ecg.stream import Stream
from protoserve.model import load
from protoserve.service.batcher import Batcher
from protoserve.service.job_store import JobStore
from protoserve.service.listening import listening_addresses
from protoserve.service.messages import no_such_bundle
from protoserve.service.metrics import Metrics, forget_dead_workers
from protoserve.service.rounds import Rounds
from protoserve.service.settings import Settings
from protoserve.service.store import locate
from protoserve.service.uploads import remove_leftovers

_SWEEP_S, _FLUSH_S = 2, 10
_COLLECT_AFTER = 20_000  # new objects
_log = logging.getLogger("bentoml.protoserve")


class Worker:
    def __init__(self, settings: Settings, index: int) -> None:
        threadpool_limits(1)
        self.settings, self.metrics = settings, Metrics()
        self.rounds = Rounds(self.metrics)
        self.batchers: dict[str, Batcher] = {}
        self.streams, self.recordings, self.jobs = 0, set[Path](), set[asyncio.Task[None]]()
        self.stopping = asyncio.Event()
        addresses = listening_addresses()
        self.job_store = JobStore(settings, addresses)
        for address in addresses:
            if settings.api_key is None and not address.is_loopback:
                _log.warning(
                    "Open with no key on %s port %d: anyone who can reach it can use it. Set "
                    "PROTOSERVE_API_KEY.",
                    *address,
                )
        # This leaves a core for requests.
        self.processes = asyncio.Semaphore(max(settings.threads - 1, 1))
        for name, source in settings.sources.items():
            model = load(locate(source), device=settings.device_of(index), threads=settings.threads)
            model.explain([model.manifest.example] * 8).to_dicts()
            if model.manifest.ecg:
                Stream(250, model=model).push([0.0] * 2500)
                model.explain([model.manifest.example] * 100).to_jsonl()  # as a busy round does
            self.batchers[name] = Batcher(name, model, self.metrics)
            _log.info("Model %s, version %s, runs on %s", name, model.version, model.device)

    def served(self, name: str | None, *, ecg: bool = False) -> Batcher:
        fitting = [b for b in self.batchers.values() if not ecg or b.model.manifest.ecg]
        for batcher in fitting:
            if name in (None, batcher.name):
                return batcher
        raise no_such_bundle((batcher.name for batcher in fitting), "ECG " * ecg)

    def scanning(self, name: str | None) -> Batcher:
        fitting = [batcher for batcher in self.batchers.values() if batcher.model.manifest.windows]
        for batcher in fitting:
            if name in (None, batcher.name):
                return batcher
        raise no_such_bundle((batcher.name for batcher in fitting), "series-windows ")

    def start(self) -> None:
        """In the event loop, once uvicorn has its signal handlers."""
        loop = asyncio.get_running_loop()
        self._sweep()
        # A full collection stops every stream, so it should be short and rare.
        gc.freeze()
        gc.set_threshold(_COLLECT_AFTER)
        if threading.current_thread() is not threading.main_thread():
            return
        for number in (signal.SIGTERM, signal.SIGINT):
            if callable(theirs := signal.getsignal(number)):
                stop = partial(self._stop, partial(theirs, number, None))
                signal.signal(
                    number, lambda *_, stop=stop: asyncio.run_coroutine_threadsafe(stop(), loop)
                )

    async def _stop(self, then: Callable[[], object]) -> None:
        """uvicorn would close the streams before they could flush."""
        self.stopping.set()
        deadline = time.monotonic() + _FLUSH_S
        while self.streams and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        then()

    def _sweep(self) -> None:
        """Clear up after workers that were killed."""
        asyncio.get_running_loop().call_later(_SWEEP_S, self._sweep, context=Context())
        remove_leftovers()
        forget_dead_workers()
        self.job_store.sweep()

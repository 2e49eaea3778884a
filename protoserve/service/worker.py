"""One worker's models, and its life."""

import asyncio
import gc
import logging
import signal
import threading
import time
from collections.abc import Callable
from contextvars import Context
from functools import lru_cache, partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from protoserve._core.memory import collect_seldom, keep_freed_memory
from protoserve.errors import first_line
from protoserve.model import Model, load
from protoserve.service.batcher import Batcher
from protoserve.service.job_store import JobStore
from protoserve.service.kept import kept
from protoserve.service.listening import allow_many_sockets, listening_addresses
from protoserve.service.messages import no_such_bundle
from protoserve.service.metrics import Metrics, forget_dead_workers
from protoserve.service.rounds import Rounds
from protoserve.service.served import stamp_of, warmed
from protoserve.service.settings import Settings
from protoserve.service.uploads import remove_leftovers

_SWEEP_S, _FLUSH_S = 2, 10
_MOST_EARLIER = 4  # models that stay loaded for the streams that began with them
_log = logging.getLogger("bentoml.protoserve")


class Worker:
    def __init__(self, settings: Settings, index: int) -> None:
        threadpool_limits(1)
        keep_freed_memory()
        allow_many_sockets()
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
        self._warmed = partial(
            warmed, device=settings.device_of(index), threads=settings.threads, metrics=self.metrics
        )
        self._stamps = {name: stamp_of(source) for name, source in settings.sources.items()}
        for name, source in settings.sources.items():
            self.batchers[name] = self._first(name, source)
        opened = partial(load, device=settings.device_of(index), threads=settings.threads)
        self._earlier = lru_cache(maxsize=_MOST_EARLIER)(opened)

    def _first(self, name: str, source: str) -> Batcher:
        """A worker that replaces another goes on with the model that was being served."""
        try:
            return self._warmed(name, source)
        except Exception as error:
            if (earlier := kept(name)) is None:
                raise
            _log.error("Model %s stays at version %s: %s", name, earlier.name, first_line(error))
            return self._warmed(name, str(earlier))

    def model_of(self, batcher: Batcher, version: str | None) -> Model:
        """That version, if this server has served it of late; else the one that it serves now."""
        is_earlier = version not in (None, batcher.model.version)
        folder = kept(batcher.name, version) if is_earlier else None
        return self._earlier(folder) if folder else batcher.model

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
        self._watching = loop.create_task(self._watch_bundles(), context=Context())
        # A full collection stops every stream, so it should be short and rare.
        gc.freeze()
        collect_seldom()
        if threading.current_thread() is not threading.main_thread():
            return
        for number in (signal.SIGTERM, signal.SIGINT):
            if callable(theirs := signal.getsignal(number)):
                stop = partial(self._stop, partial(theirs, number, None))
                signal.signal(
                    number, lambda *_, stop=stop: asyncio.run_coroutine_threadsafe(stop(), loop)
                )

    async def _watch_bundles(self) -> None:
        """What is under way keeps the model that it began with."""
        while not self.stopping.is_set():
            await asyncio.sleep(_SWEEP_S)
            for name, source in self.settings.sources.items():
                stamp = await asyncio.to_thread(stamp_of, source)
                if stamp == self._stamps[name]:
                    continue
                self._stamps[name] = stamp
                try:
                    self.batchers[name] = await asyncio.to_thread(self._warmed, name, source)
                except Exception as error:
                    version = self.batchers[name].model.version
                    _log.error("Model %s stays at version %s: %s", name, version, first_line(error))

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

"""A child process that can be killed at any time, and never outlives its parent."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any


class Killed(Exception):
    """The child ended before it answered."""


def _serve(function: Callable[[Any], Any], connection: Any, patient: bool) -> None:
    # A fork has its parent's garbage. To free a session there would wait for threads that it lacks.
    gc.freeze()
    gc.enable()
    from threadpoolctl import threadpool_limits

    def leave_with(parent: Any) -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN if patient else lambda *_: sys.exit(143))
    threadpool_limits(1)
    threading.Thread(
        target=leave_with, args=[multiprocessing.parent_process()], daemon=True
    ).start()
    with suppress(EOFError, BrokenPipeError, ConnectionResetError):
        while True:
            connection.send(function(connection.recv()))


class Process:
    """Calls `function` on each message. A `patient` one finishes its work despite SIGTERM."""

    def __init__(
        self,
        function: Callable[[Any], Any],
        fork: bool = False,
        patient: bool = False,
    ) -> None:
        context: Any = multiprocessing.get_context("fork" if fork else "spawn")
        self.connection, theirs = context.Pipe()
        self._patient = patient
        self._child = context.Process(target=_serve, args=(function, theirs, patient), daemon=True)
        # A blocked signal is inherited, which covers the child until it can ignore it.
        held = [signal.SIGTERM] if patient and sys.platform != "win32" else []
        before = signal.pthread_sigmask(signal.SIG_BLOCK, held) if held else None
        was_collecting = gc.isenabled()
        gc.disable()  # until the child has set what it inherits aside
        try:
            self._child.start()
        finally:
            if was_collecting:
                gc.enable()
            theirs.close()
            if before is not None:
                signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def send(self, message: Any) -> None:
        with suppress(OSError):  # `receive` reports it
            self.connection.send(message)

    def receive(self) -> Any:
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            raise Killed from None

    def end(self) -> None:
        """It may first remove its drafts, unless it is patient."""
        if not self._patient:
            self._child.terminate()
            self._child.join(5)
        self._child.kill()
        self._child.join()


def answering(processes: list[Process]) -> list[Process]:
    """Wait until some have answered or ended."""
    ready = wait([one.connection for one in processes])
    return [one for one in processes if one.connection in ready]

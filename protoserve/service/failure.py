"""A worker that cannot start ends the server. BentoML would replace it for ever."""

import atexit
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from protoserve.errors import ProtoserveError, first_line

_CHANNEL = "PROTOSERVE_FAILURE_CHANNEL"  # the server's process id, and a file for the reason


def watch_workers() -> None:
    """In the server's own process: exit with status 1 and the reason, if a worker left one."""
    handle, name = tempfile.mkstemp(prefix="protoserve-failure-")
    os.close(handle)
    os.environ[_CHANNEL] = f"{os.getpid()} {name}"

    @atexit.register
    def report() -> None:
        file = Path(name)
        reason = file.read_text("utf-8") if file.exists() else ""
        file.unlink(missing_ok=True)
        if reason:
            print(f"the server stopped: {reason}", file=sys.stderr, flush=True)
            os._exit(1)


@contextmanager
def ending_the_server_on_failure() -> Iterator[None]:
    """In a worker, round its start."""
    try:
        yield
    except Exception as error:
        if channel := os.environ.get(_CHANNEL):
            server, name = channel.split(" ", 1)
            reason = str(error) if isinstance(error, ProtoserveError) else first_line(error)
            Path(name).write_text(f"a worker cannot load its model: {reason}", "utf-8", "replace")
            os.kill(int(server), signal.SIGTERM)
        raise

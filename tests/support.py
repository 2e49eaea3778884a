"""What many tests share: the command line, a server on loopback, and a few checks."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import ExitStack, chdir, contextmanager, suppress
from pathlib import Path
from unittest import mock

import httpx
import numpy as np
import psutil

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures" / "v1"
BIN = Path(sys.executable).parent


def cli_process(*arguments, **options):
    command = [BIN / "protoserve", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def cli(*arguments, cwd="."):
    """The command line in this process, which spares importing its libraries again."""
    from protoserve.cli import main

    command, status = ["protoserve", *map(str, arguments)], 0
    with ExitStack() as stack:
        # Files, so that what a forked worker prints is kept too.
        out, err = (
            stack.enter_context(tempfile.TemporaryFile("w+", 1, "utf-8", errors="backslashreplace"))
            for _ in range(2)
        )
        stack.enter_context(mock.patch.multiple(sys, argv=command, stdout=out, stderr=err))
        stack.enter_context(mock.patch.dict(os.environ))
        stack.enter_context(chdir(cwd))
        stack.enter_context(warnings.catch_warnings())
        stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        warnings.resetwarnings()
        for unseen in (DeprecationWarning, PendingDeprecationWarning, ResourceWarning):
            warnings.simplefilter("ignore", unseen)  # as in any Python that a user starts
        try:
            main()
        except SystemExit as leaving:
            status = int(leaving.code or 0)
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(command, status, out.read(), err.read())


def assert_one_line_error(done, status, *words):
    assert done.returncode == status, done.stderr
    assert len(done.stderr.splitlines()) == 1, done.stderr
    for word in words:
        assert word in done.stderr


def assert_adds_up(row):
    for label, logit in row["logits"].items():
        parts = [piece["contribution"][label] for piece in row["evidence"]]
        rest = (row.get("remainder") or {}).get(label, 0)
        assert abs(row["bias"][label] + sum(parts) + rest - logit) < 1e-4


def shared_beats(first, second, tolerance):
    """Which of `first` have one of `second` within `tolerance`, and the index of the nearest."""
    nearest = np.abs(np.subtract.outer(first, second)).argmin(axis=1)
    return np.abs(first - second[nearest]) <= tolerance, nearest


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError, psutil.NoSuchProcess):
            if found := condition():
                return found
        time.sleep(0.1)
    raise TimeoutError(condition)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __init__(self, process, port, folder):
        self.process, self.port, self.folder = process, port, folder
        self.url, self.stream_url = f"http://127.0.0.1:{port}", f"ws://127.0.0.1:{port}/ecg/stream"
        self.http = httpx.Client(base_url=self.url, timeout=300)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def ready(self):
        assert self.process.poll() is None, self.log
        return self.http.get("/readyz").status_code == 200

    def workers(self):
        children = psutil.Process(self.process.pid).children()
        return [child for child in children if "_bentoml_impl.worker.service" in child.cmdline()]


@contextmanager
def serving(command=(BIN / "bentoml", "serve"), cwd=ROOT, port=None, **environment):
    port = port or free_port()
    with tempfile.TemporaryDirectory() as name, (Path(name) / "log").open("w") as log:
        (Path(name) / "tmp").mkdir()
        process = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port)],
            cwd=cwd,
            env={
                **os.environ,
                "BENTOML_DO_NOT_TRACK": "true",
                "BENTOML_HOME": f"{name}/home",
                "TMPDIR": f"{name}/tmp",
                **{key: str(value) for key, value in environment.items()},
            },
            stdout=log,
            stderr=log,
        )
        server = Server(process, port, Path(name))
        try:
            wait_for(server.ready)
            yield server
        finally:
            server.http.close()
            with suppress(psutil.NoSuchProcess):
                for member in [
                    parent := psutil.Process(process.pid),
                    *parent.children(recursive=True),
                ]:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
            process.wait()


def examples(count):
    """How many a property test tries: all in `make test-release`, and a third otherwise."""
    return count if os.environ.get("PROTOSERVE_THOROUGH") else count // 3


def slow(*values):
    """One of a test's cases, left to `make test-release`."""
    import pytest  # the benchmarks use this module without it

    return pytest.param(*values, marks=pytest.mark.release)


def kept_token(replies):
    """A stream's `resume`, kept as the manual says."""
    token = ""
    for reply in replies:
        snapshot = token.rpartition(".")[2]
        token = reply["resume"] + snapshot * reply["resume"].endswith(".")
    return token

"""`protoserve serve`, `store` and `build`."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from protoserve.cli.options import Device
from protoserve.errors import ProtoserveError


def _check_free(host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise ProtoserveError(
            f"cannot listen on {host} port {port} ({cause}). Stop what uses it, or pass another "
            "--port or --host."
        ) from None


def serve(
    bundles: Annotated[
        list[str] | None,
        Argument(help="Folders, model store tags or ecg, each optionally as NAME=BUNDLE."),
    ] = None,
    host: Annotated[str, Option(help="0.0.0.0 opens it to the network.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535)] = 3000,
    workers: Annotated[
        int | None, Option(min=1, help="By default one, or one for each GPU.")
    ] = None,
    device: Device = "auto",
) -> None:
    """Serve bundles over HTTP with BentoML."""
    os.environ["PROTOSERVE_DEVICE"] = device
    if bundles:
        os.environ["PROTOSERVE_MODEL"] = ",".join(bundles)
    if workers:
        os.environ["PROTOSERVE_WORKERS"] = str(workers)
    from protoserve.service.settings import read_settings

    read_settings()  # a mistake gets one line here, not BentoML's traceback
    _check_free(host, port)
    command = [
        "-m",
        "bentoml",
        "serve",
        "protoserve.service.app:Protoserve",
        "--host",
        host,
        "--port",
        str(port),
    ]
    command = [sys.executable, *command, "--working-dir", str(Path.cwd())]
    if sys.platform == "win32":  # there, exec returns to the shell and leaves the server behind
        signal.signal(signal.SIGINT, lambda *_: None)  # the console tells the server too
        sys.exit(subprocess.call(command))
    os.execv(sys.executable, command)


def store(
    bundle: Annotated[str, Argument(help="A bundle's folder, or ecg.")],
    name: Annotated[str | None, Option(help="Its name in the store; by default its own.")] = None,
) -> None:
    """Import a bundle into BentoML's model store, and print its tag."""
    from protoserve.service.store import import_bundle

    print(import_bundle(bundle, name))


def build(
    bundles: Annotated[
        list[str],
        Argument(help="Folders, model store tags or ecg, each optionally as NAME=BUNDLE."),
    ],
    name: Annotated[str, Option(help="The Bento's name.")] = "protoserve",
    cuda: Annotated[bool, Option("--cuda", help="Add the CUDA libraries, and need a GPU.")] = False,
) -> None:
    """Make a Bento that serves these bundles, and print its tag."""
    from protoserve.service.building import build_bento
    from protoserve.service.settings import Settings

    print(build_bento(Settings(model=",".join(bundles)).sources, name, cuda))

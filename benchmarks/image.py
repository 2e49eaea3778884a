"""Build a Bento's image and run it: `make image`. It needs root, `buildah` and `mmdebstrap`.

No daemon and no registry are used. `bentoml containerize` builds it on a Debian base with
Python that is made here, from wheels that are downloaded first.
"""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import mne
import numpy as np
import psutil
import wfdb
from published import of_shipped_bundle, publish
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

ROOT, BIN = Path(__file__).parents[1], Path(sys.executable).parent
BUNDLE = ROOT / "tests/fixtures/v2/sesm/bundle"
SIGNAL = np.load(ROOT / "tests/fixtures/v1/ecg/signal.npy").astype("<f4")
_NOT_IN_SLIM = ("doc", "info", "locale", "man")  # as in Debian's and Python's `slim` images
_MOST_MB = 1000


def run(*command: object) -> str:
    words = list(map(str, command))
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def buildah(*words: object) -> str:
    return run("buildah", *words)


def build(work: Path) -> None:
    tag = run(BIN / "protoserve", "build", f"reviews={BUNDLE}", "ecg")
    bento = Path(run(BIN / "bentoml", "get", tag, "--output", "path"))
    wanted = ["-r", bento / "env/python/requirements.txt", "-c", ROOT / "constraints.txt"]
    run(BIN / "pip", "wheel", "--quiet", "--wheel-dir", work / "wheels", *wanted)
    slim = [f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in _NOT_IN_SLIM]
    packages = ["--variant=minbase", "--include=python3,ca-certificates"]
    run("mmdebstrap", *packages, *slim, "bookworm", work / "base.tar")
    base = buildah("from", "scratch")
    buildah("add", base, work / "base.tar", "/")
    buildah("copy", base, BIN / "uv", "/usr/local/bin/uv")
    offline = ["--env=UV_OFFLINE=1", "--env=UV_FIND_LINKS=/wheels", "--env=UV_NO_CACHE=1"]
    buildah("config", *offline, "--env=PATH=/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin", base)
    buildah("commit", "--rm", base, "base")
    options = ["isolation=chroot", "from=base", f"volume={work}/wheels:/wheels:ro"]
    containerize = [BIN / "bentoml", "containerize", tag, "--backend=buildah", "-t", "protoserve"]
    run(*containerize, *(f"--opt={option}" for option in options))


def wait_until_ready(url: str) -> float:
    began = time.perf_counter()
    while time.perf_counter() - began < 90:
        with suppress(httpx.TransportError):
            if httpx.get(f"{url}/readyz", timeout=60).status_code == 200:
                return time.perf_counter() - began
        time.sleep(0.1)
    sys.exit("the container never became ready")


@contextmanager
def container(port: int) -> Iterator[tuple[subprocess.Popen[bytes], float]]:
    """With its unpacked megabytes. It shares the machine's network, so it is kept to loopback."""
    name = buildah("from", "protoserve")
    config = json.loads(buildah("inspect", name))["OCIv1"]["config"]
    size = int(run("du", "-sb", buildah("mount", name)).split()[0])
    print(f"{size / 1e6:,.0f} MB unpacked; it runs as {config['User']}")
    serve = [*config["Entrypoint"], "serve", "--host", "127.0.0.1", "--port", str(port)]
    process = subprocess.Popen(["buildah", "run", "--isolation=chroot", name, *serve])
    try:
        yield process, size / 1e6
    finally:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()


def inside(process: subprocess.Popen[bytes], pattern: str) -> psutil.Process:
    children = psutil.Process(process.pid).children(recursive=True)
    return next(one for one in children if re.search(pattern, " ".join(one.cmdline())))


def check_uploads(url: str) -> None:
    """Through MNE and wfdb, which the image holds without all that they ask for."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        mne.io.RawArray(SIGNAL[None], mne.create_info(["ECG"], 360, "ecg")).save(
            folder / "a_raw.fif"
        )
        wfdb.wrsamp("b", 360, ["mV"], ["II"], SIGNAL[:, None], fmt=["16"], write_dir=name)
        for pattern in ("a_raw.fif", "b.*"):
            files = [("file", (path.name, path.read_bytes())) for path in folder.glob(pattern)]
            answer = httpx.post(f"{url}/ecg/score", files=files, timeout=120)
            assert answer.json()["summary"]["beats"] > 10, answer.text


def check() -> dict[str, float]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with container(port) as (process, megabytes):
        figures = {"MB": megabytes, "ready_s": wait_until_ready(url)}
        (worker := inside(process, r"worker\.service")).kill()
        worker.wait()
        figures["replaced_s"] = wait_until_ready(url)
        server = inside(process, r"^\S*python\S* \S*bentoml serve")
        assert server.uids().effective != 0
        (answer,) = httpx.post(f"{url}/explain", json={"inputs": ["rude staff"]}).json()
        assert answer["label"] == "bad"
        check_uploads(url)
        beats = 0
        with connect(f"ws://127.0.0.1:{port}/ecg/stream?fs=360", max_size=None) as stream:
            stream.send(SIGNAL.tobytes())
            beats += len(json.loads(stream.recv(30))["beats"])
            server.send_signal(signal.SIGTERM)
            with suppress(ConnectionClosed):
                for reply in stream:
                    beats += len(json.loads(reply).get("beats", []))
        status = process.wait(60)
        assert beats and stream.close_code == 1012 and status == 0
        print(f"It answered, streamed {beats} beats, and ended on SIGTERM with status {status}")
    return figures


def main() -> None:
    if missing := [tool for tool in ("buildah", "mmdebstrap") if not shutil.which(tool)]:
        sys.exit(f"Install {' and '.join(missing)} first.")
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        work.chmod(0o755)
        os.environ["BENTOML_HOME"] = str(work / "bentoml")
        storage = {"driver": "vfs", "graphroot": f"{work}/storage", "runroot": f"{work}/run"}
        lines = [f'{key} = "{value}"' for key, value in storage.items()]
        (work / "storage.conf").write_text("\n".join(["[storage]", *lines]))
        os.environ["CONTAINERS_STORAGE_CONF"] = str(work / "storage.conf")
        build(work)
        del os.environ["BENTOML_HOME"]
        figures = check()
    print(figures)
    publish("image", [of_shipped_bundle()], figures, "make image")
    if figures["MB"] >= _MOST_MB:
        sys.exit(f"the image must stay under {_MOST_MB} MB")


if __name__ == "__main__":
    main()

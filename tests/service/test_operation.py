import io
import json
import os
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import numpy as np
import psutil
import pytest
from support import (
    BIN,
    FIXTURES,
    ROOT,
    assert_one_line_error,
    cli_process,
    free_port,
    serving,
    wait_for,
)
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from protoserve._core.device import gpu_count
from protoserve.service.settings import Settings

KEY = {"authorization": "Bearer sesame"}


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    """`protoserve serve` outside the checkout, with a key and tight limits."""
    limits = {
        "MAX_REQUESTS": 3,
        "MAX_STREAMS": 2,
        "IDLE_S": 4,
        "MAX_RECORDING_HOURS": 0.01,
        "API_KEY": "sesame",
        "CORS_ORIGINS": "http://127.0.0.1:1",
    }
    environment = {f"PROTOSERVE_{name}": value for name, value in limits.items()}
    with serving(
        [BIN / "protoserve", "serve"], tmp_path_factory.mktemp("elsewhere"), **environment
    ) as server:
        server.http.headers.update(KEY)
        yield server


def upload(server, signal):
    np.save(buffer := io.BytesIO(), signal)
    return server.http.post(
        "/ecg/score",
        files={"file": ("a.npy", buffer.getvalue())},
        data={"fs": 360, "abnormal": True},
    )


def test_every_route_but_health_and_the_page_needs_the_key(strict):
    for path in ("/model", "/prototypes", "/metrics", "/docs.json", "/schema.json", "/"):
        assert httpx.get(strict.url + path).status_code == 401
        assert (
            httpx.get(strict.url + path, headers={"authorization": "Bearer wrong"}).status_code
            == 401
        )
        assert strict.http.get(path).status_code == 200
    for path in ("/explain", "/ecg/score"):
        assert httpx.post(strict.url + path, json={}).status_code == 401
    for path in ("/readyz", "/livez", "/healthz", "/ui", "/ui/protoserve.js"):
        assert httpx.get(strict.url + path).status_code == 200
    with pytest.raises(InvalidStatus):
        connect(strict.stream_url)
    with connect(
        strict.stream_url + "?fs=360", subprotocols=["protoserve", "key.c2VzYW1l"]
    ) as stream:
        stream.send('{"done": true}')
        assert json.loads(stream.recv(10))["done"]


def test_only_a_named_origin_passes_cors(strict):
    for port, status in ((1, 200), (2, 400)):
        asking = {
            "origin": f"http://127.0.0.1:{port}",
            "access-control-request-method": "POST",
            "access-control-request-headers": "authorization",
        }
        assert httpx.options(strict.url + "/explain", headers=asking).status_code == status


def test_overload_is_refused_and_passes(strict, ecg):
    def status():
        return strict.http.post("/explain", json={"inputs": [ecg.manifest.example]}).status_code

    with ExitStack() as stack:
        for _ in range(3):
            slow = stack.enter_context(socket.create_connection(("127.0.0.1", strict.port)))
            slow.sendall(
                b"POST /explain HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer sesame\r\n"
                b"Content-Length: 9\r\n\r\n{"
            )
        time.sleep(0.5)  # a request sent sooner could take one of their places
        assert status() == 429
        assert strict.http.get("/readyz").status_code == 200
    wait_for(lambda: status() == 200, 10)


def test_streams_are_capped_and_idle_ones_closed(strict):
    with ExitStack() as stack:
        first, _, third = (
            stack.enter_context(connect(strict.stream_url + "?fs=360", additional_headers=KEY))
            for _ in range(3)
        )
        assert "limit of open streams" in third.recv(10)
        assert json.loads(first.recv(10))["flushed"]
        assert "nothing arrived" in first.recv(10)


def test_a_recording_past_the_limit_is_refused(strict):
    for response in (
        upload(strict, np.zeros(20_000)),
        strict.http.post("/ecg/score", json={"signal": [0] * 20_000, "fs": 360}),
    ):
        assert response.status_code == 422
        assert "0.01 hours" in response.json()["error"]


@pytest.mark.release
def test_a_killed_worker_comes_back_and_sigterm_finishes_requests(record):
    with serving() as server, ThreadPoolExecutor() as pool:
        (worker,) = server.workers()
        (orphan := server.folder / "tmp" / f"protoserve-request-{worker.pid}-x").mkdir()
        worker.kill()
        wait_for(
            lambda: [new for new in server.workers() if new.pid != worker.pid] and server.ready()
        )
        assert not orphan.exists()
        in_flight = pool.submit(upload, server, np.tile(record("119").astype(np.float32), 12))
        wait_for(lambda: list(server.folder.glob("tmp/protoserve-request-*/answer.json")))
        server.process.terminate()
        assert in_flight.result().is_success, in_flight.result().text
        assert in_flight.result().json()["summary"]["beats"] > 23_000
        assert server.process.wait(60) == 0


@pytest.mark.skipif(gpu_count() > 0, reason="needs a machine with no GPU")
def test_cuda_without_a_gpu_refuses_to_start():
    environment, address = (
        {**os.environ, "PROTOSERVE_DEVICE": "cuda"},
        ["--host", "127.0.0.1", "--port", str(free_port())],
    )
    assert_one_line_error(cli_process("serve", *address, env=environment), 1, "cuda")
    done = subprocess.run(
        [BIN / "bentoml", "serve", *address],
        cwd=ROOT,
        env=environment,
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert done.returncode != 0
    assert "device cuda" in done.stdout + done.stderr


@pytest.mark.parametrize("program", ["protoserve", "bentoml"])
@pytest.mark.release
def test_a_worker_that_cannot_load_its_model_ends_the_server(tmp_path, program):
    bundle = shutil.copytree(FIXTURES / "sesm" / "bundle", tmp_path / "bundle")
    (bundle / "tokenizer.json").write_text("{}")
    done = subprocess.run(
        [BIN / program, "serve", "--host", "127.0.0.1", "--port", str(free_port())],
        cwd=ROOT,
        env={**os.environ, "PROTOSERVE_MODEL": str(bundle), "PROTOSERVE_WORKERS": "2"},
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert done.returncode == 1
    assert "tokenizer.json is truncated or altered" in done.stderr.splitlines()[-1]


@pytest.mark.release
def test_a_worker_makes_room_for_more_sockets_than_its_shell_allows():
    command = ["sh", "-c", 'ulimit -S -n 256 && exec "$0" "$@"', BIN / "bentoml", "serve"]
    with serving(command) as server:
        (worker,) = server.workers()
        assert worker.rlimit(psutil.RLIMIT_NOFILE)[0] > Settings().max_streams


def test_workers_share_out_the_gpus_and_the_cores(monkeypatch):
    monkeypatch.setattr("protoserve.service.settings.gpu_count", lambda: 2)
    monkeypatch.setattr("protoserve.service.settings.core_count", lambda: 9)
    settings = Settings(device="cuda")
    assert [settings.device_of(worker) for worker in range(settings.worker_count)] == [
        "cuda:0",
        "cuda:1",
    ]
    assert (settings.threads, Settings(workers=12).threads) == (4, 1)

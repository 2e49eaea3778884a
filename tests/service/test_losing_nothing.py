import io
import json
import socket
import time

import httpx
import numpy as np
import psutil
import pytest
from support import kept_token, serving, wait_for
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

import protoserve
from protoserve.service.gate import TIMEOUT_S
from protoserve.service.uploads import plain_name


@pytest.fixture(scope="module")
def own():
    with serving(PROTOSERVE_JOB_EXPIRY_S=4) as server:
        yield server


@pytest.fixture(scope="module")
def day(record):
    np.save(buffer := io.BytesIO(), np.tile((record("119", 1800) * 200).astype(np.int16), 48))
    return {"files": {"file": ("day.npy", buffer.getvalue())}, "data": {"fs": 360}}


def jobs_of(server):
    children = psutil.Process(server.process.pid).children(recursive=True)
    return [one for one in children if "--multiprocessing-fork" in one.cmdline()]


def answers(server):
    return list(server.folder.glob("tmp/protoserve-*/**/answer.json"))


def sent(server, upload):
    request = server.http.build_request("POST", "/ecg/score", **upload)
    head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    connection = socket.create_connection(("127.0.0.1", server.port))
    connection.sendall(f"POST /ecg/score HTTP/1.1\r\n{head}\r\n".encode() + request.read())
    wait_for(lambda: answers(server))
    return connection


@pytest.mark.release
def test_a_long_signal_in_one_message_comes_back_in_small_replies(own, record):
    signal = record("119").astype("<f4")
    with connect(own.stream_url + "?fs=360&with_input=true") as stream:
        stream.send(signal.tobytes())
        stream.send('{"done": true}')
        samples = [beat["sample"] for message in stream for beat in json.loads(message)["beats"]]
    assert samples == protoserve.ecg.score(signal, 360).samples.tolist()


def test_a_job_ends_and_its_files_go_when_its_client_leaves_or_its_worker_dies(own, day):
    for end in (lambda connection: connection.close(), lambda _: own.workers()[0].kill()):
        with sent(own, day) as connection:
            (job,) = jobs_of(own)
            end(connection)
            wait_for(lambda job=job: not job.is_running() or job.status() == "zombie", 3)
        wait_for(lambda: not list(own.folder.glob("tmp/protoserve-request-*")))


def test_the_client_streams_through_a_killed_worker_and_the_gauge_stays_true(own, record):
    signal, beats = record("208", 600).astype("<f4"), []
    with protoserve.Client(own.url).stream(360, top=1) as stream:
        for i, chunk in enumerate(np.array_split(signal, 50)):
            beats += stream.push(chunk).beats
            time.sleep(0.02)
            if i == 35:
                own.workers()[0].kill()
        beats += stream.close().beats
    whole = protoserve.ecg.score(signal, 360)
    assert [(b.sample, b.label) for b in beats] == list(
        zip(whole.samples, whole.labels, strict=True)
    )
    assert [e["time"] for e in stream.episodes] == [e.time for e in whole.episodes]
    wait_for(lambda: "protoserve_open_streams 0.0" in own.http.get("/metrics").text, 10)


def test_sigterm_flushes_and_another_server_goes_on_from_the_stated_sample(own, record):
    signal, replies = record("100", 600).astype("<f4"), []
    with serving() as first, connect(first.stream_url + "?fs=360&top=0", max_queue=None) as stream:
        stream.send(signal[:180_000].tobytes())
        while not replies or replies[-1]["received"] < 180_000:
            replies.append(json.loads(stream.recv(30)))
        first.process.terminate()
        replies.append(last := json.loads(stream.recv(30)))
        assert "stopping" in stream.recv(30)
        with pytest.raises(ConnectionClosedError, match="1012"):
            stream.recv(30)
    assert last["flushed"]
    assert last["beats"][-1]["sample"] > 179_600 > last["resend_from"] > 0
    with connect(f"{own.stream_url}?fs=360&top=0&resume={kept_token(replies)}") as stream:
        stream.send(signal[last["resend_from"] :].tobytes())
        stream.send('{"done": true}')
        replies += map(json.loads, stream)
    samples = [beat["sample"] for reply in replies for beat in reply["beats"]]
    assert samples == pytest.approx(protoserve.ecg.score(signal, 360).samples, abs=1)


def test_a_job_is_submitted_fetched_and_expires(own, record):
    body = {"signal": record("119", 20).tolist(), "fs": 360}
    submitted = own.http.post("/ecg/jobs", json=body)
    path = f"/ecg/jobs/{submitted.json()['id']}"
    assert (submitted.status_code, own.http.get(f"{path}/result").status_code) == (202, 409)
    wait_for(lambda: own.http.get(path).json()["status"] == "done")
    direct = own.http.post("/ecg/score", json=body).json()
    assert own.http.get(f"{path}/result").json()["summary"] == direct["summary"]
    wait_for(lambda: own.http.get(path).status_code == 404 and not answers(own), 20)


def test_the_client_scores_files_and_signals(own, data, record):
    with protoserve.Client(own.url) as client:
        local = protoserve.ecg.score(data / "mitdb" / "119", lead="MLII")
        remote = client.score(data / "mitdb" / "119", lead="MLII", abnormal=True)
        assert remote.summary == local.summary
        assert [beat.sample for beat in remote.beats] == local.abnormal().samples.tolist()
        assert len(client.score(record("119", 20), 360).beats) > 15
        with pytest.raises(protoserve.InputError, match="no lead"):
            client.score(data / "mitdb" / "119", lead="V9")
    assert not answers(own)


@pytest.mark.release
def test_a_request_may_outlast_bentomls_timeout(own, ecg):
    def slowly():
        for _ in range(TIMEOUT_S + 2):
            time.sleep(1)
            yield b" "
        yield json.dumps({"inputs": [ecg.manifest.example]}).encode()

    assert httpx.post(f"{own.url}/explain", content=slowly()).status_code == 200


def test_one_long_string_among_numbers_costs_no_memory(server):
    (worker,) = server.workers()
    body = {"inputs": [[0] * 100_000 + ["x" * 200_000]], "model": "series"}  # 80 GB as an array
    before = worker.memory_info().rss
    assert server.http.post("/explain", json=body).status_code == 422
    assert worker.memory_info().rss - before < 50 << 20


@pytest.mark.parametrize("name", ["D:x.edf", "nul.csv", "COM1", "a.csv:stream", "a.csv."])
def test_no_upload_name_means_anything_to_windows(name):
    assert plain_name(name) != name
    assert ":" not in plain_name(name)
    assert plain_name("100.hea") == "100.hea"

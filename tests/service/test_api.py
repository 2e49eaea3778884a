import asyncio
import gzip
import json
import re
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import bentoml
import generated
import httpx
import numpy as np
import pytest
from support import BIN, assert_adds_up, wait_for

import protoserve

TEXTS = [text for text, _ in generated.texts(100, seed=4)]


def metric(server, name):
    return sum(
        map(
            float,
            re.findall(rf"(?m)^{re.escape(name)}\S* (\S+)$", server.http.get("/metrics").text),
        )
    )


def leftovers(server):
    return list((server.folder / "tmp").glob("protoserve-request-*"))


def test_five_bad_requests_among_a_hundred_fail_alone(server, gaprotonet):
    inputs = [
        [3, "", None, ["a"], {}][i // 20] if i % 20 == 7 else text for i, text in enumerate(TEXTS)
    ]

    async def send_all():
        async with httpx.AsyncClient(base_url=server.url, timeout=60) as http:
            bodies = (
                {"inputs": [one], "model": "gaprotonet", "top": 1 + i % 2}
                for i, one in enumerate(inputs)
            )
            return await asyncio.gather(*(http.post("/explain", json=body) for body in bodies))

    responses, expected = asyncio.run(send_all()), gaprotonet.explain(TEXTS)
    for i, response in enumerate(responses):
        assert response.headers["x-model-version"]
        if i % 20 == 7:
            assert (response.status_code, response.json()["field"]) == (422, "inputs[0]")
        else:
            (row,) = response.json()
            assert row["logits"] == pytest.approx(expected[i].logits, abs=1e-4)
            assert len(row["evidence"]) == 1 + i % 2
            assert response.headers["x-model-version"] == gaprotonet.version
            assert_adds_up(row)
    sizes = 'protoserve_batch_size_{}{{model="gaprotonet"}}'
    assert metric(server, sizes.format("sum")) > metric(server, sizes.format("count"))
    assert metric(server, 'protoserve_predictions_total{label="good",model="gaprotonet"}') > 40
    assert metric(server, 'protoserve_prototype_similarity_count{model="gaprotonet"}') >= 95


@pytest.mark.parametrize(
    ("path", "body", "status", "field"),
    [
        ("/explain", '{"inputs": [', 400, "body"),
        ("/explain", "[]", 422, "body"),
        ("/explain", '{"inputs": []}', 422, "inputs"),
        ("/explain", '{"inputs": ["\\ud800"], "model": "sesm"}', 400, "body"),
        ("/explain", '{"inputs": [[1, NaN]], "model": "series"}', 400, "body"),
        ("/explain", '{"inputs": [[1], [[1], [2, 3]]], "model": "series"}', 422, "inputs[1]"),
        (
            "/explain",
            '{"inputs": [{"wave": [1], "usual": [1], "intervals": [1, 1]}]}',
            422,
            "inputs[0]",
        ),
        ("/explain", '{"inputs": ["a"], "model": "other"}', 404, "model"),
        ("/explain", '{"inputs": ["a"], "model": "sesm", "against": "ugly"}', 422, "against"),
        ("/explain", '{"inputs": [[1, 2]], "model": "series", "flip": true}', 422, "flip"),
        (
            "/explain",
            json.dumps({"inputs": ["a"] * 11, "model": "sesm", "flip": True}),
            422,
            "flip",
        ),
        ("/explain", json.dumps({"inputs": ["a"] * 1025, "model": "sesm"}), 422, "inputs"),
        ("/explain", json.dumps({"inputs": ["a" * 100_001], "model": "sesm"}), 422, "inputs[0]"),
        ("/ecg/score", '{"signal": [], "fs": 360}', 422, "signal"),
        ("/ecg/score", '{"signal": [[1, 2, 3]], "fs": 360}', 422, "signal[0]"),
        ("/ecg/score", '{"signal": [1], "fs": 0}', 422, "fs"),
        ("/ecg/score", '{"signal": [1], "fs": 360, "beats": [7]}', 422, "beats"),
        ("/ecg/score", '{"signal": [1], "fs": 360, "model": "sesm"}', 404, "model"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_is_refused_by_field(server, path, body, status, field):
    response = server.http.post(path, content=body)
    assert (response.status_code, response.json()["field"]) == (status, field)


def test_extreme_numbers_still_give_finite_answers(server, ecg):
    wild = {**ecg.manifest.example, "wave": [1e29, -1e29] * 50, "usual": [0] * 100}
    for body in (
        {"inputs": [wild, {**wild, "usual": [9e29] * 100}]},
        {"inputs": [[1e29] * 9], "model": "series"},
    ):
        for row in server.http.post("/explain", json=body).json():
            assert np.isfinite(list(row["logits"].values())).all()


def test_body_limits_hold_for_chunked_and_compressed_bodies(server):
    big, zipped = b" " * (9 << 20), {"content-encoding": "gzip"}
    assert server.http.post("/explain", content=big).status_code == 413
    assert server.http.post("/explain", content=iter([big[: 1 << 20]] * 9)).status_code == 413
    assert (
        server.http.post("/explain", content=gzip.compress(big), headers=zipped).status_code == 413
    )
    fine = gzip.compress(b'{"inputs": ["great"], "model": "sesm"}')
    assert server.http.post("/explain", content=fine, headers=zipped).status_code == 200
    assert server.http.post("/explain", content=fine[:-5], headers=zipped).status_code == 400


@pytest.mark.parametrize("seconds", [30, 600])
def test_a_signal_gives_the_librarys_beats(server, record, seconds):
    signal = record("119", seconds)
    beats = protoserve.ecg.score(signal, 360)
    answer = server.http.post(
        "/ecg/score", json={"signal": signal.tolist(), "fs": 360, "abnormal": True, "top": 1}
    ).json()
    assert answer["summary"] == beats.summary
    assert [row["sample"] for row in answer["beats"]] == beats.abnormal().samples.tolist()
    assert {len(row["evidence"]) for row in answer["beats"]} == {1}


def test_a_multi_segment_record_can_be_uploaded(server, data):
    files = [("file", (path.name, path.read_bytes())) for path in data.glob("ecg-formats/041s*")]
    answer = server.http.post("/ecg/score", files=files, data={"lead": "I"}).json()
    assert (
        answer["summary"] == protoserve.ecg.score(data / "ecg-formats" / "041s", lead="I").summary
    )
    assert not leftovers(server)


@pytest.mark.release
def test_a_days_upload_passes_and_stalls_nothing(server, record, tmp_path):
    np.save(tmp_path / "day.npy", np.tile((record("119", 1800) * 200).astype(np.int16), 48))
    with ThreadPoolExecutor() as pool, (tmp_path / "day.npy").open("rb") as file:
        day = pool.submit(
            server.http.post, "/ecg/score", files={"file": file}, data={"fs": 360, "abnormal": True}
        )
        wait_for(
            lambda: any(folder.joinpath("answer.json").exists() for folder in leftovers(server))
        )
        for _ in range(10):
            assert server.http.get("/readyz").status_code == 200
            assert (
                server.http.post(
                    "/explain", json={"inputs": ["great"], "model": "sesm"}
                ).status_code
                == 200
            )
        assert not day.done()
        assert day.result().json()["summary"]["duration_s"] == 86_400
    assert not leftovers(server)


def test_an_upload_can_name_nothing_outside_itself(server):
    outside = server.folder / "tmp" / "outside.dat"
    outside.write_bytes(bytes(20_000))
    for files in (
        {"file": ("a.hea", "a 1 360 9000\n../../outside.dat 16\n")},
        {"file": ("a.hea", f"a 1 360 9000\n{outside} 16\n")},
        {"file": ("a.hea", "a/1 1 360 9000\n../../outside 9000\n")},
        {"file": ("../../written.csv", "1\n2\n")},
    ):
        response = server.http.post("/ecg/score", files=files)
        assert (response.status_code, response.json()["field"]) == (422, "file")
    assert not (server.folder / "tmp" / "written.csv").exists()
    assert not leftovers(server)


def test_the_service_fetches_no_url(server):
    asked = []

    class Witness(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)

    with HTTPServer(("127.0.0.1", 0), Witness) as witness:
        threading.Thread(target=witness.serve_forever).start()
        url = f"http://127.0.0.1:{witness.server_port}/a.csv"
        statuses = [
            server.http.post("/ecg/score", **body).status_code
            for body in ({"files": {"file": (None, url)}}, {"json": {"file": url}})
        ]
        witness.shutdown()
    assert (statuses, asked) == ([422, 422], [])


def test_logs_hold_no_input(server):
    for inputs in (["zebracrossing"], [["zebracrossing"]], "zebracrossing"):
        server.http.post("/explain", json={"inputs": inputs, "model": "sesm"})
    server.http.post("/ecg/score", json={"signal": ["zebracrossing"], "fs": 360})
    time.sleep(0.3)
    assert "runs on " in server.log
    assert "zebracrossing" not in server.log


def test_the_model_and_its_prototypes_are_described(server, ecg):
    about = server.http.get("/model").json()
    assert (about["version"], about["device"], about["labels"]) == (
        ecg.version,
        ecg.device,
        ecg.labels,
    )
    assert about["models"] == ["ecg", "sesm", "gaprotonet", "series"]
    assert [row["id"] for row in server.http.get("/prototypes").json()] == list(ecg.prototypes)
    assert server.http.get("/model", params={"model": "other"}).status_code == 404


def test_cors_is_off_by_default(server):
    assert (
        "access-control-allow-origin"
        not in server.http.get("/model", headers={"origin": "http://127.0.0.1:1"}).headers
    )


def test_our_client_stands_in_for_a_local_model(server, sesm):
    with protoserve.Client(server.url, model="sesm") as client:
        remote, local = client.explain(TEXTS * 11, top=2), sesm.explain(TEXTS * 11, top=2)
        assert [row.sentence for row in remote] == [row.sentence for row in local]
        assert remote[0].to_svg() == local[0].to_svg()
        with pytest.raises(protoserve.InputError, match=r"inputs\[1100\]: the text is empty"):
            client.explain([*TEXTS * 11, ""])


def test_bentomls_own_client_works(server, record):
    with bentoml.SyncHTTPClient(server.url) as client:
        assert client.explain(inputs=["rude staff"], model="sesm")[0]["label"] == "bad"
        assert (
            client.ecg_score(signal=record("119", 20).tolist(), fs=360)["summary"]["counts"]["V"]
            > 0
        )


@pytest.mark.release
def test_schemathesis_finds_no_server_error_and_no_lie_in_the_schema(server, tmp_path):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    command = [
        BIN / "schemathesis",
        "run",
        f"{server.url}/docs.json",
        "--checks",
        checks,
        "--seed",
        "1",
        "--max-examples",
        "15",
    ]
    done = subprocess.run(
        [*command, "--phases", "examples,fuzzing", "--suppress-health-check", "all"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stdout[-4000:]
    assert "Tested: 9" in done.stdout

"""With default settings, nothing is sent, written or shown that the user did not ask for."""

import os
import stat

import numpy as np
import pytest
from isolated import run_isolated
from support import BIN, ROOT, assert_one_line_error, cli_process, serving, wait_for

from protoserve import _NO_REPORTS

UNSET = dict.fromkeys([*_NO_REPORTS, "BENTOML_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"])
# Python tells an audit hook of every name that it looks up, and every connection that it tries.
WATCHER = """
import os, sys
def watch(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect", "socket.sendto"):
        target = arguments[0] if "get" in event else arguments[1]
        host = target[0] if isinstance(target, tuple) else target
        if "get" in event or isinstance(target, tuple):
            with open(os.environ["CONTACTS"], "a") as file:
                print(host, file=file)
sys.addaudithook(watch)
"""
SERVE = """
    (cd {root} && exec bentoml serve {options}) > log 2>&1 &
    until curl -sf --noproxy '*' 127.0.0.1:3000/readyz; do kill -0 $!; sleep 0.3; done
    grep ':0BB8 .* 0A ' /proc/net/tcp > listening
    {work}
    kill $!
    wait
"""
LOOPBACK, EVERYWHERE = "0100007F:0BB8", "00000000:0BB8"


def test_scoring_and_serving_contact_nothing_and_write_only_their_outputs(tmp_path, record):
    for name in ("home", "tmp", "work", "watcher"):
        (tmp_path / name).mkdir()
    (tmp_path / "watcher/sitecustomize.py").write_text(WATCHER)
    np.savetxt(tmp_path / "work/a.csv", record("119", 20))
    work = """
        protoserve score a.csv --fs 360 -o beats.parquet
        curl -sf --noproxy '*' -F file=@a.csv -F fs=360 127.0.0.1:3000/ecg/score > answer.json
    """
    done = run_isolated(
        SERVE.format(root=ROOT, options="", work=work),
        tmp_path / "work",
        **UNSET,
        HOME=tmp_path / "home",
        TMPDIR=tmp_path / "tmp",
        PYTHONPATH=tmp_path / "watcher",
        CONTACTS=tmp_path / "contacts",
    )
    assert done.returncode == 0, done.stderr + (tmp_path / "work/log").read_text()
    assert LOOPBACK in (tmp_path / "work/listening").read_text()
    assert "no key" not in (tmp_path / "work/log").read_text()
    (tmp_path / "contacts").touch()
    assert set((tmp_path / "contacts").read_text().split()) <= {"127.0.0.1", "localhost", "::1"}
    outputs = {"a.csv", "beats.parquet", "answer.json", "log", "listening"}
    assert {path.name for path in (tmp_path / "work").iterdir()} == outputs
    left = [path for name in ("home", "tmp") for path in (tmp_path / name).rglob("*")]
    counters = tmp_path / "home/bentoml/prometheus_multiproc_dir"  # what /metrics adds up
    assert [path for path in left if path.is_file() and path.parent != counters] == []


@pytest.mark.parametrize(
    ("options", "environment"), [("--host 0.0.0.0", {}), ("", {"BENTOML_CONTAINERIZED": "true"})]
)
def test_a_named_host_or_a_container_opens_it_and_the_log_says_so(tmp_path, options, environment):
    script = SERVE.format(root=ROOT, options=options, work="")
    done = run_isolated(script, tmp_path, **environment, BENTOML_HOME=tmp_path, TMPDIR=tmp_path)
    assert done.returncode == 0, done.stderr
    assert EVERYWHERE in (tmp_path / "listening").read_text()
    assert "Open with no key" in (tmp_path / "log").read_text()


@pytest.mark.parametrize("key", ["", " "])
def test_an_empty_key_is_an_error(key):
    done = cli_process("serve", env={**os.environ, "PROTOSERVE_API_KEY": key})
    assert_one_line_error(done, 2, "PROTOSERVE_API_KEY is empty")


@pytest.mark.parametrize("variable", ["TMPDIR", "PROTOSERVE_JOBS_DIR"])
@pytest.mark.release
def test_a_job_is_its_own_servers_alone(tmp_path, record, variable):
    shared, key = {variable: tmp_path}, {"x-api-key": "secret"}
    tmp_path.chmod(0o755)
    command = [BIN / "protoserve", "serve"]
    with (
        serving(command, PROTOSERVE_API_KEY="secret", **shared) as locked,
        serving(command, PROTOSERVE_JOB_EXPIRY_S=0.01, **shared) as other,
    ):
        body = {"signal": record("119", 20).tolist(), "fs": 360}
        name = locked.http.post("/ecg/jobs", json=body, headers=key).json()["id"]
        result = f"/ecg/jobs/{name}/result"
        wait_for(lambda: locked.http.get(result, headers=key).is_success)
        assert other.http.get(result).status_code == 404
        assert other.http.delete(f"/ecg/jobs/{name}").status_code == 404
        own = other.http.post("/ecg/jobs", json=body).json()["id"]
        # Until it has swept. Unlike rglob, os.walk bears folders that vanish meanwhile.
        wait_for(lambda: all(own not in folders for _, folders, _ in os.walk(tmp_path)))
        assert locked.http.get(result, headers=key).is_success
        (job,) = tmp_path.rglob(name)
        assert stat.S_IMODE(job.stat().st_mode) == stat.S_IMODE(job.parent.stat().st_mode) == 0o700

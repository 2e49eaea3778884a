"""Installing as users do: in an empty environment, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import generated
import numpy as np
import pandas as pd
import pytest
from support import BIN, FIXTURES, ROOT, serving
from websockets.sync.client import connect

pytestmark = pytest.mark.release


def run(*command, cwd, **environment):
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository of the files that a clone would have."""
    folder = tmp_path_factory.mktemp("source")
    for name in run(
        "git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT
    ).splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(ROOT / name, folder / name, follow_symlinks=False)
    for step in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "All"],
    ):
        run("git", *step, cwd=folder)
    return folder


@pytest.mark.parametrize("variant", ["bentofile.yaml", "bentofile.cuda.yaml"])
def test_a_bentos_dockerfile_installs_the_runtime_and_no_torch(source, tmp_path, variant):
    run(BIN / "bentoml", "build", "-f", variant, cwd=source, BENTOML_HOME=str(tmp_path))
    (bento,) = tmp_path.glob("bentos/protoserve/*/bento.yaml")
    dockerfile, requirements = (
        (bento.parent / "env" / name).read_text()
        for name in ("docker/Dockerfile", "python/requirements.txt")
    )
    assert "requirements.txt" in dockerfile
    assert all(name in requirements for name in ("wfdb", "pydicom", "h5py", "openpyxl", "mne"))
    assert "torch" not in dockerfile + requirements
    assert "build-essential" not in dockerfile
    assert requirements.count("onnxruntime") == 1
    assert ("onnxruntime-gpu" in requirements) == ("cuda" in variant)
    assert (
        ("[cuda,cudnn]" in requirements)
        == ("PROTOSERVE_DEVICE" in dockerfile)
        == ("cuda" in variant)
    )
    assert (bento.parent / "src/protoserve/models/ecg/model.onnx").is_file()


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, cwd=source)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("versions", ["highest", "lowest-direct"])
def test_the_wheel_works_at_both_ends_of_its_version_ranges(wheel, data, tmp_path, versions):
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/protoserve"
    # Naming pyproject.toml makes the wheel's dependencies direct ones.
    wanted = ["--resolution", versions, "--requirements", ROOT / "pyproject.toml", wheel]
    run(BIN / "uv", "pip", "install", "--python", python, *wanted, cwd=tmp_path)

    run(command, "score", data / "mitdb" / "100", "-o", "beats.parquet", cwd=tmp_path)
    assert len(pd.read_parquet(tmp_path / "beats.parquet")) == pytest.approx(2273, abs=3)
    np.savetxt(tmp_path / "flat.csv", np.zeros(999))
    run(command, "score", "flat.csv", "--fs", 360, "-o", "flat.html", cwd=tmp_path)
    (tmp_path / "texts.txt").write_text("rude staff\n")
    for family in ("sesm", "gaprotonet"):
        bundle = FIXTURES / family / "bundle"
        row = json.loads(run(command, "score", "texts.txt", "--model", bundle, cwd=tmp_path))
        assert row["label"] == "bad"
    run(command, "inspect", bundle, "-o", "model.svg", cwd=tmp_path)
    assert (tmp_path / "model.svg").read_text().startswith("<svg")
    with serving([command, "serve", bundle, "ecg"], tmp_path) as server:
        answer = server.http.post("/explain", json={"inputs": ["rude staff"]})
        assert answer.json()[0]["label"] == "bad"
        with connect(server.stream_url + "?fs=360") as socket:
            socket.send('{"done": true}')
            assert json.loads(socket.recv(30))["done"]
    shutil.rmtree(tmp_path / "env")


def test_a_wheel_a_bento_and_a_git_url_each_work_in_an_empty_environment(
    source, wheel, data, tmp_path
):
    assert sum(name.endswith("py.typed") for name in zipfile.ZipFile(wheel).namelist()) == 3
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    pip, command = tmp_path / "env/bin/pip", tmp_path / "env/bin/protoserve"
    install = [pip, "install", "--quiet", "--no-compile", "--constraint", ROOT / "constraints.txt"]

    def scores_and_serves():
        assert len(
            run(command, "score", data / "mitdb" / "100", cwd=tmp_path).splitlines()
        ) == pytest.approx(2273, abs=3)
        with serving([command, "serve"], tmp_path) as server:
            assert server.http.get("/model").json()["name"] == "ecg"
            assert server.http.get("/ui/protoserve.js").status_code == 200

    run(*install, wheel, cwd=tmp_path)
    assert "torch" not in run(pip, "list", cwd=tmp_path)
    scores_and_serves()
    refusal = subprocess.run(
        [command, "train", "ecg", "--data", ".", "--out", "run"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert "`train` extra" in refusal.stderr

    home = {"BENTOML_HOME": str(tmp_path / "bentoml")}
    tag = run(
        command,
        "store",
        FIXTURES / "gaprotonet" / "bundle",
        "--name",
        "reviews",
        cwd=tmp_path,
        **home,
    ).strip()
    assert run(command, "build", tag, "ecg", cwd=tmp_path, **home).startswith("protoserve:")
    assert (
        tag
        in next(tmp_path.glob("bentoml/bentos/protoserve/*/bento.yaml"))
        .read_text()
        .partition("\nmodels:")[2]
    )
    for installed in (True, False):
        if not installed:
            run(pip, "uninstall", "--yes", "protoserve", cwd=tmp_path)
        bento = [tmp_path / "env/bin/bentoml", "serve", "protoserve:latest"]
        with serving(bento, tmp_path, **home) as server:
            answer = server.http.post("/explain", json={"inputs": ["rude staff"]})
            assert answer.json()[0]["label"] == "bad"
            record = data.glob("ecg-formats/a103l.*")
            files = [("file", (path.name, path.read_bytes())) for path in record]
            assert server.http.post("/ecg/score", files=files).json()["summary"]["lead"] == "II"

    run(*install, f"protoserve[train] @ git+file://localhost{source}", cwd=tmp_path)
    scores_and_serves()
    reviews, _ = generated.write_data("text", tmp_path)
    run(command, "train", "text", "--data", reviews, "--out", "run", cwd=tmp_path)
    run(command, "export", "run", "--out", "bundle", cwd=tmp_path)
    assert (
        len(run(command, "score", reviews, "--model", "bundle", cwd=tmp_path).splitlines()) == 160
    )
    shutil.rmtree(tmp_path / "env")


def test_the_slim_package_is_small_and_does_its_work_in_an_empty_environment(source, tmp_path):
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    python = tmp_path / "env/bin/python"
    run(python, "-m", "pip", "install", "--quiet", "./slim", cwd=source)
    files = [path for path in (tmp_path / "env/lib").rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 350e6
    assert "bentoml" not in run(python, "-m", "pip", "list", cwd=tmp_path)
    app = ROOT / "tests/release/slim_app.py"
    assert run(python, app, FIXTURES.parent, cwd=tmp_path) == "All well.\n"
    refusal = subprocess.run([python, "-m", "protoserve"], cwd=tmp_path, capture_output=True)
    assert b"Install protoserve in place of protoserve-slim" in refusal.stderr
    shutil.rmtree(tmp_path / "env")

"""Each command once as a real process. `data` and `serve` have theirs beside their other tests."""

import json
import os
import shutil

import generated
import pytest
import typer
from support import FIXTURES, cli_process

import protoserve
from protoserve.cli import app


def test_each_command_does_its_work_as_a_real_process(tmp_path):
    environment, used = {**os.environ, "BENTOML_HOME": str(tmp_path / "bentoml")}, {"data", "serve"}

    def run(command):
        used.add(command.split()[0])
        done = cli_process(*command.split(), cwd=tmp_path, env=environment)
        assert done.returncode == 0, done.stderr
        return done.stdout

    generated.write_data("series", tmp_path)
    (tmp_path / "new").mkdir()
    _, unseen = generated.write_data("series", tmp_path / "new", seed=5)
    run("train series --data series.jsonl --out run --set model.candidates=500")
    run("export run --out bundle")
    rows = map(json.loads, run("score new/series.jsonl --model bundle").splitlines())
    right = [row["label"] == label for row, (_, label) in zip(rows, unseen, strict=True)]
    assert sum(right) > 0.9 * len(right)
    figures = json.loads(run("evaluate bundle --data new/series.jsonl --json"))
    assert figures["accuracy"] == pytest.approx(sum(right) / len(right))
    assert "What the classes lean on" in run("audit bundle --data series.jsonl")
    assert protoserve.load(tmp_path / "bundle").version in run("inspect bundle")
    model = protoserve.load(
        shutil.copytree(FIXTURES.parent / "v3/words/bundle", tmp_path / "words")
    )
    first = next(iter(model.prototypes))
    run(f"edit words --remove {first} --out edited")
    assert set(protoserve.load(tmp_path / "edited").prototypes) == set(model.prototypes) - {first}
    tag = run("store edited --name reviews").strip()
    assert run(f"build {tag} --name reviews").startswith("reviews:")
    (requirements,) = tmp_path.glob("bentoml/bentos/reviews/*/env/python/requirements.txt")
    assert "onnxruntime" in requirements.read_text()
    assert "onnxruntime-gpu" not in requirements.read_text()
    assert "build-essential" not in (requirements.parents[1] / "docker/Dockerfile").read_text()
    assert used == set(typer.main.get_command(app).commands)

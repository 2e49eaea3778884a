"""Run by `make test-gpu`."""

import generated
import numpy as np
import pytest
from support import FIXTURES, serving

import protoserve

pytestmark = pytest.mark.gpu
TEXTS = [text for text, _ in generated.texts(300, seed=3)]


@pytest.mark.parametrize("family", ["sesm", "gaprotonet"])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_gpu_gives_the_cpus_answers(tmp_path, family, precision):
    from protoserve_export import export

    export(FIXTURES / family / "run", tmp_path / "bundle", precision=precision)
    model = protoserve.load(tmp_path / "bundle", device="cuda")
    ours, theirs = (
        model.explain(TEXTS),
        protoserve.load(tmp_path / "bundle", device="cpu").explain(TEXTS),
    )
    assert model.device == "cuda:0"
    assert np.mean(ours.labels == theirs.labels) > 0.99
    assert ours.bias + ours.contributions.sum(axis=1) == pytest.approx(ours.logits, abs=1e-4)


def test_training_uses_mixed_precision_on_a_gpu(tmp_path):
    from protoserve_training import train
    from protoserve_training.loop import new_accelerator

    assert new_accelerator().mixed_precision in ("bf16", "fp16")
    path, _ = generated.write_data("text", tmp_path)
    assert (
        train("text-sesm", path, tmp_path / "run", overrides=generated.SMALL_SESM)["accuracy"] > 0.9
    )


def test_the_service_says_that_it_runs_on_the_gpu():
    with serving(PROTOSERVE_DEVICE="cuda") as server:
        assert server.http.get("/model").json()["device"].startswith("cuda")

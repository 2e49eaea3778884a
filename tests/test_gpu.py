"""The half of the GPU check that needs the CUDA provider: `make test-gpu`."""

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


def test_every_graph_of_the_ecg_bundle_runs_on_the_gpu_and_finds_the_same_beats():
    signal = np.load(FIXTURES / "ecg" / "signal.npy")
    gpu, cpu = (protoserve.load(device=device) for device in ("cuda", "cpu"))
    sessions = [*gpu.sessions.values(), *(one.session for one in gpu.networks.values())]
    assert {session.device for session in sessions} == {"cuda:0"}
    ours, theirs = (protoserve.ecg.score(signal, 360, model=model) for model in (gpu, cpu))
    assert ours.samples.tolist() == theirs.samples.tolist()
    assert ours.logits == pytest.approx(theirs.logits, abs=1e-2)


def test_the_service_says_that_it_runs_on_the_gpu():
    with serving(PROTOSERVE_DEVICE="cuda") as server:
        assert server.http.get("/model").json()["device"].startswith("cuda")

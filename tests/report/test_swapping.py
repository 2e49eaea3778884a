"""After a bundle is replaced, nobody is given the examples of one model with another's answer."""

import shutil

import numpy as np
import pytest
from support import FIXTURES, serving, wait_for

import protoserve

V2, V3 = FIXTURES.parent / "v2", FIXTURES.parent / "v3"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swapping")
    shutil.copytree(V3 / "words/bundle", folder / "texts")
    shutil.copytree(V3 / "ecg/bundle", folder / "heart")
    return folder


@pytest.fixture(scope="module")
def own(home):
    with serving(PROTOSERVE_MODEL=f"texts={home}/texts,heart={home}/heart") as running:
        yield running


def swap(folder, bundle):
    shutil.rmtree(folder)
    shutil.copytree(bundle, folder)


def served(server, name):
    return server.http.get("/model", params={"model": name}).json()["version"]


def test_a_client_and_the_page_follow_a_new_model(own, home, page):
    new = protoserve.load(V3 / "phrases/bundle")
    page.allowed.append(own.url)
    page.goto(f"{own.url}/ui")
    page.get_by_text(served(own, "texts")).wait_for()
    with protoserve.Client(own.url) as client:
        assert client.explain(["rude"])[0].to_svg()
        assert client.prototypes != new.prototypes
        swap(home / "texts", new.bundle.path)
        wait_for(lambda: served(own, "texts") == new.version)
        assert client.explain(["rude"])[0].to_svg() == new.explain(["rude"])[0].to_svg()
        assert (client.version, client.prototypes) == (new.version, new.prototypes)
    page.get_by_label("Input").fill("rude")
    page.locator("#typed button").click()
    page.get_by_text(new.version).wait_for()


def test_a_killed_worker_keeps_its_streams_model_and_takes_no_other_kind(own, home, record):
    signal, texts = record("101", 100), served(own, "texts")
    expected = protoserve.ecg.score(signal, 360, model=V3 / "ecg/bundle")
    successor = protoserve.load(V2 / "ecg/bundle")
    with protoserve.Client(own.url, model="heart") as client, client.stream(360) as stream:
        beats = stream.push(signal[: 80 * 360]).beats
        wait_for(lambda: beats.extend(stream.push([]).beats) or (beats and beats[-1].time > 70))
        swap(home / "heart", successor.bundle.path)
        swap(home / "texts", V3 / "stretches/bundle")
        wait_for(lambda: served(own, "heart") == successor.version)
        wait_for(lambda: "takes a time series" in own.log)
        (worker,) = own.workers()
        worker.kill()
        beats += stream.push(signal[80 * 360 :]).beats + stream.close().beats
    logits = np.array([list(beat.logits.values()) for beat in beats])
    assert logits == pytest.approx(expected.logits, abs=1e-2)
    assert served(own, "texts") == texts
    assert own.http.post("/explain", json={"inputs": ["rude"]}).status_code == 200

import json
import pickle
import shutil
import subprocess
import sys

import generated
import numpy as np
import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FIXTURES, assert_adds_up

import protoserve
from protoserve._core.device import gpu_count
from protoserve.errors import BundleError, InputError, ProtoserveError, UsageError

TEXTS = [text for text, _ in generated.texts(700, seed=5)]


@pytest.fixture(params=["sesm", "gaprotonet"])
def model(request):
    return request.getfixturevalue(request.param)


@given(top=st.none() | st.integers(0, 20), start=st.integers(0, 600))
def test_evidence_is_sorted_and_adds_up_however_much_is_kept(model, top, start):
    for row in model.explain(TEXTS[start : start + 5], top=top).to_dicts():
        assert_adds_up(row)
        winner, rival = sorted(row["logits"], key=row["logits"].get, reverse=True)[:2]
        supports = [
            piece["contribution"][winner] - piece["contribution"][rival]
            for piece in row["evidence"]
        ]
        assert row["label"] == winner
        assert [piece["support"] for piece in row["evidence"]] == pytest.approx(
            sorted(supports, reverse=True), abs=1e-5
        )
        assert top is None or len(supports) <= top


def test_an_answer_does_not_depend_on_its_batch(model):
    together = model.explain(TEXTS)
    for i in range(0, len(TEXTS), 50):
        alone = model.explain([TEXTS[i]])
        assert alone.contributions[0] == pytest.approx(together.contributions[i], abs=1e-4)
        assert [e.spans for e in alone[0].evidence] == [e.spans for e in together[i].evidence]


def test_a_long_text_is_reported_as_truncated(model):
    assert [row.truncated for row in model.explain(["great food", "the food " * 40])] == [
        False,
        True,
    ]


def test_arrow_and_pandas_hold_the_same_rows_as_json(model):
    results = model.explain(TEXTS[:20], top=2)
    for row, plain in zip(results.to_arrow().to_pylist(), results.to_dicts(), strict=True):
        assert_adds_up(row)
        for ours, theirs in zip(row["evidence"], plain["evidence"], strict=True):
            assert [p["id"] for p in ours["prototypes"]] == [p["id"] for p in theirs["prototypes"]]
            assert [(s["start"], s["end"]) for s in ours["spans"]] == [
                (s["start"], s["end"]) for s in theirs["spans"]
            ]
    assert results.to_pandas()["label"].tolist() == results.labels.tolist()


def test_results_index_like_a_list_and_an_array(sesm):
    results = sesm.explain(TEXTS[:6])
    assert results[-1] == list(results)[5] == pickle.loads(pickle.dumps(results[5]))
    assert set(results[results.labels == "good"].labels) == {"good"}
    assert sesm.explain(["great", "the food was great"])[:1].masks.shape == (1, 3, 1)
    assert list(sesm.explain([])) == []
    assert len(sesm.explain([]).to_arrow()) == 0
    with pytest.raises(IndexError):
        results[6]


def test_the_sentence_quotes_the_deciding_word(sesm):
    explanation = sesm.explain(["the café was awful today"])[0]
    assert explanation.sentence.startswith("bad (")
    assert "awful" in explanation.sentence


@pytest.mark.parametrize("bad", ["", "  ", None, 3, "\ud800"])
def test_a_bad_input_is_named_by_its_place(sesm, bad):
    with pytest.raises(InputError, match=r"inputs\[1\]"):
        sesm.explain(["fine", bad])


def test_a_bare_string_is_not_taken_for_a_list_of_letters(sesm):
    with pytest.raises(UsageError):
        sesm.explain("great")


@pytest.mark.parametrize(
    "name", ["model.onnx", "prototypes.json", "tokenizer.json", "manifest.json"]
)
@pytest.mark.parametrize("harm", ["remove", "truncate", "alter"])
def test_a_harmed_bundle_is_refused(tmp_path, name, harm):
    file = shutil.copytree(FIXTURES / "sesm" / "bundle", tmp_path / "bundle") / name
    content = file.read_bytes()
    file.unlink()
    if harm != "remove":
        file.write_bytes(
            content[:-40]
            if harm == "truncate"
            else content.replace(b"e", b"a", 9).replace(b"format_varsion", b"format_version")
        )
    with pytest.raises(BundleError, match=name):
        protoserve.load(tmp_path / "bundle")


def test_swapped_labels_in_the_manifest_are_noticed(tmp_path):
    file = shutil.copytree(FIXTURES / "sesm" / "bundle", tmp_path / "bundle") / "manifest.json"
    manifest = json.loads(file.read_text())
    file.write_text(json.dumps({**manifest, "labels": manifest["labels"][::-1]}))
    with pytest.raises(BundleError, match="altered"):
        protoserve.load(tmp_path / "bundle")


@pytest.mark.skipif(gpu_count() > 0, reason="needs a machine with no GPU")
def test_without_a_gpu_cuda_fails_and_auto_is_quiet(capfd):
    with pytest.raises(ProtoserveError, match="cuda"):
        protoserve.load(device="cuda")
    assert protoserve.load(device="auto").device == "cpu"
    assert capfd.readouterr().err == ""


@pytest.mark.skipif(gpu_count() > 0, reason="needs a machine with no GPU")
def test_a_driver_without_working_cuda_is_not_mistaken_for_a_gpu(monkeypatch):
    monkeypatch.setattr("protoserve._core.device.gpu_count", lambda: 1)
    with pytest.raises(ProtoserveError, match="cuda"):
        protoserve.load(device="cuda")
    assert protoserve.load(device="auto").device == "cpu"


def test_a_gpu_whose_first_run_fails_is_given_up_with_nothing_on_stdout(monkeypatch, capsys):
    import onnxruntime as ort

    real, asked = ort.InferenceSession, []

    class WithoutCudnn(real):
        def get_providers(self):
            return ["CUDAExecutionProvider"]

        def io_binding(self):
            raise RuntimeError("libcudnn.so.9: cannot open shared object file")

    def session(graph, options, providers, **others):
        asked.append(on_gpu := len(providers) > 1)
        return (WithoutCudnn if on_gpu else real)(graph, options, providers[-1:], **others)

    monkeypatch.setattr("protoserve._core.device.gpu_count", lambda: 1)
    monkeypatch.setattr(ort, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(ort, "preload_dlls", lambda: print("Failed to load"))
    monkeypatch.setattr(ort, "InferenceSession", session)
    with pytest.raises(ProtoserveError, match="libcudnn"):
        protoserve.load(device="cuda")
    assert protoserve.load(device="auto").device == "cpu"
    assert asked[:3] == [True, True, False]
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("top", [None, 0, 2])
def test_json_lines_from_columns_are_the_rows(model, record, top):
    signal = np.c_[record("208", 120), record("208", 120)[::-1]]
    texts = [*TEXTS, 'a "quoted", \\ café\n'] * 10
    for results in (
        model.explain(texts),
        protoserve.ecg.score(signal, 360),
        protoserve.ecg.score(signal[:, 0], 360),
    ):
        assert len(results) > 100
        lines = results.top(top).to_jsonl()
        assert lines.splitlines() == list(map(orjson.dumps, results.top(top).to_dicts()))
        assert [json.loads(line)["sentence"] for line in lines.splitlines()] == [
            r.sentence for r in results
        ]


def test_io_binding_gives_the_same_outputs(sesm):
    feed, names = sesm.network.cut(TEXTS[:9]).feed(), ["logits", "masks"]
    for bound, plain in zip(
        sesm.network.session.run_bound(names, feed),
        sesm.network.session.run(names, feed),
        strict=True,
    ):
        np.testing.assert_array_equal(bound, plain)


def test_scoring_imports_no_training_library():
    code = (
        "import protoserve, sys; protoserve.ecg.Stream(360).push([0] * 9999); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "onnxruntime" in modules
    assert not {"torch", "transformers", "protoserve_training", "bentoml"} & set(modules)


@pytest.mark.parametrize("clock", [False, True])
def test_scoring_a_short_csv_file_imports_nothing_slow_that_it_can_do_without(
    record, tmp_path, clock
):
    signal, file = record("100", 20), tmp_path / "short.csv"
    columns = {"time_s": np.arange(len(signal)) / 360} if clock else {}
    columns["II"] = signal
    table = np.column_stack(list(columns.values()))
    np.savetxt(file, table, "%.5f", ",", header=",".join(columns), comments="")
    command = [sys.executable, "-X", "importtime", "-m", "protoserve", "score", file, "--fs", "360"]
    done = subprocess.run(
        [*command, "-o", tmp_path / "out.parquet"], capture_output=True, text=True
    )
    modules = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "onnxruntime" in modules) == (0, True)
    assert not {"pandas", "scipy", "wfdb", "tokenizers", "psutil", "multiprocessing"} & modules


def test_keeping_less_evidence_does_not_change_the_sentence(model):
    sentences = [
        [row.sentence for row in model.explain(TEXTS[:9], top=top)] for top in (None, 1, 0)
    ]
    assert sentences[0] == sentences[1] == sentences[2]


def test_writing_to_labels_is_an_error(sesm):
    with pytest.raises(ValueError, match="read-only"):
        sesm.explain(TEXTS[:2]).labels[0] = "bad"


def test_a_model_pickles_with_its_files(tmp_path, record):
    shutil.copytree(FIXTURES / "sesm" / "bundle", tmp_path / "bundle")
    model = protoserve.load(tmp_path / "bundle")
    sent = pickle.dumps(model)
    shutil.rmtree(tmp_path / "bundle")
    again = pickle.loads(pickle.dumps(pickle.loads(sent)))
    assert again.explain(TEXTS[:3]).to_dicts() == model.explain(TEXTS[:3]).to_dicts()
    with pytest.raises(BundleError, match="has changed since it was loaded"):
        pickle.dumps(model)
    ecg = pickle.loads(pickle.dumps(protoserve.load()))
    assert len(protoserve.ecg.score(record("101", 20), 360, model=ecg)) > 15

import json
import pickle
import shutil

import generated
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import FIXTURES, assert_adds_up, cli

import protoserve
from protoserve.errors import BundleError, UsageError
from protoserve_export import export
from protoserve_training import Classifier, evaluate, train
from protoserve_training.kinds import kind_of
from protoserve_training.recipe import load_recipe

FRAME = pd.DataFrame(generated.texts(), columns=["text", "label"], index=range(500, 820, 2))
BUNDLES = [FIXTURES / name / "bundle" for name in ("sesm", "gaprotonet")]
QUICK = generated.SMALL_SESM | {"training.epochs": 4, "model.width": 8, "model.prototypes": 2}


@pytest.mark.parametrize(
    "form",
    [
        lambda frame: frame,
        lambda frame: frame.text,
        lambda frame: frame.text.to_numpy(),
        lambda frame: pl.from_pandas(frame),
        lambda frame: pl.from_pandas(frame)["text"],
        lambda frame: pa.table(frame),
        lambda frame: pa.table(frame)["text"],
    ],
)
def test_frames_and_columns_are_explained_row_by_row(sesm, form):
    assert sesm.explain(form(FRAME)).to_dicts() == sesm.explain(list(FRAME.text)).to_dicts()


def test_results_keep_the_frames_index(sesm):
    assert sesm.explain(FRAME)[5:9].to_pandas().index.tolist() == FRAME.index[5:9].tolist()


def test_a_group_stays_on_one_side_of_the_split():
    frame = FRAME.assign(author=np.arange(len(FRAME)) // 8)
    dataset = kind_of("text").load(
        load_recipe("text-sesm", {"data.columns.group": "author"}), frame, None
    )
    trained, held = (
        {(int(place.split()[1]) - 1) // 8 for place in side.references} for side in dataset[:2]
    )
    assert len(held) == 2
    assert not trained & held


@pytest.mark.parametrize("tracker", ["tensorboard", "mlflow"])
def test_training_on_a_frame_logs_to_a_tracker(tmp_path, monkeypatch, tracker):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    train("text-sesm", FRAME, tmp_path / "run", overrides=QUICK, log_with=tracker)
    if tracker == "mlflow":
        assert len(next(tmp_path.rglob("epochs/loss")).read_text().splitlines()) == 4
    else:
        assert next(tmp_path.rglob("events.*")).read_bytes().count(b"epochs/loss") == 4
    with pytest.raises(UsageError, match="nowhere"):
        train("text-sesm", FRAME, tmp_path / "other", log_with="nowhere")


def test_bundles_are_compared_with_each_other_and_with_baselines(tmp_path):
    figures = evaluate(BUNDLES, FRAME, train=FRAME, faithfulness=False)
    assert list(figures["bundles"]) == list(map(str, BUNDLES))
    assert [one["accuracy"] for one in figures["baselines"].values()] == [0.5, 1]
    FRAME.to_csv(tmp_path / "a.csv")
    printed = cli("evaluate", *BUNDLES, "--data", tmp_path / "a.csv", "--no-faithfulness").stdout
    assert all(name in printed for name in ("gaprotonet", "the commonest class"))


def test_the_estimator_is_searched_pickled_explained_and_exported(tmp_path):
    rows = generated.series()
    X, y = np.array([x[:24] for x, _ in rows]), np.array([10 if y == "dip" else 2 for _, y in rows])
    pipeline = make_pipeline(StandardScaler(), Classifier("series-sesm", generated.SMALL_SESM))
    search = GridSearchCV(pipeline, {"classifier__training__epochs": [1, 12]}, cv=2).fit(X, y)
    assert search.best_params_ == {"classifier__training__epochs": 12}
    scaler, fitted = pickle.loads(pickle.dumps(search.best_estimator_))
    frame = pd.DataFrame(scaler.transform(X), index=range(7, 127))
    results = fitted.explain(frame)
    assert results.labels.astype(int).tolist() == fitted.predict(frame).tolist()
    assert results.to_pandas().index[0] == 7
    assert fitted.score(frame, y) > 0.9
    fitted.export(tmp_path / "bundle")
    assert protoserve.load(tmp_path / "bundle").labels == ["10", "2"]


@parametrize_with_checks([Classifier("series-sesm", QUICK)])
@pytest.mark.release
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_bundle_comes_from_the_hubs_cache_at_its_revision(tmp_path, monkeypatch):
    from huggingface_hub import constants

    repository, commits = tmp_path / "models--owner--name", ["a" * 40, "b" * 40]
    for commit, bundle in zip(commits, BUNDLES, strict=True):
        shutil.copytree(bundle, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commits[0])
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert protoserve.load("hf://owner/name").manifest.family == "sesm"
    assert protoserve.load("hf://owner/name", revision=commits[1]).manifest.family == "gaprotonet"
    with pytest.raises(BundleError, match="hf://owner/other"):
        protoserve.load("hf://owner/other")


@pytest.mark.release
def test_a_model_of_windows_finds_explained_episodes_at_another_rate(tmp_path):
    def recording(seed, fs, bursts):
        times = np.arange(120 * fs) / fs
        signal = np.sin(2 * np.pi * times) + np.random.default_rng(seed).normal(0, 0.1, len(times))
        for start, end in bursts:
            signal += np.sin(2 * np.pi * 9 * times) * ((times >= start) & (times < end))
        return pd.DataFrame({"time": times, "wrist": signal})

    (data := tmp_path / "data").mkdir()
    for i in range(5):
        recording(i, 100, [(10 * i + 5, 10 * i + 45)]).to_csv(data / f"{i}.csv", index=False)
        (data / f"{i}.intervals.csv").write_text(
            f"start_s,end_s,label\n{10 * i + 5},{10 * i + 45},tremor"
        )
    settings = {"data.window_s": 2, "model.candidates": 1500}
    train("series-windows", data, tmp_path / "run", overrides=settings)
    export(tmp_path / "run", bundle := tmp_path / "bundle")
    assert evaluate(bundle, data, faithfulness=False)["accuracy"] > 0.95
    recording(9, 250, [(30, 50), (90, 120)]).to_csv(tmp_path / "new.csv", index=False)
    episodes = protoserve.scan(tmp_path / "new.csv", model=bundle)
    times = np.array([(one.time, one.duration_s) for one in episodes])
    assert times == pytest.approx(np.array([(30, 20), (90, 30)]), abs=1.5)
    for one in episodes:
        assert_adds_up(one.to_dict())
        assert one.sample <= one.evidence[0].spans[0].start < one.end_sample
    svg = (first := episodes[0]).to_svg()
    assert "NaN" not in svg
    assert f">{first.sample / 250:.4g} s</text>" in svg
    assert f">{first.end_sample / 250:.4g} s</text>" in svg
    assert '<path d=""' not in svg, "a span lies outside the curve that it marks"
    printed = cli("score", tmp_path / "new.csv", "--model", bundle).stdout
    assert [json.loads(line)["label"] for line in printed.splitlines()] == ["tremor"] * 2

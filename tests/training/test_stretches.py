import json

import generated
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import assert_adds_up, cli, serving

import protoserve
from protoserve.errors import InputWarning
from protoserve_export import edit, export
from protoserve_training import Classifier, evaluate, train

QUICK = {"model.candidates": 1500, "model.prototypes": 60}
FS = 50


def machines(count, seed):
    """A fault is a bump in `vibration`. The lengths differ, and `heat` only drifts."""
    rng, rows = np.random.default_rng(seed), []
    for i in range(count):
        length = rng.integers(80, 101)
        vibration, at = rng.normal(0, 0.2, length), int(rng.integers(5, 60))
        vibration[at : at + 12] += 2 * np.hanning(12) * (i % 2)
        heat = 20 + rng.normal(0, 0.1, length).cumsum()
        label = "fault" if i % 2 else "sound"
        rows.append(
            {"heat": heat.tolist(), "vibration": vibration.tolist(), "label": label, "id": at}
        )
    return pd.DataFrame(rows)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stretches")
    train("series", machines(20, 1), folder / "run", overrides={"data.fs": FS})
    export(folder / "run", folder / "bundle")
    return folder


@pytest.fixture(scope="module")
def model(home):
    return protoserve.load(home / "bundle")


def test_ten_rows_a_class_teach_it_the_channel_and_the_place(model):
    frame = machines(60, 9)
    results = model.explain(frame[["label", "vibration", "heat"]])
    assert np.mean(results.labels == frame.label) > 0.95
    assert results.unfamiliar.mean() <= 0.08
    for answer, at in zip(results[1::2], frame.id[1::2], strict=True):
        assert_adds_up(answer.to_dict())
        (span,) = answer.evidence[0].spans
        assert (span.channel, span.start_s) == ("vibration", span.start / FS)
        assert span.start < at + 12
        assert at < span.end
        assert "because of vibration from" in answer.sentence
    svg = results[1].to_svg()
    assert "NaN" not in svg
    assert all(words in svg for words in (">heat<", ">vibration<", "stroke-dasharray"))


def test_a_sentence_says_that_the_rival_is_missing_only_if_that_would_decide(model):
    results = model.explain(machines(60, 9)[["vibration", "heat"]])
    for answer in results:
        own = sum(max(piece.support, 0) for piece in answer.evidence)
        assert "how little" not in answer.sentence or np.ptp([*answer.logits.values()]) > own


def test_every_prototype_is_a_real_stretch_of_its_class(model):
    frame = machines(20, 1)
    for one in model.prototypes.values():
        row, (span,) = frame.iloc[int(one.references[0].split()[1]) - 1], one.spans
        assert (one.label, one.input) == (
            row.label,
            row[span["channel"]][span["start"] : span["end"]],
        )


def test_the_graph_alone_matches_and_adds_up(model, home):
    session = onnxruntime.InferenceSession(home / "bundle/model.onnx")
    elements = model.explain(machines(4, 1)).elements
    names = ["logits", "bias", "contributions", "places", "prototypes"]
    logits, bias, contributions, places, table = session.run(names, elements.feed())
    assert logits == pytest.approx(bias + contributions.sum(axis=1), abs=1e-4)
    assert places.shape == (4, len(table), 3)


@given(st.integers(1, 400), st.integers(0, 99))
def test_a_series_of_any_length_gets_the_same_answer_in_any_company(model, length, seed):
    series = np.random.default_rng(seed).normal([[20], [0]], 1, (2, length))
    among = model.explain([series, np.ones((2, 300))])[0]
    assert among.logits == pytest.approx(model.explain([series])[0].logits, abs=1e-3)
    assert_adds_up(among.to_dict())
    assert all(piece.spans[0].end <= length for piece in among.evidence)


def test_a_gap_is_masked_with_a_warning(model):
    row = machines(2, 1).iloc[1]
    gap = 75 if row.id < 50 else 0
    row.vibration[gap : gap + 3] = [None] * 3
    with pytest.warns(InputWarning, match="1 of 1 series have gaps"):
        answer = model.explain([{"vibration": row.vibration, "heat": row.heat}])[0]
    assert answer.label == "fault"
    assert "NaN" not in answer.to_svg()


def test_broken_sensors_are_unfamiliar(model):
    heat, vibration = (np.array(one) for one in machines(1, 2).iloc[0][["heat", "vibration"]])
    noise = np.random.default_rng(0).normal(20, 0.5, len(heat))
    stuck = np.where(np.arange(len(heat)) < 40, vibration, vibration[40])
    series = [
        [heat, vibration],
        [noise, vibration],
        [heat, 0 * heat],
        [heat, stuck],
        [vibration, heat],
    ]
    assert model.explain(series).unfamiliar.tolist() == [False, True, True, True, True]


def test_edit_removes_and_adds_stretches(model, home, tmp_path):
    example = machines(1, 3).drop(columns="id").assign(label="fault")
    example.vibration[0][30:45] = [-2.0, 0.0, -3.0] * 5
    example.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    report = edit(home / "bundle", tmp_path / "new", remove=["p0"], add=tmp_path / "a.jsonl")
    new = protoserve.load(tmp_path / "new")
    assert new.prototypes.keys() == model.prototypes.keys() - {"p0"} | set(report["added"])
    answer = new.explain(example)[0]
    assert (model.explain(example)[0].label, answer.label) == ("sound", "fault")
    assert answer.evidence[0].prototypes[0].id == report["added"][0]
    assert evaluate(tmp_path / "new", machines(60, 9))["accuracy"] > 0.95


def test_many_rows_are_weighed_after_a_sample_has_chosen(tmp_path):
    data = tuple(zip(*generated.series(2500), strict=True))
    figures = train("series", data, tmp_path, overrides=QUICK)
    assert (figures["folds"], figures["accuracy"]) == (1, pytest.approx(1, abs=0.01))


def test_training_says_when_it_loses_to_the_baseline_or_misses_a_class(tmp_path):
    series = np.random.default_rng(0).normal(size=(90, 40))
    labels = np.where(series.sum(axis=1) > 0, "high", "low")
    labels[:2] = "odd"
    rows = [
        {"series": one.tolist(), "label": str(label)}
        for one, label in zip(series, labels, strict=True)
    ]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    options = [
        "--data",
        tmp_path / "a.json",
        "--out",
        tmp_path / "run",
        "--set",
        "model.prototypes=1",
    ]
    said = cli("train", "series", *options).stderr
    assert "Baseline, logistic regression on samples: accuracy" in said
    assert "warning: on the validation data this model loses" in said
    assert "never finds" in said


def test_windows_keep_their_rate_and_channels_and_are_scanned_by_the_service(tmp_path):
    def write(path, seed, start_s):
        rng, times = np.random.default_rng(seed), np.arange(12_000) / 2000
        whine = np.sin(2 * np.pi * 430 * times) * ((times >= start_s) & (times < start_s + 2))
        noise = rng.normal(0, 0.2, (3, len(times)))
        columns = {"time": times, "x": noise[0], "y": noise[1], "z": noise[2] + whine}
        pd.DataFrame(columns).to_csv(path, index=False)

    (data := tmp_path / "data").mkdir()
    for i in range(4):
        write(data / f"{i}.csv", i, i)
        (data / f"{i}.intervals.csv").write_text(f"start_s,end_s,label\n{i},{i + 2},whine")
    train("series-windows", data, tmp_path / "run", overrides=QUICK | {"data.window_s": 0.1})
    export(tmp_path / "run", tmp_path / "bundle")
    write(tmp_path / "new.csv", 9, 2.5)
    (episode,) = protoserve.scan(tmp_path / "new.csv", model=tmp_path / "bundle")
    (span,) = episode.evidence[0].spans
    assert not episode.unfamiliar
    assert (episode.time, episode.duration_s) == pytest.approx((2.5, 2), abs=0.1)
    assert (span.channel, span.start_s) == ("z", span.start / 2000)
    assert episode.sample <= span.start < span.end <= episode.end_sample
    with serving(PROTOSERVE_MODEL=tmp_path / "bundle") as server:
        (served,) = protoserve.Client(server.url).scan(tmp_path / "new.csv")
        assert server.http.post("/scan", json={}).status_code == 422
    assert (served.time, served.sentence) == (episode.time, episode.sentence)
    assert served.to_svg() == episode.to_svg()


@parametrize_with_checks([Classifier("series", {"model.candidates": 300, "model.prototypes": 60})])
@pytest.mark.release
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)

"""Classes of series that differ in a channel's level, spread or frequency."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from cuda_operators import assert_cuda_implements
from javascript import assert_same_in_node
from support import assert_adds_up

import protoserve
from protoserve_export import export
from protoserve_training import train
from protoserve_training.models.matching import OUTLINE_POINTS, Shapes, likeness

FS, TIMES = 50, np.arange(150) / 50
QUICK = {"model.candidates": 1500, "model.prototypes": 80}
CLASSES = ["upright", "tilted", "shaking", "slow", "fast"]


def motion(label, rng):
    hz = {"slow": 2, "fast": 5}.get(label, 3.2) * rng.uniform(0.97, 1.03)
    wave = np.sin(2 * np.pi * (hz * TIMES + rng.random()))
    return {
        "x": rng.normal(0, 0.6 if label == "shaking" else 0.1, len(TIMES)).tolist(),
        "y": (wave + rng.normal(0, 1, len(TIMES))).tolist(),
        "z": rng.normal(label == "tilted", 0.05, len(TIMES)).tolist(),
    }


def motions(count, seed):
    rng = np.random.default_rng(seed)
    return [motion(label, rng) for label in CLASSES * count], CLASSES * count


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traits")
    train("series", motions(12, 0), folder / "run", overrides=QUICK | {"data.fs": FS})
    export(folder / "run", folder / "bundle")
    return folder / "bundle"


def test_level_spread_and_frequency_are_named_with_a_real_row(bundle):
    model, (rows, labels) = protoserve.load(bundle), motions(4, 1)
    results = model.explain(rows)
    assert np.mean(results.labels == labels) >= 0.95
    _, tilted, shaking, slow, fast = results[:5]
    assert tilted.evidence[0].level["mean"] == pytest.approx(np.mean(rows[1]["z"]), abs=1e-4)
    assert shaking.evidence[0].spread["std"] == pytest.approx(np.std(rows[2]["x"]), abs=1e-4)
    assert slow.evidence[0].frequency["hz"] == pytest.approx(2, abs=0.2)
    assert "x varies by about 0." in shaking.sentence
    assert re.search(r"y repeats about [45]\.\d times a second", fast.sentence)
    row = int(re.search(r"z stays near 1\.0, as in row (\d+)", tilted.sentence)[1])
    assert motions(12, 0)[1][row - 1] == "tilted"
    assert_adds_up(tilted.to_dict())
    assert "z, level" in tilted.to_svg()
    assert results.to_arrow()["evidence"][1][0]["level"].as_py()["mean"] > 0.9


def test_traits_do_not_depend_on_the_company_or_on_a_gap(bundle):
    model, row = protoserve.load(bundle), motions(1, 1)[0][4]
    among = model.explain([row, np.ones((3, 400))])[0]
    assert among.logits == pytest.approx(model.explain([row])[0].logits, abs=1e-3)
    assert among.evidence[0].spans[0].end == len(TIMES)
    row["y"][40:45] = [None] * 5
    with pytest.warns(protoserve.InputWarning, match="gaps"):
        assert model.explain([row])[0].evidence[0].frequency == among.evidence[0].frequency


def test_javascript_gives_the_same_explanations(npm_app, bundle):
    assert_same_in_node(npm_app, bundle, motions(1, 1)[0])


def test_cuda_has_a_kernel_for_all_in_the_graph(bundle):
    assert_cuda_implements(bundle / "model.onnx")


@pytest.mark.parametrize("by_shape", [False, True])
def test_stretches_that_look_different_are_not_similar(by_shape):
    """Both are small beside the data's spread, and they agree at every third sample."""
    times = torch.arange(31)
    own, other = 0.05 * (2 * torch.pi * times / 3).sin(), -0.05 * (2 * torch.pi * times / 3).sin()
    one = torch.zeros(1, dtype=torch.int64)
    shapes = Shapes(own[None, ::3], one + 3, one, one + by_shape > 0, one, one, one + 1, one)
    shapes = shapes._replace(outlines=own[shapes.outline_offsets])
    assert shapes.outlines.shape == (1, OUTLINE_POINTS)
    samples = torch.stack([own, other])[:, None]
    same, different = likeness(samples, torch.ones_like(samples), shapes, one.expand(2, 1))[:, 0]
    assert (same, different) == pytest.approx((1, -1), abs=0.01)


def test_windows_keep_their_level_in_any_unit(tmp_path):
    def write(path, seed):
        rng, times = np.random.default_rng(seed), np.arange(900) / 10
        lying = (times >= 20) & (times < 50)
        volts = 1e-6 * rng.normal(lying, 0.05)
        pd.DataFrame({"time (s)": times, "tilt": volts}).to_csv(path, index=False)

    (data := tmp_path / "data").mkdir()
    for i in range(3):
        write(data / f"{i}.csv", i)
        (data / f"{i}.intervals.csv").write_text("start_s,end_s,label\n20,50,lying")
    train("series-windows", data, tmp_path / "run", overrides=QUICK | {"data.window_s": 3})
    export(tmp_path / "run", tmp_path / "bundle")
    write(tmp_path / "new.csv", 9)
    (episode,) = protoserve.scan(tmp_path / "new.csv", model=tmp_path / "bundle")
    assert (episode.time, episode.duration_s) == pytest.approx((20, 30), abs=1)
    assert episode.evidence[0].level["mean"] == pytest.approx(1e-6, rel=0.2)

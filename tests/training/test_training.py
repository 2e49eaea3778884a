import json
import os
import subprocess
import sys

import generated
import numpy as np
import pytest
import torch
from support import BIN, ROOT, assert_one_line_error, cli, free_port, wait_for

import protoserve
from protoserve.ecg.annotations import LABELS
from protoserve.errors import InputError, UsageError
from protoserve_export import export
from protoserve_training import train
from protoserve_training.ecg.beat_examples import load_ecg
from protoserve_training.kinds import kind_of
from protoserve_training.loop import fit, new_accelerator
from protoserve_training.opening import load_run
from protoserve_training.recipe import Training, load_recipe
from protoserve_training.run import read_run

FLAGS = [f"--set={key}={value}" for key, value in generated.SMALL_SESM.items()]


@pytest.fixture
def reviews(tmp_path):
    return generated.write_data("text", tmp_path)[0]


@pytest.mark.release
def test_a_killed_run_resumes_to_the_very_same_weights(reviews, tmp_path):
    command = [
        "train",
        "text-sesm",
        "--data",
        reviews,
        *FLAGS,
        "--set=training.epochs=30",
        "--set=training.patience=30",
        "--out",
    ]
    with subprocess.Popen(
        [BIN / "protoserve", *command, tmp_path / "killed"], stderr=subprocess.DEVNULL
    ) as process:
        wait_for((tmp_path / "killed" / "resume.safetensors").exists)
        process.kill()
    assert_one_line_error(
        cli("export", tmp_path / "killed", "--out", tmp_path / "bundle"), 1, "not finished"
    )
    assert "Resuming after epoch" in cli(*command, tmp_path / "killed").stderr
    assert cli(*command, tmp_path / "whole").returncode == 0
    resumed, whole = (load_run(tmp_path / name)[2].state_dict() for name in ("killed", "whole"))
    assert all(torch.equal(resumed[name], whole[name]) for name in whole)


@pytest.mark.parametrize("seed", range(4))
def test_locality_does_not_close_the_masks_before_a_small_set_is_learned(reviews, tmp_path, seed):
    settings = {**generated.SMALL_SESM, "training.seed": seed}
    figures = train("text-sesm", reviews, tmp_path / "run", validation=reviews, overrides=settings)
    assert figures["accuracy"] > 0.95


def test_training_stops_early_and_refuses_another_runs_folder(tmp_path):
    reviews = generated.write_csv(tmp_path / "reviews.csv", generated.reviews(600))
    settings = {
        **generated.SMALL_SESM,
        "training.epochs": 40,
        "training.patience": 2,
        "training.accumulate": 2,
    }
    train("text-sesm", reviews, tmp_path / "run", overrides=settings)
    assert len(read_run(tmp_path / "run").outcome.history) < 40
    for folder in (tmp_path / "run", tmp_path):
        with pytest.raises(UsageError, match="--out"):
            train("text-sesm", reviews, folder, overrides={**settings, "training.seed": 1})


def test_a_level_score_stops_training_and_keeps_the_last_of_the_equal_epochs():
    class Falling(torch.nn.Linear):
        def forward(self):
            return self.weight.sum()

    objective, weights = Falling(1, 1), []

    def validate():
        weights.append(objective.weight.item())
        return {"score": 1.0}

    settings = Training(epochs=9, patience=2)
    fit(objective, lambda _: [np.arange(1)], lambda *_: {}, validate, settings, new_accelerator())
    assert len(set(weights)) == 3
    assert objective.weight.item() == weights[-1]


@pytest.mark.release
def test_two_processes_train_one_bundle(reviews, tmp_path):
    launch = [
        BIN / "accelerate",
        "launch",
        "--multi_gpu",
        "--num_processes=2",
        "--main_process_ip=127.0.0.1",
        f"--main_process_port={free_port()}",
    ]
    command = [
        "-m",
        "protoserve",
        "train",
        "text-sesm",
        "--data",
        reviews,
        "--out",
        tmp_path / "run",
        *FLAGS,
    ]
    environment = {
        **os.environ,
        "ACCELERATE_USE_CPU": "true",
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
    }
    done = subprocess.run(
        [*launch, *command], env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert "2 processes" in done.stderr
    export(tmp_path / "run", tmp_path / "bundle")
    assert protoserve.load(tmp_path / "bundle").explain(
        ["great food", "rude staff"]
    ).labels.tolist() == ["good", "bad"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("a b", "x"), ("c", "x")], "two classes"),
        ([("a", "x"), ("b", "")] * 3, "line 3"),
    ],
)
def test_unusable_data_is_named(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        train("text-sesm", generated.write_csv(tmp_path / "a.csv", rows), tmp_path / "run")


@pytest.mark.parametrize(
    "override", [{"training.epoch": 3}, {"model.heads": 0}, {"data.kind": "series"}]
)
def test_a_wrong_recipe_value_is_named(override):
    with pytest.raises(UsageError, match=next(iter(override))):
        load_recipe("text-gaprotonet", override)


@pytest.mark.parametrize(("recipe", "key"), [("ecg", "span"), ("text-sesm", "feature_noise")])
def test_a_setting_that_the_input_cannot_use_is_refused(recipe, key):
    with pytest.raises(UsageError, match=f"model.{key}"):
        load_recipe(recipe, {f"model.{key}": 3})


def test_a_repeated_text_stays_on_one_side_of_the_split(tmp_path):
    dataset = kind_of("text").load(
        load_recipe("text-sesm"),
        generated.write_csv(tmp_path / "a.csv", generated.texts() * 2),
        None,
    )
    train_texts, held = (
        {e.elements.source(i) for i in range(len(e))} for e in (dataset.train, dataset.validation)
    )
    assert len(held) == 16
    assert not train_texts & held


def test_words_start_from_a_glove_file_or_a_pretrained_table(reviews, tmp_path):
    (tmp_path / "glove.txt").write_text("great 1 2 3\nsuperb 4 5 6\n")
    dataset = kind_of("text").load(
        load_recipe("text-sesm", {"model.embeddings": str(tmp_path / "glove.txt")}), reviews, None
    )
    ids = dataset.cutter(["Great superb"]).feed()["elements"][0]
    assert dataset.word_table[ids].tolist() == [[1, 2, 3], [4, 5, 6]]
    encoder = generated.tiny_encoder(tmp_path / "tiny")
    dataset = kind_of("text").load(
        load_recipe("text-sesm", {"model.embeddings": str(encoder)}), reviews, None
    )
    assert dataset.word_table.shape == (21, 32)
    assert dataset.cutter(["great"]).feed()["elements"].tolist() == [[4]]


def test_false_detections_are_learned_as_q_but_never_shown_as_examples(data):
    def training_beats(copies):
        settings = {
            "data.records": ["108", "119"],
            "data.validation_records": ["119"],
            "data.synthetic_records": 0,
            "data.false_beats": copies,
        }
        return load_ecg(load_recipe("ecg", settings), data / "mitdb", None).train

    real, more = training_beats(0), training_beats(2)
    added = more.take(np.arange(len(real), len(more)))
    assert 0 < len(added) < 0.1 * len(real)
    assert set(added.labels) == {LABELS.index("Q")}
    assert set(added.references) == {""}


def test_the_ecg_recipe_trains_on_one_folder_of_records_with_the_shipped_stages(data, tmp_path):
    settings = {
        "data.records": ["106", "119", "209"],
        "data.validation_records": ["119"],
        "data.synthetic_records": 2,
        "training.epochs": 2,
        "training.teachers": 1,
        "training.batch_size": 64,
    }
    assert (
        train("ecg", data / "mitdb", tmp_path / "run", overrides=settings)["classes"]["V"]["f1"]
        > 0.9
    )
    export(tmp_path / "run", tmp_path / "bundle")
    assert set(protoserve.load(tmp_path / "bundle").networks) == {"window", "passage"}
    done = cli(
        "evaluate", tmp_path / "bundle", "--data", data / "mitdb", "--records", "119", "--json"
    )
    assert np.sum(json.loads(done.stdout)["confusion"][:5]) == 1987


@pytest.mark.release
def test_the_gpu_checks_training_half_runs_every_recipe_from_the_source_tree():
    command = [
        sys.executable,
        ROOT / "benchmarks" / "gpu_training.py",
        "--cpu",
        "--float16",
        "--rows=1200",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("examples a second") == 12

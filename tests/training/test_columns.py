"""A table's columns are read by what they are, and one that is left out is named."""

import itertools
import resource

import generated
import numpy as np
import pandas as pd
import pytest
from support import FIXTURES, assert_adds_up, assert_one_line_error, cli, cli_process

import protoserve
from protoserve.errors import InputError, InputWarning
from protoserve.tables.columns import Cells
from protoserve.tables.files import Columns, read_rows
from protoserve_export import export
from protoserve_training import evaluate, train
from protoserve_training.kinds import kind_of
from protoserve_training.recipe import load_recipe

BODIES = ["we was here", "the room", "today", "and the café"]
TICKETS = [
    (subject, body, label)
    for label, words in (("good", generated.GOOD), ("bad", generated.BAD))
    for subject, body in itertools.product(words, BODIES)
]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("columns")
    generated.write_csv(folder / "tickets.csv", TICKETS * 3, ("subject", "body", "label"))
    settings = {"model.encoder": str(generated.shallow_encoder(folder / "encoder"))}
    train("text", folder / "tickets.csv", folder / "run", overrides=settings)
    export(folder / "run", folder / "bundle")
    return folder


def test_a_subject_is_read_with_its_body_and_a_span_names_its_column(home):
    model = protoserve.load(home / "bundle")
    frame = pd.DataFrame({"Body": ["the staff", None], "Subject": ["rude", "we tasty"]})
    results = model.explain(frame)
    assert results.labels.tolist() == ["bad", "good"]
    for row, word in zip(results.to_dicts(inputs=True), ("rude", "tasty"), strict=True):
        assert_adds_up(row)
        span = row["evidence"][0]["spans"][0]
        assert span["name"] == "subject"
        assert word in row["input"]["subject"][span["start"] : span["end"]]
        assert word in row["sentence"]
    alone = model.explain(["we was rude"])[0]
    assert (alone.label, alone.evidence[0].spans[0].name) == ("bad", "body")
    assert ">staff" in results[0].to_svg().replace("the ", "")
    assert ">rude</text>" in results[0].to_svg(), "its piece is named beside its bar"
    assert evaluate(home / "bundle", home / "tickets.csv")["accuracy"] == 1


def test_columns_of_other_names_go_by_their_order_and_a_missing_one_is_named(home, tmp_path):
    generated.write_csv(tmp_path / "a.csv", [("we", "rude"), ("", " "), ("", "great")], "ab")
    generated.write_csv(tmp_path / "b.csv", [("we",)], ["body"])
    score = "score", "--model", home / "bundle", "-o", tmp_path / "out.csv"
    done = cli(*score, tmp_path / "a.csv", "--text-column", "b", "--text-column", "a")
    assert done.returncode == 0, done.stderr
    scored = pd.read_csv(tmp_path / "out.csv")
    assert (list(scored.subject), list(scored.label)) == (["rude", "great"], ["bad", "good"])
    assert_one_line_error(cli(*score, tmp_path / "b.csv"), 1, "'subject'")


def test_a_text_column_that_is_left_out_is_named(tmp_path):
    rows = [("S01", "it came late", "seen by the night shift", "bad")] * 3
    generated.write_csv(tmp_path / "a.csv", rows, ("subject", "text", "notes", "label"))
    with pytest.warns(InputWarning, match=r"column\(s\) 'notes' were not read"):
        read = read_rows(tmp_path / "a.csv", Cells(1, joins=True), Columns(), labelled=True)
    assert read.inputs[0] == "it came late"


def test_an_empty_text_is_named_and_the_rest_is_scored(tmp_path):
    (tmp_path / "a.csv").write_text("id,text\n1,rude\n2,\n3,\u200b\n4,great\n")
    bundle = FIXTURES / "sesm" / "bundle"
    done = cli("score", tmp_path / "a.csv", "--model", bundle, "-o", tmp_path / "out.csv")
    assert (done.returncode, list(pd.read_csv(tmp_path / "out.csv").id)) == (0, [1, 4])
    assert "line 3" in done.stderr
    assert "line 4" in done.stderr


def test_steps_go_by_their_numbers_and_a_subject_is_no_sample(tmp_path):
    names = sorted(f"t{i}" for i in range(12))
    generated.write_csv(tmp_path / "a.csv", [(77, *(n[1:] for n in names))], ("subject", *names))
    with pytest.warns(InputWarning, match="'subject'"):
        read = read_rows(tmp_path / "a.csv", Cells(0), Columns(), labelled=False)
    assert read.inputs == [list(range(12))]


def smooth(count, seed):
    """Bumps on a baseline that changes by less than the third decimal."""
    rng, times = np.random.default_rng(seed), np.arange(60)
    bumps = np.exp(-(((times - rng.uniform(25, 35, (count, 1))) / 4) ** 2))
    signs = np.resize([1, -1], (count, 1))
    frame = pd.DataFrame(signs * bumps + rng.normal(0, 0.001, bumps.shape).cumsum(axis=1))
    frame.columns = ["".join(pair) for pair in itertools.product("uvwxyz", "abcdefghij")]
    return frame.assign(label=np.where(signs[:, 0] > 0, "peak", "dip"))


def test_named_steps_are_found_in_any_order_and_rounding_is_no_stuck_sensor(tmp_path):
    train("series", smooth(60, 0), tmp_path / "run", overrides={"model.candidates": 300})
    export(tmp_path / "run", tmp_path / "bundle")
    model, test = protoserve.load(tmp_path / "bundle"), smooth(40, 1)
    plain, rounded = model.explain(test), model.explain(test.round(3).iloc[:, ::-1])
    assert rounded.labels.tolist() == list(test.label)
    assert rounded.familiarity == pytest.approx(plain.familiarity, abs=0.02)
    stuck = test.drop(columns="label").to_numpy().copy()
    stuck[:, 40:] = stuck[:, 40:41]
    assert all(one.unfamiliar for one in model.explain(stuck))
    with pytest.raises(InputError, match="lacks the column 'ua'"):
        model.explain(test.drop(columns="ua"))


def test_a_series_with_none_of_the_usual_equal_samples_is_less_plain():
    rng = np.random.default_rng(0)
    coarse = list(rng.normal(size=(60, 300)).round())
    cut = kind_of("stretches").load(load_recipe("series"), (coarse, ["a", "b"] * 30), None).cutter
    usual, fine = cut.spec.plainness(cut([coarse[0], rng.normal(0, coarse[0].std(), 300)]))
    assert fine < 0.5 < usual


@pytest.mark.release
def test_a_full_disk_ends_training_with_one_line_and_it_then_resumes(tmp_path):
    def with_little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    data = generated.write_csv(tmp_path / "a.csv", generated.texts(40))
    command = "train", "text-sesm", "--data", data, "-o", tmp_path / "run"
    done = cli_process(*command, "--set", "training.epochs=1", preexec_fn=with_little_room)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "Free some space" in done.stderr.splitlines()[-1]
    assert train("text-sesm", data, tmp_path / "run", overrides={"training.epochs": 1})

import csv
import json
import os
import pty
import select
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import wfdb
from support import BIN, FIXTURES, ROOT, assert_adds_up, assert_one_line_error, cli

import protoserve
from protoserve._core.device import gpu_count

TEXT_MODEL = ["--model", FIXTURES / "sesm" / "bundle"]


@pytest.fixture
def own_record(data, tmp_path):
    for path in data.glob("mitdb/119.*"):
        shutil.copyfile(path, tmp_path / path.name)
    return tmp_path / "119"


def test_every_format_holds_the_librarys_beats(own_record, tmp_path):
    beats = protoserve.ecg.score(own_record)
    for suffix in ("jsonl", "csv", "parquet", "ann"):
        done = cli("score", own_record, "-o", tmp_path / f"out.{suffix}")
        assert (done.returncode, done.stdout) == (0, "")
        assert "leads MLII and V1" in done.stderr
    rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert_adds_up(rows[0])
    assert rows[0] == beats[0].to_dict()
    marks = wfdb.rdann(str(tmp_path / "out"), "ann")
    assert marks.fs == 360
    annotated = pd.DataFrame({"sample": marks.sample, "label": marks.symbol}).query("label != '+'")
    for table in (
        pd.DataFrame(rows),
        pd.read_csv(tmp_path / "out.csv"),
        pd.read_parquet(tmp_path / "out.parquet"),
        annotated,
    ):
        assert table["sample"].tolist() == beats.samples.tolist()
        assert table["label"].tolist() == beats.labels.tolist()


def test_annotations_survive_a_long_gap(record, tmp_path):
    signal = record("101", 200)
    signal[7200:50_000] = np.nan
    np.save(tmp_path / "gap.npy", signal)
    assert (
        cli("score", tmp_path / "gap.npy", "--fs", 360, "-o", tmp_path / "gap.ann").returncode == 0
    )
    marks, beats = (
        wfdb.rdann(str(tmp_path / "gap"), "ann"),
        protoserve.ecg.score_blocks(signal, 360),
    )
    noise = np.array(marks.symbol) == "~"
    assert marks.sample[~noise].tolist() == [sample for block in beats for sample in block.samples]
    summary = protoserve.ecg.score(signal, 360).summary
    assert marks.subtype[noise].tolist() == [-1, 0] * len(summary["unreadable"])
    assert marks.sample[noise][:2] == pytest.approx([7200, 50_000], abs=360)


def test_own_beats_come_from_annotations_or_a_table(own_record, tmp_path):
    (tmp_path / "peaks.csv").write_text("time,sample\n1,309\n2,503\n3,977\n")
    for beats, count in [("atr", 1987), (tmp_path / "peaks.csv", 3)]:
        rows = cli("score", own_record, "--beats", beats).stdout.splitlines()
        assert (len(rows), json.loads(rows[0])["sample"]) == (count, 309)


def test_a_pipe_gets_beats_before_it_closes(record):
    command = [BIN / "protoserve", "score", "-", "--fs", "360"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write("".join(f"{value}\n" for value in record("119", 15)).encode())
        process.stdin.flush()
        assert select.select([process.stdout], [], [], 60)[0]
        out, _ = process.communicate()
    assert [json.loads(line)["sample"] for line in out.splitlines()] == protoserve.ecg.score(
        record("119", 15), 360
    ).samples.tolist()


@pytest.mark.parametrize("mistake", ["missing", "lead", "newer", "cuda", "suffix"])
def test_a_mistake_gets_one_line_and_leaves_no_output(own_record, tmp_path, mistake):
    signal, out = own_record.with_suffix(".dat"), tmp_path / "out" / "beats.csv"
    options, status = [], 1
    words = {
        "lead": "MLII, V1",
        "newer": "Upgrade",
        "suffix": ".parquet",
    }.get(mistake, mistake)
    match mistake:
        case "missing":
            signal.unlink()
        case "lead":
            options = ["--lead", "V9"]
        case "newer":
            manifest = (
                shutil.copytree(ROOT / "protoserve/models/ecg", tmp_path / "next") / "manifest.json"
            )
            manifest.write_text('{"format_version": 99}')
            options = ["--model", tmp_path / "next"]
        case "cuda":
            options = ["--device", f"cuda:{gpu_count()}"]
        case "suffix":
            out, status = out.with_suffix(".xlsx"), 2
    assert_one_line_error(cli("score", own_record, "-o", out, *options), status, words)
    assert not list(tmp_path.glob("out/*"))


def test_rows_keep_their_order_and_ids_and_never_become_formulas(tmp_path):
    texts = ["=1+1 great", "the food was awful " * 20, "@SUM(A1)", "-x", "+y", "tasty"]
    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [("id", "text"), *zip(["=z", "007", "-3", "c", "b", "a"], texts, strict=True)]
        )
    done = cli("score", tmp_path / "in.csv", *TEXT_MODEL, "-o", tmp_path / "out.csv")
    assert "line 3" in done.stderr
    table = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert table["id"].tolist() == ["'=z", "007", "-3", "c", "b", "a"]
    assert table["text"].tolist() == [text if text[0] == "t" else f"'{text}" for text in texts]
    assert table["truncated"].tolist() == ["False", "True", *["False"] * 4]


def test_an_empty_text_is_named_by_its_line_and_the_rest_are_scored(tmp_path):
    (tmp_path / "in.csv").write_text("id,text\n1,great\n2,\n")
    done = cli("score", tmp_path / "in.csv", *TEXT_MODEL)
    assert_one_line_error(done, 0, "line 3", "empty")
    assert [json.loads(line)["id"] for line in done.stdout.splitlines()] == ["1"]


def test_a_terminal_gets_a_table_with_marked_words(tmp_path):
    (tmp_path / "in.txt").write_text("the [red]food \x1b[2J was awful\n")
    ours, theirs = pty.openpty()
    environment = {**os.environ, "COLUMNS": "200", "TERM": "xterm"}
    subprocess.run(
        [BIN / "protoserve", "score", tmp_path / "in.txt", *TEXT_MODEL],
        stdout=theirs,
        env=environment,
        check=True,
    )
    shown = os.read(ours, 1 << 16).decode()
    assert "\x1b[1;4" in shown
    assert "rather than" in shown
    assert "\x1b[2J" not in shown


def test_inspect_prints_the_card_and_the_prototypes():
    shown = cli("inspect", "ecg").stdout
    for words in ("no medical device", "Moody", "h0-p0", "no alarm"):
        assert words in shown

import os
import secrets
import shutil
import subprocess
import tempfile

import duckdb
import generated
import numpy as np
import pandas as pd
import psutil
import pytest
from isolated import run_isolated
from support import BIN, FIXTURES, assert_one_line_error, cli, wait_for

import protoserve
from protoserve.batch import receipts
from protoserve.batch.cluster import share_out
from protoserve.batch.receipts import Receipt


@pytest.fixture
def archive(tmp_path, record):
    for name, number in [("a/night", "119"), ("b/night", "101"), ("day", "209")]:
        (path := tmp_path / "in" / f"{name}.npy").parent.mkdir(parents=True, exist_ok=True)
        np.save(path, record(number, 60))
    return tmp_path / "in"


def results(folder):
    return {
        str(path.relative_to(folder)): pd.read_parquet(path)[["sample", "label"]].to_dict()
        for path in folder.rglob("*.parquet")
    }


def test_a_bad_file_is_named_and_the_rest_go_on(archive, tmp_path):
    (archive / "=broken.edf").write_bytes(b"nothing")
    done = cli("score", ".", "--fs", 360, "-o", f"{tmp_path}/out/", cwd=archive)
    assert done.returncode == 1
    assert "=broken.edf" in done.stderr
    assert sorted(results(tmp_path / "out")) == [
        "a/night.parquet",
        "b/night.parquet",
        "day.parquet",
    ]
    summary = pd.read_csv(tmp_path / "out" / "summary.csv").set_index("recording")
    assert summary["error"].notna().to_dict() == {
        "'=broken": True,
        "a/night": False,
        "b/night": False,
        "day": False,
    }
    assert summary.loc["a/night", "counts_V"] > 5


def test_a_result_is_made_again_only_if_its_input_or_options_changed(archive, record):
    command = ["score", archive, "--fs", 360, "-o", f"{archive}/out/"]
    assert "3 scored, 0 already" in cli(*command).stderr
    np.save(archive / "day.npy", record("209", 30))
    assert "1 scored, 2 already" in cli(*command).stderr
    assert "3 scored, 0 already" in cli(*command, "--top", 1).stderr


def test_recordings_that_share_a_name_keep_their_own_results(archive, tmp_path):
    assert (
        cli(
            "score",
            archive / "a/night.npy",
            archive / "b/night.npy",
            "--fs",
            360,
            "-o",
            f"{tmp_path}/out/",
        ).returncode
        == 0
    )
    first, second = results(tmp_path / "out").values()
    assert first != second


@pytest.mark.release
def test_a_second_run_after_a_kill_does_only_what_is_left(data, tmp_path):
    command = ["score", data / "mitdb", "--lead", "1", "-o", f"{tmp_path}/out/"]
    with subprocess.Popen([BIN / "protoserve", *command]) as process:
        wait_for(lambda: len(list(tmp_path.glob("out/.protoserve/*.json"))) > 3)
        process.kill()
    finished = {
        tmp_path / "out" / receipt.stem for receipt in tmp_path.glob("out/.protoserve/[0-9]*.json")
    }
    stamps = {path: path.stat().st_mtime_ns for path in finished}
    assert len(finished) < 48
    assert all(len(pd.read_parquet(path)) > 1400 for path in tmp_path.glob("out/[0-9]*.parquet"))
    assert cli(*command).returncode == 0
    assert len(pd.read_csv(tmp_path / "out" / "summary.csv")) == 48
    assert stamps == {path: path.stat().st_mtime_ns for path in finished}


@pytest.mark.parametrize("address", ["", "local"])
def test_no_ray_is_started_for_the_user(archive, tmp_path, address):
    script = "protoserve score in --fs 360 -o out/ --engine ray"
    assert_one_line_error(run_isolated(script, tmp_path, RAY_ADDRESS=address), 2, "RAY_ADDRESS")


@pytest.mark.release
def test_ray_gives_the_same_results_on_a_cluster_that_is_half_taken(archive, tmp_path):
    (archive / "a/night.corrections.csv").write_text("action,sample,end\nunreadable,0,3600\n")
    (tmp_path / "texts").mkdir()
    generated.write_csv(tmp_path / "texts/a.csv", generated.texts(20))
    script = f"""
        export RAY_AUTH_MODE=token RAY_AUTH_TOKEN={secrets.token_hex()}
        ray start --head --node-ip-address 127.0.0.1 --port 6379 --include-dashboard false \\
            --disable-usage-stats --num-cpus 2 --object-store-memory 100000000
        python -c "import ray; ray.init(); A = ray.remote(num_cpus=1)(type('A', (), {{}})); \\
ray.get(A.options(name='other', lifetime='detached').remote().__ray_ready__.remote())"
        for engine in local ray; do
            protoserve score in --fs 360 --corrections in -o $engine/ --engine $engine
        done
        protoserve score texts --model {FIXTURES / "sesm/bundle"} -o explained/ --engine ray
    """
    with tempfile.TemporaryDirectory() as short:  # its sockets' paths have a limit
        done = run_isolated(script, tmp_path, RAY_ADDRESS="127.0.0.1:6379", RAY_TMPDIR=short)
    assert done.returncode == 0, done.stderr
    assert len(pd.read_parquet(tmp_path / "explained/a.parquet")) == 20
    assert pd.read_csv(tmp_path / "ray/summary.csv")["corrections"].tolist() == [1, 0, 0]
    assert len(results(tmp_path / "ray")) == 3
    assert results(tmp_path / "ray") == results(tmp_path / "local")
    assert (tmp_path / "ray" / "summary.csv").read_text() == (
        tmp_path / "local" / "summary.csv"
    ).read_text()


@pytest.mark.parametrize("later_s", [0, 60])
def test_another_input_of_the_same_name_never_gets_or_replaces_a_result(archive, tmp_path, later_s):
    first, second, out = archive / "a/night.npy", archive / "b/night.npy", f"{tmp_path}/out/"
    os.utime(first, (1000, 1000))
    os.utime(second, (1000, 1000 + later_s))
    assert cli("score", first, "--fs", 360, "-o", out).returncode == 0
    before = results(tmp_path / "out")
    assert_one_line_error(cli("score", second, "--fs", 360, "-o", out), 2, str(first), str(second))
    assert results(tmp_path / "out") == before
    (tmp_path / "out/night.parquet").unlink()
    assert "1 scored" in cli("score", second, "--fs", 360, "-o", out).stderr


def test_a_change_that_keeps_the_size_and_the_stamp_is_noticed(archive, record):
    command = ["score", archive / "day.npy", "--fs", 360, "-o", f"{archive}/out/"]
    for name in ("119", "101"):
        np.save(archive / "day.npy", record(name, 60))
        os.utime(archive / "day.npy", (1000, 1000))
        assert "1 scored" in cli(*command).stderr


def test_a_moved_archive_is_done_and_may_change_afterwards(archive, tmp_path, record):
    options = ["--fs", 360, "-o", f"{tmp_path}/out/"]
    cli("score", archive, *options)
    moved = archive.rename(tmp_path / "moved")
    assert "0 scored, 3 already" in cli("score", moved, *options).stderr
    np.save(moved / "day.npy", record("209", 30))
    assert "1 scored, 2 already" in cli("score", moved, *options).stderr


def test_a_new_version_of_the_package_scores_again(tmp_path, monkeypatch):
    for name in ("in.npy", "out.csv"):
        (tmp_path / name).write_text(name)
    receipt = Receipt(tmp_path, "out.csv", [tmp_path / "in.npy"])
    receipt.write(receipt.describe({}), {"beats": 1})
    assert receipt.finished({}) == {"beats": 1}
    monkeypatch.setattr(receipts, "__version__", "99")
    assert receipt.finished({}) is None


def test_a_folder_of_format_1_results_takes_its_own_input_and_no_other(tmp_path):
    shutil.copytree(FIXTURES / "archive", tmp_path, dirs_exist_ok=True)
    np.save(tmp_path / "night.npy", -np.load(tmp_path / "in/night.npy"))
    options = ["--fs", 360, "-o", "out/"]
    assert_one_line_error(cli("score", "night.npy", *options, cwd=tmp_path), 2, "in/night.npy")
    (tmp_path / "in").rename(tmp_path / "moved")
    assert "1 scored" in cli("score", "moved", *options, cwd=tmp_path).stderr


def test_texts_of_the_same_name_keep_their_result_too(tmp_path):
    for name, status in (("great", 0), ("awful", 2), ("great", 0)):
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "a.txt").write_text(name)
        done = cli("score", name, "--model", FIXTURES / "sesm/bundle", "-o", "out/", cwd=tmp_path)
        assert done.returncode == status


def test_a_killed_worker_loses_only_its_own_recording(tmp_path, record):
    (folder := tmp_path / "in").mkdir()
    for i in range(8):
        np.save(folder / f"{i}.npy", np.tile(record("119").astype("f4"), 3))
    command = [BIN / "protoserve", "score", folder, "--fs", "360", "-o", f"{tmp_path}/out/"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: psutil.Process(process.pid).children())[0].kill()
        assert "7 scored, 0 already done, 1 failed" in process.stderr.read()
    assert "1 scored, 7 already done" in cli(*command[1:]).stderr


def test_a_name_that_is_not_utf8_is_scored_and_the_results_load_as_one_table(tmp_path, record):
    (tmp_path / "in" / "ward").mkdir(parents=True)
    for name in (os.fsdecode(b"caf\xe9.csv"), os.fsdecode(b"caf\xe8.csv"), "ward/b.csv"):
        np.savetxt(tmp_path / "in" / name, record("119", 20))
    assert cli("score", tmp_path / "in", "--fs", 360, "-o", f"{tmp_path}/out/").returncode == 0
    files = sorted((tmp_path / "out").rglob("*.parquet"))
    names = {"caf\ufffd", "caf\ufffd-2", "ward/b"}
    assert {pd.read_parquet(path).recording[0] for path in files} == names
    rows = duckdb.sql(f"select distinct recording from '{tmp_path}/out/**/*.parquet'").fetchall()
    assert {name for (name,) in rows} == names
    assert "caf\\udce9.csv" in (tmp_path / "out" / "summary.csv").read_text()


def test_an_archive_of_texts_resumes(tmp_path):
    (tmp_path / "in").mkdir()
    for i in range(3):
        generated.write_csv(tmp_path / "in" / f"{i}.csv", generated.texts(20, i))
    bundle = FIXTURES / "sesm" / "bundle"
    command = ["score", tmp_path / "in", "--model", bundle, "-o", f"{tmp_path}/out/"]
    assert "3 scored" in cli(*command).stderr
    (tmp_path / "out" / "1.parquet").unlink()
    assert "1 scored, 2 already done" in cli(*command).stderr
    counts = duckdb.sql(f"select count(*) from '{tmp_path}/out/**/*.parquet' group by recording")
    assert counts.fetchall() == [(20,)] * 3


def test_on_ray_each_actor_takes_one_gpu_and_calls_it_the_first():
    assert share_out("cuda:1", {"CPU": 8, "GPU": 2}) == (2, 1, "cuda:0")
    assert share_out("auto", {"CPU": 8}) == share_out("cpu", {"CPU": 8, "GPU": 2}) == (8, 0, "cpu")


def test_the_summary_has_every_run_and_joins_with_the_beats(archive, tmp_path):
    shutil.copytree(FIXTURES / "archive/out", tmp_path / "out")
    (archive / "broken.edf").write_bytes(b"nothing")
    (archive / "a/night.npy").rename(archive / "a/first.npy")
    for name in ("a", "broken.edf", "day.npy"):
        cli("score", archive / name, "--fs", 360, "-o", f"{tmp_path}/out/")
    summary = pd.read_csv(tmp_path / "out/summary.csv").set_index("recording")
    assert summary["error"].notna().to_dict() == {
        "broken": True,
        "day": False,
        "first": False,
        "night": False,
    }
    assert summary.loc["night", "source"] == "in/night.npy"
    beats = pd.read_parquet([tmp_path / "out/day.parquet", tmp_path / "out/first.parquet"])
    assert beats.groupby("recording").size().to_dict() == summary.beats[["day", "first"]].to_dict()


def test_an_input_that_changes_and_fails_loses_its_old_result(archive, tmp_path):
    command = ["score", archive / "day.npy", "-o", f"{tmp_path}/out/"]
    cli(*command, "--fs", 360)
    assert cli(*command).returncode == 1
    assert list(results(tmp_path / "out")) == ["day.parquet"]
    (archive / "day.npy").write_bytes(b"nothing")
    assert cli(*command, "--fs", 360).returncode == 1
    assert results(tmp_path / "out") == {}
    (row,) = pd.read_csv(tmp_path / "out/summary.csv").to_dict("records")
    assert "day.npy" in row["error"]
    assert "beats" not in row


@pytest.mark.parametrize("name", ["day.csv", "summary.csv"])
@pytest.mark.parametrize("edited", [False, True])
def test_a_file_that_we_did_not_write_is_replaced_only_when_asked(archive, tmp_path, name, edited):
    command = ["score", archive / "day.npy", "--fs", 360, "-o", tmp_path, "--format", "csv"]
    theirs = b"0.1\n0.2\n"
    if edited:
        cli(*command)
        theirs = (tmp_path / name).read_bytes().replace(b"0", b"1", 1)
    (tmp_path / name).write_bytes(theirs)
    assert_one_line_error(cli(*command), 2, name, "--overwrite")
    assert (tmp_path / name).read_bytes() == theirs
    assert cli(*command, "--overwrite").returncode == 0
    assert (tmp_path / name).read_bytes() != theirs


@pytest.mark.release
def test_short_files_that_share_steps_get_the_results_that_they_get_alone(tmp_path, record):
    signal, folder = record("208", 600), tmp_path / "in"
    folder.mkdir()
    for i in range(24):
        piece = signal[i * 7000 :][: 2000 + 900 * i]
        leads = {"II": piece, "V1": -np.roll(piece, 2)} if i % 5 == 0 else {"II": piece}
        pd.DataFrame(leads).to_csv(folder / f"{i}.csv", index=False)
    (folder / "7.csv").write_bytes(b"broken")
    result = cli("score", folder, "--fs", 360, "-o", f"{tmp_path / 'out'}/")
    assert "23 scored, 0 already done, 1 failed" in result.stderr
    for i in set(range(24)) - {7}:
        alone = protoserve.ecg.score(folder / f"{i}.csv", 360)
        shared = pd.read_parquet(tmp_path / "out" / f"{i}.parquet")
        assert shared["sample"].tolist() == alone.samples.tolist()
        assert shared["label"].tolist() == alone.labels.tolist()
        assert set(shared["recording"]) == {str(i)}
        for ours, theirs in zip(shared["evidence"], alone.to_pandas()["evidence"], strict=True):
            assert [one["lead"] for one in ours] == [one["lead"] for one in theirs]

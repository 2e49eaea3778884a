import shutil

import numpy as np
import pytest
import wfdb
from support import FIXTURES, assert_one_line_error, cli, cli_process


@pytest.fixture
def folder(data, record, tmp_path):
    (tmp_path / "in").mkdir()
    for path in data.glob("mitdb/119.*"):
        shutil.copyfile(path, tmp_path / "in" / path.name)
    shutil.copyfile(tmp_path / "in/119.atr", tmp_path / "in/119.qrs")
    (tmp_path / "link.ann").symlink_to(tmp_path / "in/119.atr")
    (tmp_path / "signal.csv").symlink_to(tmp_path / "in/119.dat")
    (tmp_path / "peaks.csv").write_text("sample\n309\n503\n")
    for name in ("one", "texts"):
        (tmp_path / name).mkdir()
    np.savetxt(tmp_path / "one/night.csv", record("119", 20), "%.3f")
    (tmp_path / "texts/a.csv").write_text("text\ngreat\n")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "arguments",
    [
        "in/119.hea --beats atr -o in/119.atr",
        "in/119 -o in/119.atr",
        "in -o in/119.atr",
        "in/119 -o link.ann",
        "in/119 -o signal.csv",
        "in/119.dat --beats qrs -o in/119.qrs",
        "in --beats qrs -o in/ --format qrs",
        "in -o in/ --format atr",
        "in/119 --beats peaks.csv -o peaks.csv",
        "one --fs 360 -o one/night.csv",
        "one --fs 360 -o one/ --format csv",
        "- --fs 360 -o one/night.csv",
        "texts --model TEXT -o texts/a.csv",
        "texts --model TEXT -o texts/ --format csv",
    ],
)
def test_no_output_replaces_an_input_or_reference_annotations(folder, arguments):
    before = contents(folder)
    words = [FIXTURES / "sesm/bundle" if word == "TEXT" else word for word in arguments.split()]
    with (folder / "one/night.csv").open() as piped:
        assert_one_line_error(
            cli_process("score", *words, cwd=folder, stdin=piped), 2, "overwritten"
        )
    assert contents(folder) == before


def test_our_own_annotations_are_replaced_until_someone_edits_them(folder):
    (ours := folder / "in/119.atr").unlink()
    for _ in range(2):
        assert cli("score", folder / "in/119", "-o", ours).returncode == 0
    marks = wfdb.rdann(str(folder / "in/119"), "atr")
    assert (marks.fs, marks.sample[0] > 0) == (360, True)
    ours.write_bytes(ours.read_bytes()[:-4] + b"\0\0")
    assert cli("score", folder / "in/119", "-o", ours).returncode == 2

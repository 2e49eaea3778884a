import csv

import numpy as np
import pytest
import wfdb
from hearts import scored
from support import cli


@pytest.fixture
def file(eventful, tmp_path):
    np.save(tmp_path / "x.npy", np.tile(eventful, 7))
    return tmp_path / "x.npy"


def test_the_terminal_leads_with_the_verdict_and_lists_every_dangerous_episode(file):
    lines = cli("score", file, "--fs", 360, "-o", file.with_suffix(".parquet")).stderr.splitlines()
    dangerous = [one for one in scored(file).episodes if one.label in ("VF", "VT")]
    assert "verdict: other" in lines[0]
    assert lines[0].endswith("VF found; VT found; not examined: ST, QT, conduction")
    assert lines[2].startswith("  VF: 7 episodes")
    assert sum(line.startswith("    ") for line in lines) == len(dangerous) >= 14


def test_an_archive_names_its_dangerous_recordings_and_counts_their_episodes(file, tmp_path):
    assert "VF found" in cli("score", file, "--fs", 360, "-o", f"{tmp_path}/out/").stderr
    (row,) = csv.DictReader((tmp_path / "out" / "summary.csv").read_text().splitlines())
    assert (row["verdict"], row["episodes_VF"], row["episodes_AF"]) == ("other", "7", "0")
    assert float(row["seconds_VF"]) == pytest.approx(140, abs=20)


def test_wfdb_reads_the_episodes_as_rhythm_annotations(file):
    cli("score", file, "--fs", 360, "-o", file.with_suffix(".ann"))
    marks = wfdb.rdann(str(file.with_suffix("")), "ann")
    onsets = [
        at / 360 for at, note in zip(marks.sample, marks.aux_note, strict=True) if note == "(VF"
    ]
    assert onsets == pytest.approx(
        [one.time for one in scored(file).episodes if one.label == "VF"], abs=0.01
    )
    assert marks.symbol.count("[") == marks.symbol.count("]") == 7
    assert {"(VT", "(N"} <= set(marks.aux_note)

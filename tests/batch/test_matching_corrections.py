from pathlib import Path

import pytest

from protoserve.batch.corrections import match_corrections
from protoserve.errors import InputWarning, UsageError

BEDS = [Path("ward/bed1/ecg.csv"), Path("ward/bed2/ecg.csv")]


@pytest.fixture
def lay(tmp_path, monkeypatch):
    def lay(*names):
        for path in map(Path, names):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("1\n2\n")

    monkeypatch.chdir(tmp_path)
    lay(*BEDS)
    return lay


@pytest.mark.parametrize("top", ["ward", "fixes"])
def test_a_file_in_a_subfolder_goes_to_that_folders_recording_alone(lay, top):
    lay(file := Path(top, "bed1/ecg.corrections.csv"))
    assert match_corrections(BEDS, Path(top)) == {BEDS[0]: file}


def test_a_file_that_fits_two_recordings_is_refused(lay):
    lay(file := Path("fixes/ecg.corrections.csv"))
    assert match_corrections(BEDS[:1], Path("fixes")) == {BEDS[0]: file}
    for given in (file, file.parent):
        with pytest.raises(UsageError, match=r"ecg\.corrections\.csv"):
            match_corrections(BEDS, given)


def test_two_files_for_one_recording_are_refused(lay):
    lay("fixes/ecg.corrections.csv", "fixes/bed1/ecg.corrections.csv")
    with pytest.raises(UsageError, match="both fit"):
        match_corrections(BEDS[:1], Path("fixes"))


@pytest.mark.parametrize(
    "file", ["ward/bed1/ecg.corrections.csv", "a/ekg.corrections.csv", "a/ecg.corrections (1).csv"]
)
def test_a_file_that_fits_no_recording_is_named(lay, file):
    lay(file)
    with pytest.warns(InputWarning, match="fits none"):
        assert match_corrections(BEDS[1:], Path(file).parent) == {}

import datetime

import edfio
import numpy as np
import pandas as pd
import pytest
import wfdb
from support import assert_one_line_error, cli

from protoserve.signals.formats import open_recording

WAVE = np.sin(np.arange(2000) / 9)


def height_mv(recording):
    return recording.millivolts and pytest.approx(
        np.ptp(recording.whole()) * recording.millivolts, rel=0.01
    )


def test_wfdb_gives_its_start_and_units_unless_it_is_uncalibrated(tmp_path):
    began = datetime.datetime(2024, 3, 1, 8, 30)
    signal = 500 * WAVE[:, None]
    wfdb.wrsamp(
        "a", 200, ["uV"], ["II"], signal, fmt=["16"], base_datetime=began, write_dir=tmp_path
    )
    recording = open_recording(tmp_path / "a")
    assert (recording.clock.start, height_mv(recording)) == ("2024-03-01T08:30:00", 1)
    (tmp_path / "a.hea").write_text("a 1 200 2000\na.dat 16 0 16 0 0 0 0 II\n")
    recording = open_recording(tmp_path / "a")
    assert (recording.clock.start, recording.millivolts) == (None, None)


@pytest.mark.parametrize(
    ("date", "time", "start"),
    [
        (datetime.date(2024, 3, 1), datetime.time(8, 30), "2024-03-01T08:30:00"),
        (None, datetime.time(8, 30), "08:30:00"),
        (None, None, None),
    ],
)
def test_edf_gives_what_anonymising_has_left(tmp_path, date, time, start):
    signal = edfio.EdfSignal(700 * WAVE, 200, label="ECG", physical_dimension="uV")
    edfio.Edf([signal], recording=edfio.Recording(startdate=date), starttime=time).write(
        tmp_path / "a.edf"
    )
    recording = open_recording(tmp_path / "a.edf")
    assert (recording.clock.start, height_mv(recording)) == (start, 1.4)


@pytest.mark.parametrize(
    ("first", "form", "name", "start", "height"),
    [
        (
            "2024-03-01 08:30+02:00",
            "%Y-%m-%dT%H:%M:%S.%f%z",
            "ECG (mV)",
            "2024-03-01T08:30:00+02:00",
            2,
        ),
        ("2024-03-01 08:30", "%H:%M:%S.%f", "ecg_uV", "08:30:00", 0.002),
        ("2024-03-01", "%H:%M:%S.%f", "V", None, None),
    ],
)
def test_a_table_gives_its_first_time_of_day_and_its_columns_unit(
    tmp_path, first, form, name, start, height
):
    times = pd.date_range(first, periods=len(WAVE), freq="5ms")
    pd.DataFrame({"time": times.strftime(form), name: WAVE}).to_csv(tmp_path / "a.csv", index=False)
    recording = open_recording(tmp_path / "a.csv")
    assert (recording.clock.start, height_mv(recording)) == (start, height)
    pd.DataFrame({"time": times, name: WAVE}).to_parquet(tmp_path / "a.parquet")
    assert open_recording(tmp_path / "a.parquet").clock.start == times[0].isoformat()


def test_a_start_that_could_be_two_dates_is_refused(data):
    done = cli("score", data / "mitdb" / "119", "--start", "01/02/2024 08:30")
    assert_one_line_error(done, 2, "2025-03-01T08:30")

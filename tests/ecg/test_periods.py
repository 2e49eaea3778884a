import pandas as pd
import pytest
from support import assert_one_line_error, cli

import protoserve
from protoserve.signals.clock import Clock
from protoserve.signals.events import read_events


def table(data, tmp_path, name, *options):
    out = tmp_path / "windows.csv"
    done = cli("score", data / "mitdb" / name, "--table", "windows", *options, "-o", out)
    assert done.returncode == 0, done.stderr
    return pd.read_csv(out)


def test_windows_cover_the_recording_and_count_each_beat_once(data, tmp_path):
    windows = table(data, tmp_path, "119", "--window", 120)
    summary = protoserve.ecg.score(data / "mitdb" / "119").summary
    assert list(windows.start_s[:2]) == [0, 120]
    assert windows.end_s.iloc[-1] == pytest.approx(summary["duration_s"], abs=0.01)
    assert windows.beats.sum() == sum(summary["counts"].values())
    assert windows.V.sum() == summary["counts"]["V"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.release
def test_an_events_figures_are_neurokits_on_its_beats(data, tmp_path):
    import neurokit2

    (tmp_path / "events.tsv").write_text(
        "onset\tduration\ttrial_type\n60\t300\trest\n9000\t9\tlate\n"
    )
    rest, late = table(data, tmp_path, "115", "--events", tmp_path / "events.tsv").itertuples()
    beats = protoserve.ecg.score(data / "mitdb" / "115")
    inside = beats.table("intervals").query(
        "normal and 60 <= time - interval_ms / 1000 and time < 360"
    )
    intervals = {"RRI": inside.interval_ms.to_numpy(), "RRI_Time": inside.time.to_numpy()}
    shape = neurokit2.hrv_nonlinear(intervals).iloc[0]
    bands = neurokit2.hrv_frequency(intervals, normalize=False).iloc[0]
    assert rest.event == "rest"
    assert [rest.sd1_ms, rest.sd2_ms] == pytest.approx([shape.HRV_SD1, shape.HRV_SD2], rel=0.02)
    assert rest.lf_hf == pytest.approx(bands.HRV_LFHF, rel=0.2)
    assert rest.heart_rate == pytest.approx(60_000 / inside.interval_ms.mean(), abs=0.2)
    assert late.analysable_s == 0
    assert pd.isna([late.beats, late.S, late.V]).all()


def test_an_event_that_ends_before_it_starts_is_named(data, tmp_path):
    (tmp_path / "events.csv").write_text("start,end\n0,60\n90,30\n")
    options = "--table", "windows", "--events", tmp_path / "events.csv"
    done = cli("score", data / "mitdb" / "115", *options, "-o", tmp_path / "out.csv")
    assert_one_line_error(done, 1, "events.csv", "3", "ends before")
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(
    "text",
    [
        'start,end\n0,"1,200"\n300.5,600',
        "start;end\n0;1.200\n300,5;600",
        "start,end\n0e+00,1.2e+03\n3.005e+02,6e+02",
        "start;end\n0:00:00;0:20:00\n0:05:00,5;0:10:00",
    ],
)
def test_events_mean_the_same_however_their_times_are_written(tmp_path, text):
    (tmp_path / "events.csv").write_text(text)
    periods = read_events(tmp_path / "events.csv", Clock(), 1800)
    assert [period[:2] for period in periods] == [(0, 1200), (300.5, 600)]

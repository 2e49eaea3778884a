"""A recording has one clock: readers fill it, and events, --between and the report ask it."""

import datetime
import gzip
import json
import warnings

import mne
import numpy as np
import openpyxl
import pandas as pd
import pytest
import quickjs
import scipy.io
from hearts import FS, scored
from support import cli

from protoserve.errors import InputError, InputWarning
from protoserve.pictures import STATIC
from protoserve.signals.clock import Clock
from protoserve.signals.events import read_events
from protoserve.signals.excerpt import excerpt
from protoserve.signals.formats import open_recording
from protoserve.signals.leads import Leads
from protoserve.signals.placing import checked_time, placing_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:mne")
MORNING, NIGHT, DAY_S = "2025-03-01T09:30:00", "2025-03-01T23:00:00", 86_400
SPRING = Clock("2025-03-30T01:59:30+01:00", changes=[(30, 3600)])
PAUSED = Clock(MORNING, changes=[(20, 580)])
TIMES = [  # as written, the clock, the recording's seconds, and the right place or None
    ("90.5", Clock(NIGHT), 120, 90.5),
    ("90,5 s", Clock(), 120, 90.5),
    ("1.5 min", Clock(), 120, 90),
    ("0:09:47", Clock(), 1800, 587),
    ("01:30.5", Clock(MORNING), 120, 90.5),
    ("01:00", Clock(), 120, 60),
    ("20:30", Clock(), 1800, 1230),
    ("1:00", Clock(), DAY_S, None),
    ("1:00", Clock(NIGHT), DAY_S, 7200),
    ("23:30", Clock("23:00:00"), DAY_S - 9, 1800),
    ("0:01:00", Clock(MORNING), 120, 60),
    ("00:45", Clock(MORNING), 120, 45),
    ("0:01:00", Clock(MORNING), DAY_S, None),
    ("00:01:00", Clock(MORNING), DAY_S, 52_260),
    ("14:30", Clock(MORNING), 1800, None),
    ("26:00:00", Clock(MORNING), 2 * DAY_S, 93_600),
    ("9:35 AM", Clock(MORNING), 1800, 300),
    ("9:35:10\u202fp.m.", Clock(MORNING), DAY_S, 43_510),
    ("10am", Clock(MORNING), 3600, 1800),
    ("9:35 AM", Clock(), 1800, None),
    ("01/03/2025 09:31:00", Clock(MORNING), 120, 60),
    ("3/1/25 9:31 AM", Clock(MORNING), 120, 60),
    ("1.3.2025 09:31", Clock(MORNING), 120, 60),
    ("Saturday, March 1, 2025 9:31 AM", Clock(MORNING), 120, 60),
    ("01-Mar-2025 09:31", Clock(MORNING), 120, 60),
    ("2025-03-02", Clock(NIGHT), DAY_S, 3600),
    ("2025-03-02T08:00", Clock(f"{NIGHT}+01:00"), DAY_S, 9 * 3600),
    ("2025-03-02T08:00Z", Clock(f"{NIGHT}+01:00"), DAY_S, 10 * 3600),
    ("2025-03-02T08:00", Clock("23:00:00"), DAY_S, None),
    ("31/31/2025 09:31", Clock(MORNING), 120, None),
    ("03:00:05", SPRING, 60, 35),
    ("2025-03-30T03:00:05+02:00", SPRING, 60, 35),
    ("09:40:05", PAUSED, 60, 25),
    ("09:35:00", PAUSED, 60, 20),
    ("soon", Clock(), 60, None),
]


@pytest.mark.parametrize(("text", "clock", "duration_s", "seconds"), TIMES)
def test_python_and_the_report_read_a_time_alike(text, clock, duration_s, seconds):
    try:
        written = checked_time(text)
        placing = placing_of([written], clock, duration_s)
        found = placing.start_s(written) if placing.holds(placing.start_s(written)) else None
    except InputError:
        found = None
    page = quickjs.Context()
    page.eval("var protoserveReport = {};")
    for name in ("times", "clock"):
        page.eval((STATIC / "report" / f"{name}.js").read_text(encoding="utf-8"))
    changes = [{"time": at_s, "shift_s": by_s} for at_s, by_s in clock.changes]
    summary = json.dumps({"start": clock.start, "duration_s": duration_s, "clock_changes": changes})
    typed = page.eval(f"protoserveReport.clockFrom({summary}).parse({json.dumps(text)}, 0)")
    assert (found, None if np.isnan(typed) else typed) == (seconds, seconds)


def test_a_date_needs_a_start_to_go_by():
    with pytest.raises(InputError, match="Pass --start"):
        placing_of([checked_time("2025-03-02T08:00")], Clock(), 60)


def events(tmp_path, text, start=MORNING, duration_s=1800):
    (tmp_path / "events.csv").write_text(text)
    return [event[:2] for event in read_events(tmp_path / "events.csv", Clock(start), duration_s)]


@pytest.mark.parametrize(
    "text",
    [
        "start,end\n0,60\n0:05:00,0:20:00",
        "start (s),end (s)\n0,60\n300,1200",
        "Start time (min);Duration (min)\n0;1\n5;15",
        "onset_ms,duration_ms\n0,60000\n300000,900000",
        "start (mm:ss),end (mm:ss)\n00:00,01:00\n05:00,20:00",
        "Start Time,End Time\n9:30 AM,9:31 AM\n9:35 AM,9:50 AM",
        "start,end\n01/03/2025 09:30,01/03/2025 09:31\n01/03/2025 09:35,01/03/2025 09:50",
        "start,duration\n3/1/25 9:30,1 min\n3/1/25 9:35,0:15:00",
        "date,from,to\n1 Mar 2025,9:30,9:31\n1 Mar 2025,9:35,9:50",
        "start,end\n45717.3958333333,45717.3965277778\n45717.3993055556,45717.4097222222",
    ],
)
def test_a_table_of_events_is_read_as_spreadsheets_save_it(tmp_path, text):
    assert events(tmp_path, text) == [(0, 60), (300, 1200)]


def test_a_workbooks_dates_times_and_durations_are_read(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Date", "Start", "Duration"])
    book.active.append([datetime.date(2025, 3, 1), datetime.time(9, 35), datetime.timedelta(0, 90)])
    book.save(tmp_path / "a.xlsx")
    assert read_events(tmp_path / "a.xlsx", Clock(MORNING), 1800)[0][:2] == (300, 390)


@pytest.mark.parametrize(
    ("text", "start", "duration_s", "cause"),
    [
        ("start,end\n01:00,02:00", None, DAY_S, "hours and minutes, or minutes and seconds"),
        ("start,duration\n9:35,5:00", MORNING, DAY_S, "hours and minutes, or minutes and seconds"),
        ("start,end\n14:00,14:10", MORNING, 2 * DAY_S, "2 days.*Add its date"),
        ("start,end\n45717.39,45717.40", None, 1800, "spreadsheet's date"),
        ("start,end\n0.3958,0.3993", MORNING, 1800, "fractions of a day"),
        ("start,end\n9:40,9:35", MORNING, 1800, "ends before it starts"),
    ],
)
def test_times_that_could_be_misplaced_are_refused(tmp_path, text, start, duration_s, cause):
    with pytest.raises(InputError, match=cause):
        events(tmp_path, text, start, duration_s)


def test_an_event_just_before_the_start_is_not_moved_to_the_next_day(tmp_path):
    with pytest.warns(InputWarning, match="1 event.* outside.*line 3"):
        assert events(tmp_path, "start,end\n9:29,9:31\n9:00,9:10") == [(-60, 60), (-1800, -1200)]


def windows(*arguments):
    done = cli("score", *arguments, "--table", "windows")
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def test_events_keep_their_beats_in_a_part_and_after_a_start_time(tmp_path, record):
    signal = record("119", 120)
    beats = scored(signal)
    expected = int((beats.labels[(beats.times >= 60) & (beats.times < 90)] == "V").sum())
    physio = tmp_path / "sub-01_task-a_physio.tsv.gz"
    physio.write_bytes(gzip.compress("\n".join(map(str, signal)).encode()))
    about = {"SamplingFrequency": FS, "Columns": ["cardiac"], "StartTime": -65}
    (tmp_path / "sub-01_task-a_physio.json").write_text(json.dumps(about))
    (own := tmp_path / "sub-01_events.tsv").write_text("onset\tduration\n-5\t30\n500\t5\n")
    (inside, outside), said = windows(physio, "--events", own, "--between", 30, 120)
    assert (inside["start_s"], inside["V"]) == (30, expected)
    assert expected > 0
    assert (outside["beats"], outside["V"]) == (None, None)
    assert "lie outside" in said
    other = own.rename(tmp_path / "sub-02_events.tsv")
    assert "of sub-02" in cli("score", physio, "--table", "windows", "--events", other).stderr


def test_a_diary_gives_each_patient_their_own_events_as_plain_text(tmp_path, record):
    (ward := tmp_path / "ward").mkdir()
    for name in ("p1", "p2", "p3"):
        np.savez(ward / f"{name}.npz", ecg=record("119", 30), fs=FS)
    diary = "recording,event,start,end\nP1,=1+1,5,25\np2.npz,@SUM(A1),9,20\np9,gone,1,9\n"
    (ward / "diary.csv").write_text(diary)
    out = "--format", "csv", "-o", f"{tmp_path}/o/"
    _, said = windows(ward, "--events", ward / "diary.csv", *out)
    tables = [pd.read_csv(tmp_path / "o" / f"{name}.csv") for name in ("p1", "p2", "p3")]
    assert [list(table.event) for table in tables] == [["'=1+1"], ["'@SUM(A1)"], []]
    assert "'p9' is none of these" in said
    assert "names p3" in said


def brainvision(path, signal, markers, header=""):
    path.with_suffix(".eeg").write_bytes((signal * 1000).round().astype("<i2").tobytes())
    lines = (f"Mk{i + 1}=New Segment,,{at + 1},1,0,{t}" for i, (at, t) in enumerate(markers))
    path.with_suffix(".vmrk").write_text(
        "Brain Vision Data Exchange Marker File, Version 1.0\n[Common Infos]\nDataFile=a.eeg\n"
        "[Marker Infos]\n" + "\n".join(lines)
    )
    path.write_text(
        "Brain Vision Data Exchange Header File Version 1.0\n[Common Infos]\nCodepage=UTF-8\n"
        f"DataFile=a.eeg\nMarkerFile=a.vmrk\nDataFormat=BINARY\nDataOrientation=MULTIPLEXED\n{header}"
        f"NumberOfChannels=1\nSamplingInterval={1e6 / FS}\n[Binary Infos]\nBinaryFormat=INT_16\n"
        "[Channel Infos]\nCh1=ECG,,1,uV\n"
    )
    return path


def raw(signal):
    info = mne.create_info(["ECG"], FS, ["ecg"])
    return mne.io.RawArray(signal[None] / 1000, info, verbose="critical")


@pytest.fixture(scope="module")
def spliced(record):
    """Sinus rhythm, with an early beat after 20 s if the join is read across."""
    signal = np.delete(record("115", 60), np.arange(20 * FS, int(20.4 * FS)))
    assert "S" in scored(signal).labels
    return signal


def assert_broken_at_20_s(path):
    beats = scored(path, None)
    (span,) = beats.unreadable
    assert (set(beats.labels), beats.episodes, span.reason) == ({"N"}, [], "missing")
    assert span.start < 20 * FS < span.end
    return beats.summary


def test_brainvisions_segments_are_breaks_and_keep_their_clock_times(tmp_path, spliced):
    markers = [(0, "20250301093000000000"), (20 * FS, "20250301094000000000")]
    path = brainvision(tmp_path / "a.vhdr", spliced, markers, "DataPoints=99999\n")
    summary = assert_broken_at_20_s(path)
    assert summary["clock_changes"] == [{"time": 20, "shift_s": 580}]
    assert any("cut short" in warning for warning in summary["warnings"])
    (part,) = excerpt(Leads([open_recording(path)]), ["9:40:05 AM", "09:40:15"]).each
    assert part.whole() == pytest.approx(spliced[25 * FS : 35 * FS] / 1000, abs=1e-6)
    assert (part.clock.start, part.clock.changes) == ("2025-03-01T09:40:05", [])


def test_eeglabs_boundaries_are_breaks(tmp_path, spliced):
    raw(spliced).export(tmp_path / "a.set", verbose="critical")
    content = scipy.io.loadmat(tmp_path / "a.set")
    fields = [("type", object), ("latency", float), ("duration", float)]
    content["event"] = np.array([("boundary", 20 * FS + 0.5, 300 * FS)], fields)
    scipy.io.savemat(tmp_path / "a.set", {k: v for k, v in content.items() if k[0] != "_"})
    (change,) = assert_broken_at_20_s(tmp_path / "a.set")["clock_changes"]
    assert change == pytest.approx({"time": 20, "shift_s": 300}, abs=0.01)


def test_fifs_skips_are_missing_and_its_joins_are_breaks(tmp_path, record, spliced):
    skipping = raw(record("115", 60))
    skipping.set_annotations(mne.Annotations(19, 10, "BAD_ACQ_SKIP"))
    skipping.save(tmp_path / "a_raw.fif", buffer_size_sec=1, verbose="critical")
    assert_broken_at_20_s(tmp_path / "a_raw.fif")
    pieces = [raw(spliced[: 20 * FS]), raw(spliced[20 * FS :])]
    mne.concatenate_raws(pieces, verbose="critical").save(
        tmp_path / "b_raw.fif", verbose="critical"
    )
    assert_broken_at_20_s(tmp_path / "b_raw.fif")


@pytest.mark.parametrize(
    ("header", "start", "is_named"),
    [
        ("Date of birth,1970-01-01 00:00\nCreated time,2025-03-01 09:30:00", MORNING, False),
        ("Date: 1 March 2025\nStart time: 9:30 AM\nEnd time: 9:31 AM", MORNING, False),
        ('# {"a": {"date": "2025-3-1", "time": "9:30:00.0"}}', MORNING, False),
        ("Recorded;01.03.2025 09:30", "09:30:00", True),
        ("Recorded on 2025-03-01", None, True),
        ("Date of birth,1970-01-01\nDuration,00:30", None, False),
    ],
)
def test_a_start_above_the_samples_is_read_or_named(tmp_path, header, start, is_named):
    (tmp_path / "a.txt").write_text(f"{header}\n\n" + "0.5\n0.25\n" * 200)
    clock = open_recording(tmp_path / "a.txt", FS).clock
    assert (clock.start, "--start" in (clock.note or "")) == (start, is_named)


def test_a_start_in_a_header_a_log_or_a_stamp_is_read(tmp_path):
    np.zeros(500, "<i2").tofile(tmp_path / "a.dat")
    (tmp_path / "a.hea").write_text("a 1 250 500 2025-03-01 09:30:00\na.dat 16")
    assert open_recording(tmp_path / "a").clock.start == MORNING
    unix_s = datetime.datetime.fromisoformat(f"{MORNING}Z").timestamp()
    tie = {"TimeDetailed": {"relativeTime": 0, "utcTime": (unix_s - 1) * 1e6}}
    log = [{"ECG": {"Timestamp": 1000 + 80 * i, "Samples": [i] * 16}} for i in range(9)]
    (tmp_path / "b.json").write_text(json.dumps({"Samples": [tie, *log]}))
    stamps = pd.DataFrame({"timestamp": unix_s * 1000 + np.arange(500) * 4, "ecg": 1})
    stamps.to_csv(tmp_path / "c.csv", index=False)
    np.savez(tmp_path / "d.npz", ecg=np.zeros(500), fs=250, start=unix_s)
    with warnings.catch_warnings(action="error"):
        starts = {open_recording(tmp_path / n).clock.start for n in ("b.json", "c.csv", "d.npz")}
    assert starts == {f"{MORNING}+00:00"}

"""A row is read, or named in a message."""

import numpy as np
import pandas as pd
import pytest

from protoserve.errors import InputError, InputWarning
from protoserve.signals.formats import open_recording
from protoserve.tables.columns import Cells
from protoserve.tables.files import Columns, read_rows
from protoserve_training.data.windows import labelled_windows, window_settings
from protoserve_training.recipe import load_recipe

FS = 100


def rows_of(tmp_path, name, text, texts=1):
    (tmp_path / name).write_text(text)
    return read_rows(tmp_path / name, Cells(texts), Columns(), labelled=False).inputs


@pytest.mark.parametrize(
    ("text", "texts"), [("7,Dirty room.\n8,Kind staff.\n", 1), ("a cat,a pet\nrain,sun\n", 2)]
)
def test_a_first_row_like_the_rest_is_not_taken_for_a_header(tmp_path, text, texts):
    with pytest.raises(InputError, match="a header or a text"):
        rows_of(tmp_path, "a.csv", text, texts)


def test_words_over_numbers_are_a_header(tmp_path):
    assert rows_of(tmp_path, "a.csv", "ticket,story\n7,Dirty.\n8,Kind.\n") == ["Dirty.", "Kind."]


def test_two_stray_quotes_swallow_no_rows(tmp_path):
    text = 'id\ttext\n1\t"Best\n2\tDirty\n3\tOnly 20"\n'
    assert rows_of(tmp_path, "a.tsv", text) == ['"Best', "Dirty", 'Only 20"']
    assert rows_of(tmp_path, "b.tsv", 'id\ttext\n1\t"Two\nlines"\n') == ["Two\nlines"]
    with pytest.warns(InputWarning, match="line 2"):
        rows_of(tmp_path, "a.csv", text.replace("\t", ","))


def test_bad_cells_in_a_first_series_are_named(tmp_path):
    with pytest.raises(InputError, match="line 1: 'oops'"):
        rows_of(tmp_path, "a.csv", "0.5,oops,0.3,what,0\n0.2,0.1,0.5,0.4,1\n", 0)


@pytest.mark.parametrize(
    ("row", "cell"), [(1, "0.1O5"), (2, "ERR"), (3, "0.1O5"), (3, "ERR"), (4, "x"), (998, "ERR")]
)
def test_a_bad_sample_is_named_wherever_it_lies(tmp_path, row, cell):
    lines = [f"{value:.3f}" for value in np.sin(np.arange(1000) / 9)]
    lines[row - 1] = cell
    (tmp_path / "a.csv").write_text("\n".join(["ecg", *lines]))
    with pytest.raises(InputError, match=f"data row {row}\\."):
        open_recording(tmp_path / "a.csv", FS).whole()


def windows_of(tmp_path, intervals):
    for name in ("night1", "night2"):
        np.save(tmp_path / f"{name}.npy", np.random.default_rng(0).normal(size=1600 * FS))
    (tmp_path / "intervals.csv").write_text(intervals)
    settings = window_settings(load_recipe("series-windows", {"data.fs": FS}).data)
    rows = labelled_windows(tmp_path, settings, FS, Columns(), every=True)
    return [place for place, label in zip(rows.places, rows.labels, strict=True) if label == "busy"]


def test_intervals_find_their_recording_and_keep_their_thousands(tmp_path):
    text = "recording;start_s;end_s;label\nnight1;5,5;9;calm\nNight2;1.200;1.500,125;busy\n"
    places = windows_of(tmp_path, text)
    assert len(places) in (59, 60)
    assert all("night2.npy, 1" in place for place in places)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("recording,start,end,label\nnight3,5,30,busy\n", "'night3' fits 0"),
        ("start,end,label\n5,30,busy\n", "fits 2"),
        ("recording;start;end;label\nnight1;900;1.200;busy\n", "group thousands"),
    ],
)
def test_intervals_that_could_be_misread_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        windows_of(tmp_path, text)


def timed(tmp_path, form, *starts, zone=None):
    """Ten seconds from each start."""
    pieces = [pd.date_range(start, periods=10 * FS, freq="10ms", tz=zone) for start in starts]
    times = pieces[0].append(pieces[1:])
    if form == "parquet":
        pd.DataFrame({"time": times, "ecg": 1.5}).to_parquet(path := tmp_path / "a.parquet")
    else:
        header = "date,time,ecg" if "," in form else "time,ecg"
        lines = [f"{time},{i % 7}.5" for i, time in enumerate(times.strftime(form))]
        (path := tmp_path / "a.csv").write_text("\n".join([header, *lines]))
    recording = open_recording(path)
    return recording, len(recording.whole()) / FS


@pytest.mark.parametrize(
    ("form", "start"),
    [
        ("%d/%m/%Y %H:%M:%S.%f", "2025-03-25T20:30:30"),
        ("%d.%m.%Y,%H:%M:%S.%f", "2025-03-25T20:30:30"),
        ("%m/%d/%Y %I:%M:%S.%f %p", "2025-03-25T20:30:30"),
        ("%Y/%m/%d %H:%M:%S.%f", "2025-03-25T20:30:30"),
        ("%d-%b-%Y %H:%M:%S.%f", "2025-03-25T20:30:30"),
        ("%Y-%m-%dT%H:%M:%S.%fZ", "2025-03-25T20:30:30+00:00"),
        ("%I:%M:%S.%f %p", "20:30:30"),
    ],
)
def test_a_clock_gives_its_start(tmp_path, form, start):
    recording, seconds = timed(tmp_path, form, "2025-03-25 20:30:30")
    assert (recording.clock.start, recording.clock.note, recording.fs, seconds) == (
        start,
        None,
        FS,
        10,
    )


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M:%S.%f", "%m/%d/%Y,%H:%M:%S.%f"])
@pytest.mark.parametrize(("later", "hours"), [("2025-03-02 20:30", 24), ("2025-03-02 10:30", 14)])
def test_a_gap_into_another_day_is_kept(tmp_path, form, later, hours):
    recording, seconds = timed(tmp_path, form, "2025-03-01 20:30", later)
    assert (recording.clock.start, seconds) == ("2025-03-01T20:30:00", hours * 3600 + 10)
    assert "are read" in recording.clock.note


def test_a_date_that_could_be_two_is_not_guessed(tmp_path):
    recording, _ = timed(tmp_path, "%d/%m/%Y %H:%M:%S.%f", "2025-03-01 20:30")
    assert recording.clock.start == "20:30:00"
    assert "--start" in recording.clock.note


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M:%S.%f", "%Y-%m-%d %H:%M:%S.%f%z", "parquet"])
@pytest.mark.parametrize(("day", "shift_s"), [("2025-03-30", 3600), ("2025-10-26", -3600)])
def test_summer_time_leaves_a_recording_continuous(tmp_path, form, day, shift_s):
    start = pd.Timestamp(f"{day} 00:59:55", tz="UTC").tz_convert("Europe/Berlin")
    recording, seconds = timed(tmp_path, form, start)
    naive = form.endswith("%f")
    assert recording.clock.start == (start.tz_localize(None) if naive else start).isoformat()
    assert (seconds, recording.clock.changes) == (10, [(5, shift_s)])
    assert any("clocks changed" in note for note in recording.notes) == naive


def test_an_hours_gap_by_day_is_a_gap(tmp_path):
    starts = "2025-03-30 13:59:50", "2025-03-30 15:00"
    assert timed(tmp_path, "%Y-%m-%d %H:%M:%S.%f", *starts)[1] == 3620

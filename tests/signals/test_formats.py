import gzip
import io
import json
import shutil
import warnings
from contextlib import suppress

import edfio
import numpy as np
import pandas as pd
import pytest
import wfdb
from hypothesis import given, settings
from hypothesis import strategies as st
from support import examples

from protoserve.ecg import score
from protoserve.errors import InputError
from protoserve.signals.formats import open_recording, recordings_in

N = 3600


@pytest.fixture(scope="module")
def x(record):
    return record("119", 10)


def lines(form, *columns):
    return "".join(form.format(*row) + "\n" for row in zip(*columns, strict=True))


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def edf(x, kind=(edfio.Edf, edfio.EdfSignal)):
    container, signal = kind
    signals = [
        signal(x[::3] * 0 + np.arange(N // 3), 120, label="EEG Fpz"),
        signal(-x, 360, label="ECG V5"),
        signal(x, 360, label="ECG II"),
    ]
    container(signals, patient=edfio.Patient(name="Doe"), annotations=[]).write(
        buffer := io.BytesIO()
    )
    return buffer.getvalue()


def forms(x):
    """File name: content, the rate that must be found, and the lead that must be reported."""
    t, other, micro = np.arange(N) / 360, np.cos(np.arange(N) / 50), x * 1000
    plain = "time,PLETH,II\n" + lines("{:.6f},{:.3f},{:.3f}", t, other, x)
    stamps = pd.Timestamp("2024-03-01 23:59:55") + pd.to_timedelta(t, "s")
    device = {
        "00:07": {
            "sampling rate": 360,
            "column": ["nSeq", "I1", "A1", "A2"],
            "label": ["A1", "A2"],
            "sensor": ["EDA", "ECG"],
        }
    }
    apple = (
        'Name,Jane Doe\nDate of Birth,"Jan 2, 1970"\nRecorded Date,2023-05-01 10:00:00 +0200\n'
        'Software Version,1.90\nDevice,"Watch6,1"\nSample Rate,512.5 hertz\n\n\nLead,Lead I\n'
        "Unit,µV\n\n"
    )
    german = (
        'Name,Jane Doe\nGeburtsdatum,"02.01.1970"\nMessrate,"512,5 Hertz"\n,\n'
        "Ableitung,Ableitung I\nEinheit,µV\n\n"
    )
    return {
        "plain.csv": (plain, 360, "II"),
        "packed.csv.gz": (gzip.compress(plain.encode()), 360, "II"),
        "wide.txt": (plain.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"), 360, "II"),
        "german.csv": (plain.replace(",", ";").replace(".", ",").encode("utf-8-sig"), 360, "II"),
        "empty-rows.csv": (plain.replace("\n1.0", "\n,,\n1.0") + ",,\n", 360, "II"),
        "titled.csv": (
            "Holter of Jane Doe\n# by a recorder\n\n" + plain + "End of export\n",
            360,
            "II",
        ),
        "spaces.txt": ("t ecg\n" + lines("  {:.5f}   {:.3f}", t, x), 360, "ecg"),
        "units.csv": ("Zeit,EKG\nms,mV\n" + lines("{:.0f},{:.3f}", t * 1000, x), 360, "EKG"),
        "stamps.csv": ("timestamp,ecg\n" + lines("{},{:.3f}", stamps, x), 360, "ecg"),
        "midnight.csv": (
            "time,ecg\n" + lines("{},{:.3f}", stamps.strftime("%d/%m/%Y %H:%M:%S.%f"), x),
            360,
            "ecg",
        ),
        "epoch.csv": (
            "timestamp,value\n" + lines("{:.0f},{:.3f}", 1.7e12 + t * 1000, x),
            360,
            "column 2",
        ),
        "bare.csv": (lines("{:.5f},{:.3f}", t, x), 360, "column 2"),
        "header.txt": (
            "# fs = 360\n# 50 Hz notch\nJane Doe\n" + lines("{:.3f}", x),
            360,
            "column 1",
        ),
        "grouped.csv": ("time,ecg\n" + lines('{:.5f},"{:,.1f}"', t, micro), 360, "ecg"),
        "apple.csv": (apple + lines("{:.3f}", micro), 512.5, "i"),
        "apple-de.csv": (german + lines("{:.3f}", micro + 0.012).replace(".", ","), 512.5, "i"),
        "apple-de-quoted.csv": (
            german + lines('"{:.3f}"', micro + 0.5).replace(".", ","),
            512.5,
            "i",
        ),
        "polar.txt": (
            "Phone timestamp;sensor timestamp [ns];timestamp [ms];ecg [uV]\n"
            + lines(
                "{};{:.0f};{:.3f};{:.0f}",
                stamps.floor("500ms").strftime("%Y-%m-%dT%H:%M:%S.%f"),
                6e17 + t * 1e9,
                t * 1000,
                micro,
            ),
            360,
            "ecg",
        ),
        "opensignals.txt": (
            f"# OpenSignals Text File Format\n# {json.dumps(device)}\n# EndOfHeader\n"
            + lines("{}\t0\t{:.0f}\t{:.0f}\t", np.arange(N) % 16, other * 99, x * 200 + 512),
            360,
            "A2",
        ),
        "rdsamp.txt": (
            "   Elapsed time\t   V5\t   MLII\n      (seconds)\t   (mV)\t   (mV)\n"
            + lines("{:15.3f}\t{:7.3f}\t{:7.3f}", t, other, x),
            360,
            "MLII",
        ),
        "rdsamp.csv": (
            "'Elapsed time','MLII','V5'\n'hh:mm:ss.mmm','mV','mV'\n"
            + lines("'0:{:06.3f}',{:.3f},{:.3f}", t, x, other),
            360,
            "MLII",
        ),
        "timed.npy": (npy(np.stack([t, x])), 360, "column 2"),
        "timed-f.npy": (npy(np.stack([t, x]).T), 360, "column 2"),
        "frame.parquet": (
            pd.DataFrame({"at": stamps, "ABP": other, "ecg": x, "who": "Doe"}).to_parquet(),
            360,
            "ecg",
        ),
        "sleep.edf": (edf(x), 360, "ECG II"),
        "sleep.edf.gz": (gzip.compress(edf(x)), 360, "ECG II"),
        "sleep.bdf": (edf(x, (edfio.Bdf, edfio.BdfSignal)), 360, "ECG II"),
    }


NAMES = list(forms(np.sin(np.arange(N))))


@pytest.fixture(scope="module")
def files(x):
    return {
        name: (c if isinstance(c, bytes) else c.encode(), *rest)
        for name, (c, *rest) in forms(x).items()
    }


def opened(tmp_path, name, content, **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return open_recording(tmp_path / name, **options)


@pytest.mark.parametrize("name", NAMES)
def test_files_as_people_save_them_give_the_signal_its_rate_and_its_lead(tmp_path, x, files, name):
    content, fs, lead = files[name]
    recording = opened(tmp_path, name, content)
    assert (recording.fs, recording.lead.lower()) == (fs, lead.lower())
    assert np.corrcoef(recording.whole(), x)[0, 1] > 0.9999


@settings(max_examples=examples(400))
@given(name=st.sampled_from(NAMES), seed=st.integers(0, 2**32))
def test_a_damaged_file_gives_a_result_or_a_clear_error(tmp_path, files, name, seed):
    content, rng = bytearray(files[name][0]), np.random.default_rng(seed)
    for _ in range(rng.integers(1, 6)):
        at = int(rng.random() ** 4 * len(content))
        content[at : at + rng.choice([0, 1, 9, 10**6])] = rng.choice(
            [rng.bytes(3), b"9" * 9, b"-", b'"', b"\n", b""]
        )
    (tmp_path / name).write_bytes(content)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        try:
            told = json.dumps(score(tmp_path / name).summary, allow_nan=False)
        except InputError as error:
            told = str(error)
            assert told.startswith(str(tmp_path / name))
    assert "Doe" not in told


@given(seed=st.integers(0, 2**32))
def test_a_damaged_wfdb_header_gives_a_result_or_a_clear_error(tmp_path, data, seed):
    rng = np.random.default_rng(seed)
    shutil.copyfile(data / "ecg-formats" / "v102s.dat", tmp_path / "v102s.dat")
    fields = (data / "ecg-formats" / "v102s.hea").read_text().split(" ")
    fields[rng.integers(14)] = rng.choice(
        ["", "0", "-1", "9" * 12, "x", "212x99999999", "16+99999999", "16:99999999"]
    )
    with suppress(InputError):
        assert len(opened(tmp_path, "v102s.hea", " ".join(fields)).whole()) <= 450_000


@pytest.mark.parametrize(
    ("name", "fs", "lead", "seconds"),
    [
        ("a103l", 250, "II", 330),
        ("v102s", 250, "II", 300),
        ("03700181", 500, "MCL1", 600),
        ("mixedsignals", 249.89, "II", 230.5),
        ("041s", 500, "III", 16),
        ("s0010_re", 1000, "ii", 38.4),
        ("test_generator_2.edf", 200, "ECG", 600),
    ],
)
def test_every_sample_format_is_scored(data, name, fs, lead, seconds):
    summary = score(data / "ecg-formats" / name).summary
    assert (summary["fs"], summary["lead"], summary["duration_s"]) == (
        fs,
        lead,
        pytest.approx(seconds, abs=0.1),
    )
    assert 45 < summary["beats"] / summary["analysable_s"] * 60 < 140
    assert summary["analysable_s"] > 0.8 * seconds


def test_a_folder_lists_a_multi_segment_record_once(data):
    assert [path.stem for path in recordings_in(data / "ecg-formats") if "041" in path.name] == [
        "041s"
    ]


def test_the_lead_is_chosen_by_name_not_place(data):
    recording = open_recording(data / "mitdb" / "114")
    assert recording.lead == "MLII"
    np.testing.assert_allclose(recording.whole(), wfdb.rdsamp(str(data / "mitdb" / "114"))[0][:, 1])


def test_empty_cells_and_jumps_of_the_clock_are_gaps(tmp_path, x):
    rows = lines("{:.5f},{:.3f}", np.arange(N) / 360, x).splitlines()
    rows[100:110] = [row.split(",")[0] + "," for row in rows[100:110]]
    del rows[1000:1720]
    signal = opened(tmp_path, "a.csv", "\n".join(["time,ecg", *rows])).whole()
    assert np.flatnonzero(np.isnan(signal)).tolist() == [*range(100, 110), *range(1000, 1720)]
    alone = pd.DataFrame({"ecg": np.where(np.arange(N) < 2500, np.nan, x)}).to_csv(index=False)
    assert (
        np.isnan(opened(tmp_path, "b.csv", alone, fs=360).whole()).tolist()
        == [True] * 2500 + [False] * 1100
    )


def test_an_interrupted_edf_keeps_its_gap(tmp_path, x):
    content = edf(x).replace(b"EDF+C", b"EDF+D")
    for second in (9, 8, 7, 6, 5):
        content = content.replace(b"+%d\x14\x14\0\0" % second, b"+%d\x14\x14\0" % (second + 10))
    signal = opened(tmp_path, "a.edf", content).whole()
    assert np.flatnonzero(np.isnan(signal)).tolist() == list(range(5 * 360, 15 * 360))
    assert len(signal) == 20 * 360


def test_what_is_ambiguous_names_the_flag_that_settles_it(tmp_path, x):
    for content, message in [
        (lines("{:.3f}", x), "--fs"),
        ("sample,ecg\n" + lines("{},{:.3f}", range(N), x), "--fs"),
        ("# 250 Hz\ntime,ecg\n" + lines("{:.4f},{:.3f}", np.arange(N) / 360, x), "--fs"),
        ("# 360 Hz\na,b\n" + lines("{:.3f},{:.3f}", x, x), "--lead"),
        ("# 360 Hz\n" + lines("{:.3f}", x) + "oops\n" + lines("{:.3f}", x), "row 3601"),
        ("t,a,II\n0,1,#DIV/0!\n" + lines("{:.4f},1,{:.3f}", np.arange(1, N + 1) / 360, x), "row 1"),
    ]:
        with pytest.raises(InputError, match=message):
            opened(tmp_path, "a.csv", content).whole()


def test_a_claim_past_what_the_file_holds_gives_what_it_holds_and_a_warning(tmp_path, x):
    (tmp_path / "a.dat").write_bytes(bytes(2 * N))
    for name, content in [
        ("a.hea", "a 1 360 99999999999\na.dat 16\n"),
        ("a.npy", npy(x).replace(b"(3600,), }       ", b"(36000000000,), }")),
        ("a.edf", edf(x)[:236] + b"99999999" + edf(x)[244:]),
    ]:
        found = opened(tmp_path, name, content, fs=360)
        assert len(found.whole()) == N
        assert any("cut short" in warning for warning in found.notes)


def test_a_file_that_swells_or_points_elsewhere_is_refused(tmp_path):
    for name, content, message in [
        ("a.csv.gz", gzip.compress(b"0\n" * 40_000_000, 1), "unpacks to more"),
        ("b.hea", "b 1 360 10\n../a.dat 16\n", "not a file beside it"),
    ]:
        with pytest.raises(InputError, match=message):
            opened(tmp_path, name, content, fs=360).whole()

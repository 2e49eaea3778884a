import resource
import struct
import zipfile

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pydicom
import pytest
import scipy.io
import wfdb
from support import assert_one_line_error, cli, cli_process

from protoserve.errors import InputError
from protoserve.signals.formats import open_recording, parts_of

START = "2025-03-01T08:30:00"


@pytest.fixture(scope="module")
def x(record):
    return record("119", 10)


def ishne(path, x):
    header = bytearray(522)
    header[:8], header[28:36] = b"ISHNE1.0", b"Jane Doe"
    struct.pack_into("<4i", header, 10, 0, len(x), 522, 522)
    struct.pack_into("<3H", header, 138, 1, 3, 2025)
    struct.pack_into("<3Hh2h", header, 150, 8, 30, 0, 2, 15, 6)
    struct.pack_into("<2h", header, 206, 1000, 1000)
    struct.pack_into("<H", header, 272, 360)
    path.write_bytes(header + (np.c_[-x, x] * 1000).round().astype("<i2").tobytes())


def dicom(path, x, names=("Lead V5", "Lead II"), **more):
    def item(**fields):
        one = pydicom.Dataset()
        one.update(fields)
        return one

    channels = [
        item(
            ChannelSourceSequence=[item(CodeMeaning=name)],
            ChannelSensitivity=1,
            ChannelSensitivityUnitsSequence=[item(CodeValue="uV")],
        )
        for name in names
    ]
    group = item(
        NumberOfWaveformChannels=2,
        NumberOfWaveformSamples=len(x),
        SamplingFrequency=360,
        ChannelDefinitionSequence=channels,
        WaveformBitsAllocated=16,
        WaveformSampleInterpretation="SS",
        WaveformData=(np.c_[-x, x] * 1000).round().astype("<i2").tobytes(),
        **more,
    )
    whole = item(
        PatientName="Doe^Jane",
        SOPClassUID="1.2.840.10008.5.1.4.1.1.9.1.1",
        SOPInstanceUID="1.2.3",
        AcquisitionDateTime="20250301083000",
        WaveformSequence=[group],
    )
    whole.save_as(path, implicit_vr=True, enforce_file_format=True)


def hdf5(path, x, **options):
    with h5py.File(path, "w", **options) as file:
        signal = file.create_dataset("visit/ecg", data=np.tile(x, 2) * 1000, compression="gzip")
        signal.attrs.update(fs=360, units="uV", start_time=START, patient="Jane Doe")


def matlab_73(path, x):
    hdf5(path, x, userblock_size=512)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def excel(path, x):
    book = openpyxl.Workbook()
    book.active.append(["Name", "Jane Doe"])
    sheet = book.create_sheet()
    sheet.append(["time", "ECG (mV)"])
    for at, value in zip(
        pd.Timestamp(START) + pd.to_timedelta(np.arange(len(x)) / 360, "s"), x, strict=True
    ):
        sheet.append([at.to_pydatetime(warn=False), value])
    book.save(path)


FACTS = {"fs": 360, "units": "mV", "start": START}
WRITERS = {
    "holter.ecg": ishne,
    "rest.dcm": dicom,
    "visit.h5": hdf5,
    "new.mat": matlab_73,
    "old.mat": lambda path, x: scipy.io.savemat(
        path, {"study": {"ecg": x, "name": "Jane Doe", **FACTS}}, do_compression=True
    ),
    "arrays.npz": lambda path, x: np.savez(path, ecg=x, resp=x * 0, **FACTS),
    "book.xlsx": excel,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_format_gives_its_signal_rate_unit_and_start_and_no_patient(tmp_path, x, name):
    WRITERS[name](tmp_path / name, x)
    found = open_recording(tmp_path / name)
    assert (found.fs, found.clock.start) == (360, START)
    assert found.whole()[: len(x)] * found.millivolts == pytest.approx(x, abs=1e-3)
    assert "Doe" not in repr(found)


def test_dicoms_padding_is_missing_and_its_standard_names_are_short(tmp_path, x):
    padded = np.where(np.arange(len(x)) < 100, -32.768, x)
    names = "Lead I (Einthoven)", "aVF, augmented voltage, foot"
    dicom(tmp_path / "a.dcm", padded, names, WaveformPaddingValue=struct.pack("<h", -32768))
    found = open_recording(tmp_path / "a.dcm", lead="aVF")
    assert np.isnan(found.whole()).sum() == 100


def test_a_holter_that_was_cut_short_gives_what_it_holds(tmp_path, x):
    ishne(path := tmp_path / "holter.ecg", x)
    path.write_bytes(path.read_bytes()[: 522 + 4 * 1000 + 1])
    found = open_recording(path)
    assert found.whole() * found.millivolts == pytest.approx(x[:1000], abs=1e-3)
    assert "1,000 of 3,600" in found.notes[0]


@pytest.mark.parametrize("name", [name for name in WRITERS if WRITERS[name] is not ishne])
def test_a_truncated_container_is_refused_by_name(tmp_path, x, name):
    WRITERS[name](path := tmp_path / name, x)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=name):
        open_recording(path).whole()


def test_a_file_of_several_recordings_gives_a_result_for_each(tmp_path, record):
    signals = np.stack([record(name, 10) for name in ("100", "119")] * 10)
    np.savez(tmp_path / "many.npz", signals=signals, fs=360)
    assert len(parts_of(tmp_path / "many.npz")) == 20
    assert open_recording(tmp_path / "many.npz#2").whole() == pytest.approx(signals[1])
    assert cli("score", tmp_path / "many.npz", "-o", f"{tmp_path}/out/").returncode == 0
    table = pd.read_parquet(sorted((tmp_path / "out").rglob("*.parquet")))
    assert set(table.recording) == {f"many-{i + 1}" for i in range(20)}


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def test_what_is_too_large_or_too_deep_is_refused_before_it_is_read(tmp_path):
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("ecg", (10**12,), "f8", chunks=(1024,))
    with h5py.File(tmp_path / "deep.h5", "w") as file:
        file["/".join("a" * 40)] = np.zeros(200)
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("ecg.npy", bytes(80 << 20))
    for name, words in (("huge.h5", "limit"), ("deep.h5", "nested"), ("bomb.npz", "limit")):
        done = cli_process("score", tmp_path / name, "--fs", 360, preexec_fn=capped)
        assert_one_line_error(done, 1, words)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"%PDF-1.7\n1 0 obj", "PDF"),
        (b"<?xml version='1.0'?><a>1 2</a>", "XML"),
        (b"\x89PNG\r\n\x1a\n\0\0", "PNG"),
    ],
)
def test_an_unknown_file_is_called_what_it_seems_to_be(tmp_path, content, words):
    (tmp_path / "export").write_bytes(content)
    assert_one_line_error(cli("score", tmp_path / "export"), 1, words, "WFDB")


@pytest.mark.parametrize("form", ["16", "24", "32", "80", "212", "516"])
def test_wfdb_formats_read_as_the_reference_library_reads_them(tmp_path, x, form):
    signals = np.c_[x, -x, x / 2][:-1].copy()
    signals[7] = np.nan
    names = ["II", "V1", "V2"]
    wfdb.wrsamp("a", 360, ["mV"] * 3, names, signals, fmt=[form] * 3, write_dir=str(tmp_path))
    for name, theirs in zip(names, wfdb.rdrecord(tmp_path / "a").p_signal.T, strict=True):
        ours = open_recording(tmp_path / "a", lead=name)
        assert ours.whole() == pytest.approx(theirs, nan_ok=True, abs=1e-6)
        assert ours.notes == []


@pytest.mark.parametrize(
    "header",
    [
        "a 1 3.6e2 3600\n{signal}",
        "a 1 360 0\n{signal}",
        "a 1 360\n{signal}",
        "a 1 360 3600 0:0:0 0/0/0\n{signal}",
        "a 1 360 3600\n{signal}\n{signal}",
    ],
)
def test_valid_wfdb_headers_open(tmp_path, x, header):
    digital = (x * 200).round().astype("<i2")
    digital.tofile(tmp_path / "a.dat")
    signal = f"a.dat 16 200 16 0 {digital[0]} {digital.sum(dtype='i2')} 0 II"
    (tmp_path / "a.hea").write_text(header.format(signal=signal))
    found = open_recording(tmp_path / "a")
    assert (found.fs, found.clock.start, found.whole().tolist(), found.notes) == (
        360,
        None,
        (digital / 200).tolist(),
        [],
    )


def test_segments_go_by_position_and_a_wrong_checksum_is_a_warning(tmp_path):
    for name, lead in (("s1", "II"), ("s2", "MLII")):
        np.arange(4, dtype="<i2").tofile(tmp_path / f"{name}.dat")
        (tmp_path / f"{name}.hea").write_text(f"{name} 1 360 4\n{name}.dat 16 1 16 0 0 7 0 {lead}")
    (tmp_path / "a.hea").write_text("a/3 1 360 10\ns1 4\n~ 2\ns2 4")
    found = open_recording(tmp_path / "a")
    assert found.whole() == pytest.approx([0, 1, 2, 3, np.nan, np.nan, 0, 1, 2, 3], nan_ok=True)
    assert "checksum" in found.notes[0]


def test_device_exports_need_no_flag(tmp_path, x):
    values = "".join(f"{i / 360:.5f}\t{v:.3f}\t0\n" for i, v in enumerate(x))
    block = f"Interval=\t0.00277778 s\nChannelTitle=\tECG\tForce\nUnitName=\tmV\tN\n{values}"
    (tmp_path / "chart.txt").write_text(block * 2)
    found = open_recording(tmp_path / "chart.txt")
    assert (round(found.fs), found.lead, found.millivolts) == (360, "ECG", 1)
    assert np.isnan(found.whole()).sum() == 360  # no interval runs across two blocks
    row = f'2025-03-01 08:30:00,360,"{",".join(map(str, (x * 1000).round()))}"\n'
    (tmp_path / "signal.csv").write_text("date,frequency,signal\n" + row * 3)
    assert [open_recording(p).clock.start for p in parts_of(tmp_path / "signal.csv")] == [START] * 3


def test_biopac_gives_its_ecg_channel_in_its_unit(tmp_path, x):
    content = struct.pack("<hIihhhd", 0, 38, 2976, 2, 0, 0, 1000 / 360).ljust(2976, b"\0")
    for number, name in enumerate([b"RESP", b"ECG"]):
        fields = 252, number, name, b"mV", len(x), 0.001, 0
        content += struct.pack("<ih40s22x20sidd", *fields).ljust(250, b"\0") + b"\1\0"
    content += struct.pack("<6h", 4, 0, 2, 2, 2, 2)  # no foreign data, and two channels of int16
    content += (np.c_[-x, x] * 1000).round().astype("<i2").tobytes() + bytes(16)
    (tmp_path / "lab.acq").write_bytes(content)
    found = open_recording(tmp_path / "lab.acq")
    assert (round(found.fs), found.lead, found.millivolts) == (360, "ECG", 1)
    assert found.whole() == pytest.approx(x, abs=1e-3)


@pytest.mark.parametrize("form", ["4", "5"])
def test_labcharts_channels_and_blocks_are_told_apart(tmp_path, form):
    variables = {
        "data": np.arange(1000.0)[None],
        "datastart": [[1, 601], [301, -1]],
        "dataend": [[300, 1000], [600, -1]],
        "samplerate": [[200, 400], [200, 0]],
        "titles": ["ECG I ", "ECG II"],
        "unittext": ["mV", "V "],
        "unittextmap": [[1, 1], [2, -1]],
        "blocktimes": [739_677.25, 739_677.5],
    }
    scipy.io.savemat(tmp_path / "a.mat", variables, format=form)
    first, second = map(open_recording, parts_of(tmp_path / "a.mat"))
    assert (first.lead, first.fs, first.millivolts, first.others) == ("ECG II", 200, 1e3, ["1"])
    assert first.whole().tolist() == list(range(300, 600))
    assert (second.lead, second.fs, second.clock.start) == ("ECG I", 400, "2025-03-01T12:00:00")
    assert second.whole().tolist() == list(range(600, 1000))

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hearts import FS, laid, scored
from support import cli

from protoserve.ecg.annotations import read_annotations
from protoserve.ecg.scored import summary_of
from protoserve.ecg.summary.stretches import merged


@pytest.fixture(scope="module")
def clean(record):
    beats = scored(record("115"))
    return beats.relabel(dict.fromkeys(beats.abnormal().samples, "N"))


@pytest.mark.filterwarnings("ignore")
def test_the_figures_are_neurokits_on_the_same_beats(clean):
    import neurokit2

    table, ours = clean.table("intervals").query("normal"), clean.summary["hrv"]
    beats = {"RRI": table.interval_ms.to_numpy(), "RRI_Time": table.time.to_numpy()}
    theirs = neurokit2.hrv_time(beats).iloc[0]
    for name, their in {"sdnn_ms": "SDNN", "rmssd_ms": "RMSSD", "pnn50": "pNN50"}.items():
        assert ours[name] == pytest.approx(theirs[f"HRV_{their}"], rel=0.02)
    assert ours["sdann_ms"] == pytest.approx(theirs.HRV_SDANN5, rel=0.1)
    theirs = neurokit2.hrv_frequency(beats, normalize=False).iloc[0]
    assert [ours["lf_ms2"], ours["hf_ms2"]] == pytest.approx(
        [theirs.HRV_LF, theirs.HRV_HF], rel=0.2
    )


@pytest.mark.parametrize("name", ["101", "112", "115", "119", "122"])
def test_sdnn_is_that_of_the_annotators_beats(data, record, name):
    reference = read_annotations(data / "mitdb" / f"{name}.atr")
    normal = (reference.labels[1:] == 0) & (reference.labels[:-1] == 0)
    expected = np.diff(reference.samples)[normal].std() * 1000 / FS
    assert scored(record(name)).summary["hrv"]["sdnn_ms"] == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(("hertz", "band", "other"), [(0.1, "lf", "hf"), (0.3, "hf", "lf")])
def test_a_wave_in_the_rate_has_its_power_in_its_band(hertz, band, other):
    times = [1.0]
    while times[-1] < 400:
        times.append(times[-1] + 0.9 + 0.04 * np.sin(2 * np.pi * hertz * times[-1]))
    samples = np.round(np.array(times) * 1000).astype(int)
    signal = np.convolve(np.isin(np.arange(402_000), samples), np.hanning(60), "same")
    beats = scored(
        signal + np.random.default_rng(0).normal(0, 0.01, len(signal)), 1000, beats=samples
    )
    hrv = beats.relabel(dict.fromkeys(beats.samples, "N")).summary["hrv"]
    assert hrv[f"{band}_ms2"] == pytest.approx(40**2 / 2, rel=0.07)
    assert hrv[f"{other}_ms2"] < 20


@pytest.mark.parametrize(
    ("seconds", "count"), [(10, 0), (30, 1), (55, 3), (100, 4), (300, 5), (910, 6)]
)
def test_a_figure_is_given_only_when_the_recording_is_long_enough(shapes, seconds, count):
    hrv = scored(laid(shapes, [("N", 1)] * seconds)[0]).summary["hrv"]
    order = ["rmssd_ms", "sdnn_ms", "pnn50", "hf_ms2", "lf_ms2", "sdann_ms"]
    assert [name for name in order if hrv[name] is not None] == order[:count]


def test_intervals_and_episodes_export_as_tables(data, tmp_path):
    beats = scored(data / "mitdb" / "119", None)
    for name, path, read in (
        ("intervals", tmp_path / "a.parquet", pd.read_parquet),
        ("episodes", tmp_path / "a.csv", partial(pd.read_csv, dtype={"start": "string"})),
    ):
        cli("score", data / "mitdb" / "119", "--table", name, "-o", path)
        pd.testing.assert_frame_equal(read(path), beats.table(name), check_dtype=False)
    assert beats.table("episodes").label.tolist() == [one.label for one in beats.episodes]


def test_the_summary_of_ten_days_takes_little_memory(clean):
    apart = np.random.default_rng(0).integers(0.75 * FS, 0.85 * FS, 1_000_000)
    days = merged(clean.stretches)._replace(
        samples=apart.cumsum(),
        labels=np.full(len(apart), "N"),
        rr_previous_s=apart / FS,
        sure=np.full(len(apart), 100, np.uint8),
        received=int(apart.sum()),
    )
    tracemalloc.start()
    figures = summary_of([days], clean.bundle.manifest)["hrv"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert figures["hf_ms2"] > 0
    assert peak < 120 * len(apart)

"""Time stamps give the rate and the gaps, however a logger writes them."""

import io
import json
import warnings

import numpy as np
import pandas as pd
import pytest
from hearts import scored
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import resample_poly
from support import examples

from protoserve.ecg.choice import piped_leads
from protoserve.errors import InputError
from protoserve.signals.formats import open_recording
from protoserve.signals.windows import open_named

LAYOUTS = ("each row", "first row", "repeated", "movesense")


def troubled(count, rng, lost, doubled, pauses):
    """The numbers of the packets that arrive. The first and the last always do."""
    copies = (rng.random(count) >= lost) * (1 + (rng.random(count) < doubled))
    for first in rng.integers(5, count - 5, pauses):
        copies[first : first + rng.integers(1, count // 10)] = 0
    copies[[0, 1, -1]] = 1
    return np.repeat(np.arange(count), copies)


def logged(folder, signal, fs, size, packets, layout, late_s=0):
    """A packet's stamp is in whole milliseconds. `late_s` is how late each packet is stamped."""
    rows = packets[:, None] * size + np.arange(size)
    stamps = ((rows / fs + np.reshape(late_s, (-1, 1))) * 1000).round(layout == "each row") + 5000
    if layout == "movesense":
        each = zip(stamps[:, 0].tolist(), signal[rows].tolist(), strict=True)
        log = [{"MeasECG": {"Timestamp": stamp, "Samples": values}} for stamp, values in each]
        (path := folder / "log.json").write_text(json.dumps({"Samples": log}))
        return path
    if layout != "each row":
        stamps[:, 1:] = stamps[:, :1] if layout == "repeated" else np.nan
    frame = pd.DataFrame({"time": stamps.ravel(), "ecg": signal[rows].ravel()})
    frame.to_csv(path := folder / "log.csv", index=False)
    return path


def noise(count):
    return np.random.default_rng(0).integers(-500, 500, count).astype(float)


troubles = {
    "seed": st.integers(0, 2**32),
    "device": st.sampled_from([(130, 73), (200, 16), (250, 25), (512, 16), (360, 90)]),
    "layout": st.sampled_from(LAYOUTS),
    "lost": st.sampled_from([0, 0.01, 0.02, 0.1]),
    "doubled": st.sampled_from([0, 0.02, 1]),
    "pauses": st.integers(0, 2),
}


@settings(max_examples=examples(60))
@given(**troubles)
def test_each_sample_keeps_its_time(tmp_path, seed, device, layout, lost, doubled, pauses):
    (fs, size), rng = device, np.random.default_rng(seed)
    signal = noise(60 * fs // size * size)
    packets = troubled(len(signal) // size, rng, lost, doubled, pauses)
    recording = open_recording(logged(tmp_path, signal, fs, size, packets, layout))
    found = recording.whole()
    assert (recording.fs, len(found)) == (fs, len(signal))
    read, arrived = np.isfinite(found), np.isin(np.arange(len(signal)) // size, packets)
    assert np.array_equal(found[read], signal[read])
    assert (arrived & ~read).sum() <= (~arrived).sum()
    assert any("lost" in note for note in recording.notes) == (not arrived.all())


@given(**troubles, name=st.sampled_from(["112", "122", "121"]))
def test_sinus_rhythm_gains_no_ectopic_beat_and_no_pause(
    tmp_path, record, name, seed, device, layout, lost, doubled, pauses
):
    (fs, size), rng = device, np.random.default_rng(seed)
    signal = (resample_poly(record(name, 90), fs, 360, padtype="line") * 1000).round()
    packets = troubled(len(signal) // size, rng, lost, doubled, pauses)
    beats = scored(logged(tmp_path, signal, fs, size, packets, layout), None)
    assert set(beats.labels) <= {"N"}
    assert beats.episodes == []
    assert len(beats) > 50 or lost * fs / size > 0.1


@pytest.mark.parametrize("layout", ["first row", "repeated"])
@pytest.mark.parametrize("lost", [0, 0.03])
def test_a_late_packet_is_no_gap_and_a_lost_one_is(tmp_path, layout, lost):
    rng, signal = np.random.default_rng(1), noise(73 * 400)
    packets = troubled(400, rng, lost, 0, 0)
    late_s = rng.exponential(0.03, len(packets))
    late_s[100:104] += np.arange(4, 0, -1) * 0.55  # the link stalls, and catches up
    recording = open_recording(logged(tmp_path, signal, 130, 73, packets, layout, late_s))
    arrived = np.isin(np.arange(len(signal)) // 73, packets)
    assert recording.fs == 130
    assert np.array_equal(recording.whole(), np.where(arrived, signal, np.nan), equal_nan=True)


@pytest.mark.parametrize(
    ("fs", "tick_s"), [(50, 1 / 64), (800, 0.001), (1100, 0.001), (360, 0.01), (128, 1), (128, 60)]
)
def test_a_coarse_clock_makes_no_gap(tmp_path, fs, tick_s):
    signal = noise(30_000) // 200
    stamps = (np.arange(len(signal)) / fs + 0.7 * tick_s) // tick_s * tick_s
    pd.DataFrame({"time (s)": stamps, "ecg": signal}).to_csv(tmp_path / "a.csv", index=False)
    recording = open_recording(tmp_path / "a.csv")
    assert (recording.fs, recording.whole().tolist(), recording.notes) == (fs, signal.tolist(), [])


def test_a_loss_between_two_ticks_is_not_read_across(tmp_path):
    rows = np.delete(np.arange(30 * 250), np.arange(2600, 2660))
    pd.DataFrame({"time (s)": rows // 250, "ecg": rows}).to_csv(tmp_path / "a.csv", index=False)
    found = open_recording(tmp_path / "a.csv").whole()
    assert np.flatnonzero(found != np.arange(len(found))).tolist() == list(range(2500, 2750))


def test_a_pipe_gives_what_its_file_does(tmp_path):
    class Trickle(io.BytesIO):
        def read1(self, _=-1):
            return super().read1(700)

    signal = noise(16 * 2000)
    packets = troubled(2000, np.random.default_rng(0), 0.02, 0.02, 1)
    for layout in LAYOUTS[:3]:
        path = logged(tmp_path, signal, 200, 16, packets, layout)
        (piped,) = piped_leads(Trickle(path.read_bytes()), None, None, 1, None).each
        assert np.array_equal(piped.whole(), open_recording(path).whole(), equal_nan=True)


def sensor(tmp_path, heading, step):
    frame = pd.DataFrame({heading: np.arange(1200) * step, "acc": noise(1200)})
    frame.round(6).to_csv(tmp_path / "a.csv", index=False)
    return tmp_path / "a.csv"


@pytest.mark.parametrize("step", [0.1, 5, 100, 1000])
def test_a_unit_that_is_in_doubt_is_asked_for(tmp_path, step):
    with pytest.raises(InputError, match=r"unit of its time column.*--fs"):
        open_named(sensor(tmp_path, "time", step), None, [], None, None)


@pytest.mark.parametrize(
    ("heading", "step", "given", "model_fs", "fs"),
    [
        ("time (s)", 0.1, None, None, 10),
        ("time_ms", 100, None, None, 10),
        ("time", 0.1, 10, None, 10),
        ("time", 100, None, 12, 10),
        ("time", 0.01, None, None, 100),
        ("time (min)", 0.5, None, None, 0.03333),
    ],
)
def test_a_header_a_rate_or_a_model_settles_the_unit(tmp_path, heading, step, given, model_fs, fs):
    (lead,) = open_named(sensor(tmp_path, heading, step), given, [], None, model_fs).each
    assert (lead.fs, len(lead.whole()), lead.notes) == (fs, 1200, [])


def test_ten_rows_a_second_are_no_ecg_at_ten_kilohertz(tmp_path):
    with pytest.raises(InputError, match="in doubt"):
        open_recording(sensor(tmp_path, "time", 0.1), lead="acc")


@pytest.mark.parametrize(
    ("form", "start"),
    [
        ("%Y/%m/%d %H:%M", "2018-05-22T14:03:00"),
        ("%d.%m.%Y %H:%M", "2018-05-22T14:03:00"),
        ("%I:%M %p", "14:03:00"),
    ],
)
def test_stamps_in_minutes_ask_for_the_rate_and_give_the_start(tmp_path, form, start):
    stamps = pd.date_range("2018-05-22 14:03:45", periods=3840, freq="7812500ns").strftime(form)
    pd.DataFrame({"time": stamps, "ecg": noise(3840)}).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match="--fs"):
        open_recording(tmp_path / "a.csv")
    recording = open_recording(tmp_path / "a.csv", 128)
    assert (recording.clock.start, recording.whole().tolist()) == (start, noise(3840).tolist())


@pytest.mark.parametrize("height", [200, 32_767, -(2**31), 1e12])
@pytest.mark.parametrize("at", [0, 5000, 5021, 5130])
def test_an_absurd_sample_is_a_missing_one(record, height, at):
    spoiled, missing = record("115", 30), record("115", 30)
    spoiled[at], missing[at] = height, np.nan
    with warnings.catch_warnings(action="error"):
        found, expected = scored(spoiled), scored(missing)
    assert found.samples.tolist() == expected.samples.tolist()
    assert (set(found.labels), found.episodes, found.unreadable) == ({"N"}, [], [])

"""A dangerous rhythm is never noise, and noise is never a heartbeat."""

import numpy as np
import pytest
from hearts import FS, episodes, fibrillating, laid, losing_contact, median_beats, scored
from scipy.signal import resample_poly
from support import assert_adds_up, shared_beats

from protoserve.ecg import Stream
from protoserve.signals.formats import open_recording

SINUS = [("N", 0.8)] * 30


@pytest.mark.parametrize(("bpm", "count"), [(110, 600), (150, 300), (200, 200)])
def test_a_long_run_of_v_stays_v_and_the_usual_beat_survives_it(shapes, bpm, count):
    signal, times = laid(shapes, SINUS + [("V", 60 / bpm)] * count + SINUS)
    beats = scored(signal)
    (episode,) = episodes(beats, "VT", "VF")
    assert episode.label == "VT"
    assert episode.time == pytest.approx(times[30], abs=2)
    assert episode.beats == pytest.approx(count, abs=4)
    assert episode.rate == pytest.approx(bpm, rel=0.05)
    assert np.mean(beats.labels[30:-30] == "V") > 0.97
    assert set(beats.labels[-28:]) == {"N"}
    assert np.corrcoef(beats.elements.usual[[20, -31], 0])[0, 1] > 0.95
    assert beats.unreadable == []


@pytest.mark.parametrize("name", ["119", "205", "215"])
def test_a_slow_ventricular_rhythm_is_v_but_no_tachycardia(data, record, name):
    shapes = median_beats(data, record, name)
    beats = scored(laid(shapes, SINUS + [("V", 0.85)] * 200 + SINUS)[0])
    assert np.mean(beats.labels[30:-30] == "V") > 0.85
    assert episodes(beats, "VT", "VF") == []


def test_a_lasting_change_of_lead_becomes_the_usual_beat(data, record):
    header = data / "mitdb" / "112"
    other = open_recording(header, lead="2").whole()[120 * FS : 300 * FS]
    beats = scored(np.concatenate([record("112", 120), other]))
    assert np.mean(beats.labels[beats.times > 180] == "N") > 0.98


def test_a_recording_that_opens_in_vt_is_vt(shapes):
    beats = scored(laid(shapes, [("V", 0.33)] * 90)[0])
    assert sum(one.duration_s for one in episodes(beats, "VT")) > 25
    assert np.mean(beats.labels == "V") > 0.8


@pytest.mark.parametrize("change", [1, -1000, 0.001])
def test_fibrillation_is_an_explained_episode_with_no_beats_and_no_pause(eventful, change):
    beats = scored(eventful * change)
    (episode,) = episodes(beats, "VF")
    assert (episode.time, episode.duration_s) == pytest.approx((55, 20), abs=3)
    assert episode.rate == pytest.approx(300, abs=50)
    assert not ((beats.times > 59) & (beats.times < 74)).any()
    assert beats.summary["analysable_s"] > beats.summary["duration_s"] - 3
    assert beats.summary["pauses"] == []
    assert (episode.rule, episode.explanation.label) == (None, "VF")
    assert_adds_up(row := episode.explanation.to_dict())
    for piece in row["evidence"]:
        assert all(53 * FS < span["start"] < span["end"] < 77 * FS for span in piece["spans"])
        assert all(near["id"] in beats.bundle.prototypes for near in piece["prototypes"])


def test_nothing_but_fibrillation_is_not_blamed_on_the_lead():
    summary = scored(fibrillating(30)).summary
    assert {episode["label"] for episode in summary["episodes"]} <= {"VF", "VT"}
    assert sum(one["duration_s"] for one in summary["episodes"] if one["label"] == "VF") > 22
    assert (summary["verdict"], summary["warnings"]) == ("other", [])


def test_a_stream_announces_vt_and_vf_within_ten_seconds(eventful):
    stream, announced = Stream(FS), {}
    for start in range(0, len(eventful), 90):
        for episode in stream.push(eventful[start : start + 90]).episodes:
            announced.setdefault(episode.label, (start + 90) / FS)
    assert 25 < announced["VT"] < 35
    assert 55 < announced["VF"] < 65


def test_the_flutter_and_the_long_runs_of_two_training_records_are_found(data):
    flutter = episodes(scored(data / "mitdb" / "207", None, lead=1), "VF", "VT")
    assert sum(one.duration_s for one in flutter if 1535 < one.time < 1640) > 85
    runs = episodes(scored(data / "mitdb" / "223", None, lead=1), "VT")
    assert sorted(one.beats for one in runs)[-2:] == pytest.approx([67, 97], abs=8)
    runs = episodes(scored(data / "mitdb" / "223", None), "VT")
    assert sum(one.beats for one in runs if one.beats > 8) > 130


@pytest.mark.parametrize("kind", ["em", "ma", "bw"])
def test_recorded_noise_is_no_rhythm(data, kind):
    summary = scored(open_recording(data / "nstdb" / kind, lead="1").whole()[: 300 * FS]).summary
    assert (summary["verdict"], summary["episodes"]) == ("unreadable", [])
    assert summary["beats"] < 10
    assert summary["warnings"]


@pytest.mark.parametrize("seed", range(3))
def test_electrodes_that_lose_contact_give_no_ectopy_and_no_pause(record, seed):
    summary = scored(losing_contact(record("101", 120), seed)).summary
    assert summary["counts"]["V"] + summary["counts"]["S"] <= 1
    assert {episode["label"] for episode in summary["episodes"]} <= {"flatline"}
    assert "unreadable" in summary["warnings"][-1]


def test_a_saturated_amplifier_is_no_pause(record):
    assert scored(record("208", 1475)[1175 * FS :]).summary["pauses"] == []


@pytest.mark.parametrize("height", [1, -4])
def test_pacing_spikes_without_a_heartbeat_are_a_pause(shapes, height):
    signal, times = laid(shapes, [*SINUS, ("N", 10), *SINUS])
    signal[(np.arange(times[29] + 0.9, times[30] - 0.5, 0.9) * FS).astype(int)] += height * 3
    beats = scored(signal)
    assert len(beats) == len(times)
    assert [pause["duration_s"] for pause in beats.summary["pauses"]] == [
        pytest.approx(10, abs=0.4)
    ]


def test_a_heart_that_stops_for_good_is_a_pause(shapes):
    signal, times = laid(shapes, SINUS)
    beats = scored(np.append(signal, np.random.default_rng(0).normal(0, 0.01, 15 * FS)))
    (pause,) = episodes(beats, "pause")
    assert (pause.time, pause.duration_s) == pytest.approx((times[-1], 15.7), abs=0.1)


@pytest.mark.parametrize("bpm", [20, 40, 120, 200, 250, 295])
@pytest.mark.parametrize("name", ["101", "115"])
def test_every_beat_is_found_at_any_rate_in_range(data, record, name, bpm):
    signal, times = laid(median_beats(data, record, name), [("N", 60 / bpm)] * 60)
    start_s = times[0] - 0.4
    beats, times = scored(signal[int(start_s * FS) :]), times - start_s
    assert len(beats) == len(times)
    assert shared_beats(times, beats.times, 0.05)[0].all()
    assert episodes(beats, "VT", "VF") == []


def test_a_childs_narrow_complexes_are_no_spikes(record):
    adult = scored(record("115", 120))
    assert len(scored(resample_poly(record("115", 120), 10, 19))) == pytest.approx(
        len(adult), abs=1
    )


@pytest.mark.parametrize("bpm", [400, 500])
def test_a_rate_beyond_the_range_warns_and_is_never_halved(record, bpm):
    summary = scored(record("112", 120), FS * bpm / 86).summary
    assert summary["beats"] < 8
    assert "faster than 300" in " ".join(summary["warnings"])


@pytest.mark.parametrize(
    ("name", "lead"), [("a103l", "PLETH"), ("03700181", "ABP"), ("03700181", "RESP")]
)
def test_a_channel_that_is_no_ecg_warns(data, name, lead):
    summary = scored(data / "ecg-formats" / name, None, lead=lead).summary
    assert summary["verdict"] == "unreadable"
    assert "Check the lead" in summary["warnings"][-1]


@pytest.mark.parametrize(
    ("label", "seconds", "verdict"), [("VF", 10, "other"), ("VT", 31, "other"), ("VT", 10, "AF")]
)
def test_af_hides_no_vf_or_sustained_vt(record, tmp_path, label, seconds, verdict):
    beats, file = scored(record("201", 120)), tmp_path / "a.corrections.csv"
    assert (beats.summary["verdict"], beats.summary["most_serious"]) == ("AF", "AF")
    file.write_text(f"action,sample,end,label\nepisode,0,{seconds * 360},{label}")
    summary = beats.relabel(file).summary
    assert (summary["verdict"], summary["most_serious"]) == (verdict, label)


def test_marked_vf_has_no_beats_until_it_is_rejected(record, tmp_path):
    beats, file = scored(record("119", 120)), tmp_path / "a.corrections.csv"
    file.write_text('action;sample;end;label\nepisode;3.600;"14,400";VF\n')
    fixed = beats.relabel(file)
    outside = (beats.times < 10) | (beats.times > 40)
    assert fixed.summary["beats"] == outside.sum()
    assert [one.label for one in fixed.episodes if 10 < one.time + one.duration_s < 41] == ["VF"]
    file.write_text(file.read_text() + "reject;3600,00;14400;VF\n")
    assert beats.relabel(file).summary["counts"] == beats.summary["counts"]

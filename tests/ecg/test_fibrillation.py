import numpy as np
import pytest
from hearts import FS, episodes, laid, median_beats, scored
from support import assert_adds_up

import protoserve


def test_fibrillation_within_sinus_rhythm_is_one_episode_without_s_beats(record):
    sinus = record("101", 240)
    beats = scored(np.concatenate([sinus[: 120 * FS], record("201", 120), sinus[120 * FS :]]))
    (episode,) = episodes(beats, "AF")
    assert (episode.time, episode.time + episode.duration_s) == pytest.approx((120, 240), abs=15)
    assert beats.summary["verdict"] == "AF"
    assert beats.summary["af_burden"] == pytest.approx(1 / 3, abs=0.06)
    assert "S" not in beats.labels[(beats.times > 150) & (beats.times < 240)]
    assert (episode.rule, episode.explanation.label) == (None, "AF")
    assert_adds_up(episode.explanation.to_dict())
    spans = [span for piece in episode.explanation.evidence for span in piece.spans]
    assert all(((beats.samples > s.start) & (beats.samples < s.end)).any() for s in spans)


@pytest.mark.parametrize("seconds", [10, 30, 90])
@pytest.mark.parametrize(("name", "verdict"), [("201", "AF"), ("122", "sinus"), ("119", "other")])
def test_a_short_recording_has_a_verdict(record, name, verdict, seconds):
    summary = scored(record(name, seconds)).summary
    assert summary["verdict"] == verdict
    assert summary["af_burden"] == pytest.approx(float(verdict == "AF"), abs=0.1)


@pytest.mark.parametrize("name", ["106", "118", "208", "209", "220"])
def test_frequent_ectopy_is_not_fibrillation(record, name):
    assert scored(record(name, 900)).summary["af_burden"] < 0.03


BEATS = np.arange(150)
NOT_ECTOPIC = {
    "a rise in rate": np.interp(BEATS, [30, 70], [0.9, 0.4]),
    "breathing": 0.95 + 0.1 * np.sin(BEATS * 1.2),
    "heart block": np.where(BEATS // 25 % 2, 1.6, 0.83),
}


@pytest.mark.parametrize("rhythm", NOT_ECTOPIC)
def test_a_changing_sinus_rate_is_neither_s_nor_fibrillation(data, record, rhythm):
    plan = [("N", seconds) for seconds in NOT_ECTOPIC[rhythm]]
    beats = scored(laid(median_beats(data, record, "101"), plan)[0])
    assert (beats.labels != "N").sum() <= 2
    assert episodes(beats, "AF", "SVT") == []


def test_a_window_and_a_passage_explain_again_in_their_own_bundles(record, eventful, ecg):
    for folder, beats, label in (("window", eventful, "VF"), ("passage", record("201", 60), "AF")):
        told = episodes(scored(beats), label)[0].to_dict(inputs=True)["explanation"]
        again = protoserve.load(ecg.bundle.path / folder).explain([told["input"]])[0]
        assert again.logits == pytest.approx(told["logits"], abs=0.05)
        assert again.evidence[0].spans[0].start == pytest.approx(
            told["evidence"][0]["spans"][0]["start"], abs=1
        )
        assert label in again.to_svg()

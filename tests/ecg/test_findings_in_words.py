"""An episode is explained as itself."""

import re

import numpy as np
import pytest
from hearts import FS, episodes, laid, scored
from support import cli

SINUS = [("N", 0.8)] * 30


def test_af_says_how_irregular_it_is_and_that_no_p_wave_repeats(record):
    (af,) = episodes(scored(record("201", 120)), "AF")
    for words in (
        "includes irregular flutter",
        "irregular intervals (typically",
        "no clearly repeating P",
    ):
        assert words in af.sentence
    assert af.to_dict()["explanation"]["sentence"] == af.explanation.sentence == af.sentence


def test_vf_is_told_by_its_traits_and_in_seconds(eventful):
    (vf,) = episodes(scored(eventful), "VF")
    assert "waves a minute" in vf.sentence
    assert "sample" not in vf.sentence
    names = {piece.spans[0].name for piece in vf.explanation.evidence}
    assert names == {"rate", "width", "baseline", "regularity", "noise"}


@pytest.mark.parametrize(("count", "name"), [(6, "Non-sustained VT"), (90, "Sustained VT")])
def test_vt_is_called_non_sustained_when_it_is(shapes, count, name):
    (vt,) = episodes(scored(laid(shapes, SINUS + [("V", 0.4)] * count + SINUS)[0]), "VT")
    assert vt.sentence.startswith(name)


def test_the_extreme_rates_rest_on_no_false_or_missed_beat(shapes):
    signal, times = laid(shapes, SINUS * 2)
    given = np.sort(np.append(np.delete(times, 40), times[15] + 0.4) * FS).astype(int)
    rates = scored(signal, beats=given).summary["heart_rate"]
    assert (rates["lowest"], rates["highest"]) == pytest.approx((75, 75), abs=1.5)


def test_variability_is_withheld_in_block_and_in_pacing(shapes, record):
    blocked = scored(laid(shapes, ([("N", 0.8)] * 9 + [("N", 1.6)]) * 12)[0]).summary
    assert "blocked" in blocked["hrv_withheld"]
    assert blocked["hrv"]["sdnn_ms"] is None
    assert "pacemaker" in scored(record("107", 120)).summary["hrv_withheld"]
    assert scored(record("101", 120)).summary["hrv_withheld"] is None


def test_a_reader_adds_changes_and_moves_an_episode_and_the_verdict_follows(record, tmp_path):
    beats, file = scored(record("101", 120)), tmp_path / "a.corrections.csv"
    rows = ["action,sample,end,label", f"episode,{10 * FS},{60 * FS},AF", "checked,5,,"]
    file.write_text("\n".join(rows))
    fixed = beats.relabel(file)
    assert (beats.summary["verdict"], fixed.summary["verdict"]) == ("sinus", "AF")
    assert fixed.summary["af_burden"] == pytest.approx(50 / 120, abs=0.01)
    rows += [f"reject,{10 * FS},{60 * FS},AF", f"episode,{20 * FS},{30 * FS},SVT"]
    file.write_text("\n".join(rows))
    (episode,) = (fixed := beats.relabel(file)).episodes
    assert (episode.label, episode.time, episode.duration_s) == ("SVT", 20, 10)
    assert (fixed.summary["verdict"], episode.rule) == ("other", "marked by a person")


def test_between_scores_a_part_as_a_recording_of_its_own(data, record, tmp_path):
    score = ["score", data / "mitdb" / "119", "--lead", "1", "--start", "2025-03-01T23:55"]
    done = cli(*score, "--between", "2025-03-02T00:01", "00:03", "-o", tmp_path / "a.csv")
    assert "0:02:00 long" in done.stderr
    assert (
        f"{len(scored(record('119', 480)[360 * FS :]))} beats, from 2025-03-02 00:01:00"
        in done.stderr
    )
    assert "before --between starts" in cli(*score, "--between", "4000", "5000").stderr


def test_a_narrow_spike_keeps_its_height_in_the_trace_of_a_pause(shapes):
    signal, times = laid(shapes, [*SINUS, ("N", 10), *SINUS])
    signal[int((times[29] + 5) * FS)] += 3
    (stretch,) = scored(signal).stretches
    assert np.ptp(stretch.trace[0, int(times[29] + 3) * 125 :][:500]) == pytest.approx(3, rel=0.2)


def test_a_pauses_picture_shows_the_signal_before_its_last_beat(record):
    beats = scored(record("232", 120))
    pause = next(one for one in beats.episodes if one.label == "pause")
    last = beats[int(beats.samples.searchsorted(pause.explanation.sample))]
    curves = [re.findall(r' d="([^"]{500,})"', one.to_svg()) for one in (pause.explanation, last)]
    assert curves[0]
    assert curves[0] == curves[1]

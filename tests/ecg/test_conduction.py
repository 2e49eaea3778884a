"""Rhythms in which the atria and the ventricles part ways."""

import re

import numpy as np
import pytest
from hearts import FS, episodes, laid, median_beats, scored
from support import assert_adds_up

from protoserve.ecg import Stream

P_WAVE = slice(62)  # of a beat's shape


@pytest.fixture(scope="module")
def normal(data, record):
    return median_beats(data, record, "101")["N"]


def heart(normal, p_times, qrs_times, seconds=60):
    """A P wave's time is that of the QRS that would follow it without delay."""
    signal = np.random.default_rng(0).normal(0, 0.01, seconds * FS)
    p_wave = normal[P_WAVE] - np.linspace(*normal[P_WAVE][[0, -1]], P_WAVE.stop)
    complex_ = np.append(np.linspace(0, normal[P_WAVE.stop], P_WAVE.stop), normal[P_WAVE.stop :])
    for times, wave in ((p_times, p_wave), (qrs_times, complex_)):
        for start in (times[times < seconds - 1] * FS).astype(int):
            signal[start : start + len(wave)] += wave
    return signal


P_TIMES = 0.2 + np.cumsum(np.random.default_rng(1).normal(0.8, 0.01, 80))
PLACES = np.arange(len(P_TIMES))
BLOCKS = {
    "Wenckebach": (P_TIMES + np.array([0, 0.09, 0.14, 0])[PLACES % 4])[PLACES % 4 < 3],
    "Mobitz II": P_TIMES[PLACES % 5 < 4],
    "2:1": P_TIMES[::2],
    "complete": np.arange(0.5, 60, 1.77),
}


@pytest.mark.parametrize("kind", BLOCKS)
def test_block_is_found_and_named_with_its_p_waves(normal, kind):
    beats = scored(heart(normal, P_TIMES, BLOCKS[kind]))
    blocks = episodes(beats, "AV block")
    assert sum(one.duration_s for one in blocks) > 30
    assert set(beats.labels) == {"N"}
    assert (beats.summary["verdict"], episodes(beats, "AF")) == ("other", [])
    assert "conduction" not in beats.summary["not_examined"]

    longest = max(blocks, key=lambda one: one.duration_s)
    assert kind in longest.sentence
    assert (longest.rule, longest.explanation.label) == (None, "AV block")
    assert_adds_up(longest.explanation.to_dict())
    assert "P blocked" in longest.explanation.to_svg()
    named = re.search(r"P waves? at (.*) (was|were) not conducted", longest.sentence)[1]
    conducted = np.abs(np.subtract.outer(P_TIMES, BLOCKS[kind] - 0.07)).min(axis=1) < 0.08
    for time_s in map(float, re.findall(r"[\d.]+", named)):
        nearest = np.abs(P_TIMES + 0.1 - time_s).argmin()
        assert P_TIMES[nearest] + 0.1 == pytest.approx(time_s, abs=0.12)
        assert kind == "complete" or not conducted[nearest]


def test_a_stream_tells_block_as_its_file_does(normal):
    signal, stream = heart(normal, P_TIMES, BLOCKS["Wenckebach"]), Stream(FS)
    for chunk in np.array_split(signal, 40):
        stream.push(chunk)
        stream = Stream.restore(stream.snapshot())
    stream.close()
    whole = scored(signal).episodes
    assert stream.episodes == whole
    assert [one.sentence for one in stream.episodes] == [one.sentence for one in whole]


def test_a_sinus_node_that_skips_is_no_av_block(normal):
    fired = P_TIMES[PLACES % 7 < 6]
    assert episodes(scored(heart(normal, fired, fired)), "AV block", "AF") == []


@pytest.mark.parametrize("ratio", [3, 4])
def test_regular_flutter_is_found_and_named(normal, ratio):
    phase = np.arange(60 * FS) / FS / 0.21
    signal = heart(normal, np.zeros(0), np.arange(0.3, 60, 0.21 * ratio))
    signal += 0.2 * np.interp(phase % 1, [0, 0.7, 1], [1, 0, 1])
    beats = scored(signal)
    (flutter,) = episodes(beats, "AF")
    assert beats.summary["af_burden"] > 0.9
    assert "It looks like flutter." in flutter.sentence


def test_af_of_a_few_seconds_is_found(record):
    sinus, burst = record("101", 60), record("201", 28)[20 * FS :]
    burst = burst - np.median(burst) + np.median(sinus)
    (af,) = episodes(scored(np.concatenate([sinus[: 30 * FS], burst, sinus[30 * FS :]])), "AF")
    assert (af.time, af.time + af.duration_s) == pytest.approx((30, 38), abs=4)


def test_a_slow_run_of_v_is_idioventricular(shapes):
    sinus = [("N", 0.9)] * 25
    signal, times = laid(shapes, sinus + [("V", 0.85)] * 9 + sinus)
    (run,) = scored(signal).episodes
    assert (run.label, run.beats) == ("idioventricular", 9)
    assert run.time == pytest.approx(times[25], abs=0.1)

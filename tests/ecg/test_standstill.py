"""A heart that stops is never dropped, and a lead that shrinks is no standstill."""

import numpy as np
import pytest
from hearts import FS, episodes, laid, scored

from protoserve.ecg import Stream

SINUS = [("N", 0.8)] * 60


def stopping(shapes, seconds, p_waves):
    signal, times = laid(shapes, [*SINUS, ("N", seconds), *SINUS])
    p_wave = shapes["N"][:62] - np.linspace(*shapes["N"][[0, 61]], 62)
    for at in np.arange(times[59] + 0.8, times[60] - 1, 0.8) if p_waves else ():
        signal[int(at * FS) : int(at * FS) + 62] += p_wave
    return signal, times


@pytest.mark.parametrize("p_waves", [False, True])
@pytest.mark.parametrize("seconds", [8, 45, 200])
def test_a_standstill_is_one_whole_pause(shapes, seconds, p_waves):
    signal, times = stopping(shapes, seconds, p_waves)
    beats = scored(signal)
    (pause,) = episodes(beats, "pause", "flatline")
    assert (pause.time, pause.time + pause.duration_s) == pytest.approx(times[59:61], abs=0.1)
    assert (len(beats), beats.unreadable) == (len(times), [])
    assert pause.explanation.sentence.startswith(
        f"Pause for {pause.duration_s / 60:.0f} min" if seconds > 120 else "Pause for"
    )


@pytest.mark.parametrize("gain", [0.15, 0.03])
def test_a_lead_that_shrinks_for_good_is_read_again(record, gain):
    signal = record("101", 300)
    signal = signal - signal[60 * FS]
    whole = scored(signal)
    signal[60 * FS :] *= gain
    beats = scored(signal)
    assert (beats.times > 110).sum() == pytest.approx((whole.times > 110).sum(), abs=2)
    assert all(one.time + one.duration_s < 110 for one in episodes(beats, "pause", "flatline"))


def test_a_flat_line_after_good_beats_is_a_finding_that_says_what_it_may_be(shapes):
    signal, times = laid(shapes, [*SINUS, ("N", 30), *SINUS])
    signal[int((times[59] + 0.6) * FS) : int((times[60] - 1) * FS)] = 0
    beats = scored(signal)
    (flat,) = episodes(beats, "flatline")
    assert (flat.time, flat.time + flat.duration_s) == pytest.approx(times[59:61], abs=2.5)
    assert "a standstill, or a loose electrode" in flat.sentence
    assert "flat or quiet" in beats.summary["warnings"][0]
    assert episodes(beats.relabel({int(beats.samples[3]): "V"}), "flatline") == [flat]

    stream = Stream(FS)
    for chunk in np.array_split(signal, 170):
        stream = Stream.restore(stream.snapshot()) if len(stream.push(chunk)) == 0 else stream
    stream.close()
    assert stream.episodes == beats.episodes


def test_a_flat_line_with_no_beats_before_it_is_only_unreadable():
    assert scored(np.zeros(30 * FS)).episodes == []

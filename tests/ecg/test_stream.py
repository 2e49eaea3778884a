import gc
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import examples

from protoserve.ecg import Stream, score
from protoserve.ecg.qrs.unreadable import Unreadable
from protoserve.ecg.scored import join
from protoserve.ecg.summary.figures import summarise
from protoserve.ecg.summary.stretches import Stretch
from protoserve.errors import UsageError


@pytest.fixture(scope="module")
def rough(record, eventful):
    signal = np.concatenate([record("208", 150), eventful, record("201", 70)])
    signal[9000:9900] = np.nan
    signal[20_000:24_000] = np.random.default_rng(0).normal(0, 4, 4000)
    signal[30_000:31_000] = 1
    return signal


@settings(max_examples=examples(15))
@given(
    sizes=st.lists(st.integers(0, 40) | st.integers(0, 9000), min_size=1, max_size=9),
    fs=st.sampled_from([360, 333.3, 400]),
)
def test_any_chunking_gives_the_files_beats(rough, sizes, fs):
    edges = np.cumsum(np.resize([*sizes, 500], 3000))
    stream = Stream(fs)
    pieces = [stream.push(chunk) for chunk in np.split(rough, edges[edges < len(rough)])]
    streamed, whole = join([*pieces, stream.close()]), score(rough, fs)
    assert streamed.samples.tolist() == whole.samples.tolist()
    assert streamed.labels.tolist() == whole.labels.tolist()
    assert streamed.logits == pytest.approx(whole.logits, abs=2e-3)
    assert streamed.summary == whole.summary
    assert stream.episodes == whole.episodes
    assert {"VT", "VF", "AF"} <= {episode.label for episode in whole.episodes}


@pytest.mark.parametrize("fs", [360, 371.7])
@pytest.mark.release
def test_after_the_warm_up_each_beat_comes_within_five_seconds(rough, fs):
    stream, delays = Stream(fs), []
    for start in range(0, len(rough), 18):
        now = (start + 18) / fs
        delays += [now - time for time in stream.push(rough[start : start + 18]).times if now > 10]
    assert len(delays) > 150
    assert max(delays) < 5


@pytest.mark.release
def test_a_streams_memory_does_not_grow(record):
    signal, stream, held = record("101"), Stream(360), []
    tracemalloc.start()
    for _ in range(8):
        stream.push(signal)
        gc.collect()  # the interpreter's own free lists and caches are not the stream's
        sys._clear_type_cache()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] < held[1] + 50_000


def test_a_closed_stream_takes_no_more():
    stream = Stream(250)
    assert len(stream.close()) == len(stream.close()) == 0
    with pytest.raises(UsageError):
        stream.push([0.0])


def test_the_summary_counts_patterns_but_none_across_a_gap(ecg):
    labels = np.array(list("NNVVNNVVVVNN" + "NVNVNVNN" + "NSNNV" + "VNN"))
    rr_previous_s = np.ones(len(labels))
    rr_previous_s[[0, 25]], rr_previous_s[5] = np.nan, 2.5
    gap, samples = [Unreadable(2410, 2490, "noise")], np.arange(len(labels)) * 100
    beats = samples, labels, rr_previous_s, np.full(len(labels), 100)
    whole = Stretch(100, [""], 3000, 1, 0, np.zeros((1, 0)), gap, *beats)
    summary = summarise(whole, ["N", "S", "V"], ecg.manifest.ecg)
    assert summary["patterns"]["V"] == {"couplets": 1, "runs": 1, "longest_run": 4, "bigeminy": 1}
    assert summary["counts"] == {"N": 16, "S": 1, "V": 11}
    assert summary["analysable_s"] == 29.2
    assert summary["heart_rate"] == {"lowest": 50.5, "mean": 56.7, "highest": 60.0}

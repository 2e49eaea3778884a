"""A stream's answers depend on its samples alone: not on chunks, company or a restore."""

import json

import numpy as np
import pytest
import safetensors.numpy
from hearts import laid
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FIXTURES, examples

import protoserve
from protoserve.ecg import Stream, push_many, score, snapshots
from protoserve.ecg.scored import join
from protoserve.errors import InputError, UsageError

pytestmark = pytest.mark.filterwarnings("ignore::protoserve.InputWarning")


@pytest.fixture(scope="module")
def signals(record, eventful):
    """Each with its rate and any given beats."""
    rough = np.concatenate([record("208", 50), eventful])
    rough[9000:9900] = np.nan
    rough[12_000:15_000] = np.random.default_rng(0).normal(0, 4, 3000)
    stopped = record("100", 60).copy()
    stopped[7000:11_000] = stopped[7000] + np.random.default_rng(0).normal(0, 0.004, 4000)
    noisy = np.roll(rough, 3) * -0.5
    noisy[20_000:26_000] += np.random.default_rng(1).normal(0, 1, 6000)
    return [
        (rough, 360, None),
        (np.column_stack([rough, noisy]), 360, None),
        (stopped, 360, None),
        (record("201", 100) * 1e6 + 1e9, 360, None),
        (record("119", 60), 250, None),
        (record("119", 40), 360, np.arange(20, 14_000, 30)),
        (np.full(9000, np.nan), 360, None),
        (record("100", 4), 360, None),
    ]


@pytest.fixture(scope="module")
def wholes(signals):
    return [score(signal, fs, beats=beats) for signal, fs, beats in signals]


def assert_same(pieces, episodes, whole):
    streamed = join(pieces)
    assert streamed.samples.tolist() == whole.samples.tolist()
    assert streamed.labels.tolist() == whole.labels.tolist()
    assert streamed.logits == pytest.approx(whole.logits, abs=2e-3)
    assert streamed.summary == whole.summary
    assert episodes == whole.episodes
    for ours, theirs in zip(episodes, whole.episodes, strict=True):
        assert ours.example.logits == pytest.approx(theirs.example.logits, abs=2e-3)


@settings(max_examples=examples(6))
@given(seed=st.integers(0, 2**32), longest=st.sampled_from([400, 3000, 40_000]))
@pytest.mark.release
def test_any_chunks_any_company_and_any_restores_give_the_files_answer(
    signals, wholes, seed, longest
):
    rng = np.random.default_rng(seed)
    streams = [Stream(fs, beats=beats) for _, fs, beats in signals]
    left, pieces = [signal for signal, _, _ in signals], [[] for _ in signals]
    while any(map(len, left)):
        some = rng.permutation(len(streams))[: rng.integers(1, len(streams) + 1)]
        sizes = rng.integers(0, longest, len(some))
        chunks = [left[i][:size] for i, size in zip(some, sizes, strict=True)]
        for i, size, beats in zip(
            some, sizes, push_many([streams[i] for i in some], chunks), strict=True
        ):
            left[i] = left[i][size:]
            pieces[i].append(beats)
            if rng.random() < 0.2:
                streams[i] = Stream.restore(streams[i].snapshot())
    for stream, own, whole in zip(streams, pieces, wholes, strict=True):
        assert_same([*own, stream.close()], stream.episodes, whole)
    assert {"VT", "VF", "AF", "pause"} <= {one.label for whole in wholes for one in whole.episodes}


def test_a_restored_stream_continues_bit_for_bit(signals):
    signal = signals[1][0]
    original = Stream(360)
    for chunk in np.array_split(signal, 60):
        copy = Stream.restore(original.snapshot())
        ours, theirs = copy.push(chunk), original.push(chunk)
        assert ours.to_dicts(inputs=True) == theirs.to_dicts(inputs=True)
        assert copy.snapshot() == original.snapshot()


def test_a_long_run_keeps_its_start_and_its_usual_beat_through_a_restore(shapes):
    signal = laid(shapes, [("N", 0.8)] * 30 + [("V", 0.45)] * 900)[0]
    stream = Stream(360)
    first = stream.push(signal[:120_000])
    stream = Stream.restore(stream.snapshot())
    pieces = [first, stream.push(signal[120_000:]), stream.close()]
    assert_same(pieces, stream.episodes, score(signal, 360))
    assert max(episode.beats for episode in stream.episodes) > 850


def test_an_episode_that_outlasts_two_restores_keeps_its_start(shapes):
    signal = laid(shapes, [("N", 0.8)] * 30 + [("N", 0.8), ("V", 0.5)] * 800)[0]
    stream = Stream(360)
    for chunk in np.split(signal, [250_000, 300_000]):
        stream = Stream.restore(stream.snapshot())
        stream.push(chunk)
    stream.close()
    assert stream.episodes == score(signal, 360).episodes
    assert max(episode.beats for episode in stream.episodes) > 1500


def test_a_refused_chunk_names_its_stream_and_moves_none(record):
    signal, streams = record("100", 20), [Stream(360), Stream(360)]
    with pytest.raises(InputError, match="stream 1: the signal must be numbers"):
        push_many(streams, [signal, ["a"]])
    for misuse in ([streams, [signal]], [streams[:1] * 2, [signal] * 2], [[None], [signal]]):
        with pytest.raises(UsageError):
            push_many(*misuse)
    assert push_many([], []) == []
    good, wild = push_many(streams, [signal, np.resize([1e300, -np.inf, 1e14, np.nan], 7200)])
    assert (good.samples.tolist(), len(wild)) == (Stream(360).push(signal).samples.tolist(), 0)


def test_streams_of_different_models_go_together(record):
    signal, old = record("119", 30), protoserve.load(FIXTURES / "ecg" / "bundle")
    answers = push_many([Stream(360), Stream(360, model=old)], [signal] * 2)
    assert answers[1].to_dicts() == Stream(360, model=old).push(signal).to_dicts()
    assert answers[0].bundle is not old.bundle


def test_padding_for_a_gpu_changes_nothing(signals, wholes, monkeypatch):
    def padded(count, session):
        return count and 1 << (count - 1).bit_length()

    monkeypatch.setattr("protoserve.ecg.networks.padded_size", padded)
    monkeypatch.setattr("protoserve.ecg.qrs.detector.padded_size", padded)
    beats = score(signals[1][0], 360)
    assert_same([beats], beats.episodes, wholes[1])


@pytest.fixture(scope="module")
def saved(signals):
    stream = Stream(360)
    stream.push(signals[0][0][:-5000])
    return stream.snapshot()


def test_a_snapshot_of_another_model_is_refused_with_the_cure(saved):
    with pytest.raises(InputError, match="Restore it with the model that made it"):
        Stream.restore(saved, model=FIXTURES / "ecg" / "bundle")


@given(place=st.floats(0, 1, exclude_max=True), cut=st.booleans())
def test_a_damaged_snapshot_is_refused(saved, place, cut):
    data, at = bytearray(saved), int(place * len(saved))
    data[at] ^= 0x55
    with pytest.raises(InputError, match="damaged"):
        Stream.restore(saved[:at] if cut else data)


def forged(saved, name, change):
    arrays = safetensors.numpy.load(saved)
    del arrays["checksum"]
    arrays[name] = np.ascontiguousarray(change(arrays[name]))
    checksum = np.frombuffer(snapshots._checksum(arrays), np.uint8)
    return safetensors.numpy.save(arrays | {"checksum": checksum})


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("state.signal.framer.samples", lambda values: values * np.nan),
        ("state.signal.framer.samples", lambda values: values[..., 1:]),
        ("state.signal.detector.slopes", lambda values: values * np.nan),
        ("state.signal.framer.resampler.received", lambda values: -values),
        ("state.beats.timeline.found", lambda values: values + 10**12),
        ("state.beats.timeline.found", lambda values: values.astype(float)),
        ("waiting", lambda values: np.zeros((10**5, 1))),
        ("window_traits.samples", lambda values: values[:0]),
    ],
)
def test_a_snapshot_with_a_true_checksum_is_still_checked(saved, name, change):
    Stream.restore(forged(saved, name, lambda values: values))
    with pytest.raises(InputError, match="damaged"):
        Stream.restore(forged(saved, name, change))


def test_a_snapshot_of_a_later_format_asks_for_an_upgrade(saved):
    def later(about):
        text = json.dumps(json.loads(about.tobytes()) | {"format_version": 99})
        return np.frombuffer(text.encode(), np.uint8)

    with pytest.raises(InputError, match="Upgrade protoserve"):
        Stream.restore(forged(saved, "about", later))


def test_a_snapshot_holds_nothing_of_the_streams_beside_it(record):
    quiet, streams = np.zeros(7200), [Stream(360) for _ in range(3)]
    push_many(streams[:2], [record("100", 20), quiet])
    streams[2].push(quiet)
    assert streams[1].snapshot() == streams[2].snapshot()


def test_a_beat_at_the_edge_of_an_unreadable_stretch_starts_no_pause(data):
    beats = score(data / "vfdb" / "425")
    pauses = [one for one in beats.episodes if one.label == "pause"]
    starts_s = np.array([span.start for span in beats.unreadable]) / 250
    assert len(starts_s) > 3
    for pause in pauses:
        assert not ((starts_s > pause.time - 0.1) & (starts_s < pause.time + 1)).any()

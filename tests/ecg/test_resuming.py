import numpy as np
import pytest
from hearts import laid

from protoserve.ecg import score
from protoserve.ecg.resuming import Bookmark, Resumable
from protoserve.ecg.rhythm.episodes import Log


def resumed(signal, model, cuts, fs=360):
    """The steps of streams that each die at one of `cuts`."""
    steps, bookmark = [], Bookmark()
    for cut in [*cuts, len(signal)]:
        stream = Resumable(
            fs, model, [""], Bookmark.model_validate_json(bookmark.model_dump_json())
        )
        assert cut - bookmark.start > 0
        for chunk in np.array_split(signal[bookmark.start : cut, None], 7):
            steps += stream.push(chunk)
        bookmark = steps[-1].bookmark
        assert cut - bookmark.start < 1220 * fs
    return [*steps, stream.close()]


@pytest.mark.parametrize(("name", "fs"), [("119", 360), ("208", 360), ("201", 360), ("100", 257)])
def test_a_resumed_stream_gives_the_files_beats_and_episodes_once(ecg, record, name, fs):
    signal = record(name, 1200)
    steps, whole = resumed(signal, ecg, range(3001, len(signal), 47_777), fs), score(signal, fs)
    assert steps[-1].bookmark.start > 0
    assert np.concatenate([step.beats.samples for step in steps]).tolist() == whole.samples.tolist()
    assert np.concatenate([step.beats.labels for step in steps]).tolist() == whole.labels.tolist()
    assert [span for step in steps for span in step.unreadable] == whole.unreadable
    told = Log(episode for step in steps for episode in step.episodes).in_order()
    assert [(e.label, e.time, e.duration_s, e.beats) for e in told] == [
        (e.label, e.time, e.duration_s, e.beats) for e in whole.episodes
    ]


def test_an_episode_longer_than_the_replay_keeps_its_start(ecg, shapes):
    signal = laid(shapes, [("N", 0.8)] * 30 + [("N", 0.8), ("V", 0.5)] * 800)[0]
    steps = resumed(signal, ecg, [250_000, 300_000])
    told = Log(episode for step in steps for episode in step.episodes).in_order()
    assert told == score(signal, 360).episodes
    assert max(episode.beats for episode in told) > 1500


def test_a_replay_holds_the_usual_beat_where_the_lost_stream_did(ecg, record):
    signal = record("104", 1200)  # paced beats and its own take turns
    steps = resumed(signal, ecg, [360 * second for second in (715, 825, 1100)])
    labels = np.concatenate([step.beats.labels for step in steps])
    assert labels.tolist() == score(signal, 360).labels.tolist()

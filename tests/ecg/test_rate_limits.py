import json

import numpy as np
import pytest
from hearts import episodes, laid, scored
from support import assert_one_line_error, cli
from websockets.sync.client import connect

import protoserve
from protoserve.ecg import Stream, push_many
from protoserve.errors import UsageError

INFANT = (90, 180)


@pytest.fixture(scope="module")
def fast(shapes):
    return laid(shapes, [("N", 60 / 150)] * 150)[0].astype("<f4")


@pytest.mark.parametrize(
    ("bpm", "limits", "adult", "own"),
    [
        (150, INFANT, ["tachycardia"], []),
        (42, (35, 100), ["bradycardia"], []),
        (70, INFANT, [], ["bradycardia"]),
    ],
)
def test_the_limits_decide_what_is_too_fast_or_slow(shapes, bpm, limits, adult, own):
    signal = laid(shapes, [("N", 60 / bpm)] * 100)[0]
    beats = scored(signal, rate_limits=limits)
    assert [one.label for one in scored(signal).episodes] == adult
    assert [one.label for one in beats.episodes] == own
    assert all(f"under {limits[0]}" in one.rule for one in beats.episodes)
    assert (beats.summary["verdict"], beats.summary["rate_limits"]) == ("sinus", list(limits))


def test_corrections_snapshots_and_shared_steps_keep_them(fast):
    beats = scored(fast, rate_limits=INFANT)
    assert episodes(beats.relabel({int(beats.samples[9]): "V"}), "tachycardia") == []
    streams = [Stream(360), Stream.restore(Stream(360, rate_limits=INFANT).snapshot())]
    assert [len(one.episodes) for one in push_many(streams, [fast] * 2)] == [1, 0]


def test_they_reach_the_command_and_the_service(fast, server, tmp_path):
    np.save(path := tmp_path / "infant.npy", fast)
    result = cli("score", path, "--fs", 360, "--rate-limits", *INFANT, "-o", tmp_path / "a.csv")
    assert "sinus rhythm" in result.stderr
    assert "tachycardia" not in result.stderr
    with protoserve.Client(server.url) as client:
        for source in (path, fast):
            assert client.score(source, 360, rate_limits=INFANT).episodes == []
        with client.stream(360, rate_limits=(160, 200)) as stream:
            stream.push(fast)
            stream.close()
        assert [one["label"] for one in stream.episodes] == ["bradycardia"]
    with connect(f"{server.stream_url}?fs=360&rate_limits=90&rate_limits=180") as socket:
        socket.send(fast.tobytes())
        socket.send('{"done": true}')
        assert [one for reply in socket for one in json.loads(reply)["episodes"]] == []


@pytest.mark.parametrize("limits", [(180, 90), (0, 100), (50, np.nan), (50,), "fast", 100])
def test_wrong_limits_are_refused(limits):
    with pytest.raises(UsageError, match="two heart rates"):
        Stream(360, rate_limits=limits)


def test_the_refusal_is_in_the_words_of_its_place(server):
    assert_one_line_error(cli("score", "a.csv", "--rate-limits", 180, 90), 2, "--rate-limits must")
    body = {"signal": [0], "fs": 360, "rate_limits": [180, 90]}
    assert server.http.post("/ecg/score", json=body).json()["field"] == "rate_limits"

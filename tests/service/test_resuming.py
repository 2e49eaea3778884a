import json
from unittest.mock import Mock

import numpy as np
import pytest
from support import kept_token
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

import protoserve
from protoserve.service import rounds
from protoserve.service.messages import Refusal, StreamOptions
from protoserve.service.replies import LiveStream


def conversation(server, options, samples, done):
    with connect(server.stream_url, max_queue=None) as socket:
        socket.send(json.dumps(options))
        for chunk in np.array_split(samples, 9):
            socket.send(chunk.tobytes())
        socket.send('{"done": true}')
        replies = list(map(json.loads, socket))
    return replies if done else replies[:-1]


@pytest.mark.parametrize("with_input", [False, True])
def test_resuming_from_any_reply_gives_the_files_beats_once(server, record, eventful, with_input):
    signal = np.concatenate([record("104", 150), eventful, record("208", 100)]).astype("<f4")
    signal[70_000:71_000] = np.nan
    options, replies, start = {"fs": 360, "with_input": with_input}, [], 0
    for cut in range(40_000, len(signal), 45_000):
        heard = conversation(server, options, signal[start:cut], done=False)
        replies += heard[: len(heard) // 2 + 1]
        options["resume"], start = kept_token(replies), replies[-1]["resend_from"]
        assert cut - start > 0
    replies += conversation(server, options, signal[start:], done=True)

    whole = protoserve.ecg.score(signal, 360)
    beats = [beat for reply in replies for beat in reply["beats"]]
    assert start > 0
    assert all(0 <= one["received"] - one["resend_from"] < 120 * 360 for one in replies)
    assert [beat["sample"] for beat in beats] == whole.samples.tolist()
    logits = np.array([list(beat["logits"].values()) for beat in beats])
    assert logits == pytest.approx(whole.logits, abs=2e-3)
    assert [one for reply in replies for one in reply["unreadable"]] == whole.summary["unreadable"]
    told = [one for reply in replies for one in reply["episodes"]]
    for episode in whole.summary["episodes"]:
        assert episode in [{key: one[key] for key in episode} for one in told]


def test_a_snapshot_is_sent_only_when_it_is_renewed(server, record):
    signal = record("100", 300).astype("<f4")
    replies = conversation(server, {"fs": 360}, signal, done=True)
    long = [reply["resend_from"] for reply in replies if len(reply["resume"]) > 100]
    assert long == sorted({reply["resend_from"] for reply in replies} - {0})
    assert 3 < len(long) < len(replies)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda token: {"resume": token[:-20]}, "damaged|just as"),
        (lambda token: {"resume": token.rpartition(".")[0] + "."}, "lacks its snapshot"),
        (lambda token: {"resume": "eyJzdGFydCI6MH0"}, "just as"),
        (lambda token: {"resume": token, "fs": 250}, "another rate"),
        (lambda token: {"resume": token, "leads": 2}, "other leads"),
    ],
)
def test_a_token_that_does_not_fit_is_refused(server, record, change, cause):
    token = kept_token(conversation(server, {"fs": 360}, record("100", 200).astype("<f4"), True))
    with connect(server.stream_url) as socket:
        socket.send(json.dumps({"fs": 360} | change(token)))
        refusal = json.loads(socket.recv(10))
        with pytest.raises(ConnectionClosedError):
            socket.recv(10)
    assert refusal["field"] == "resume"
    assert any(words in refusal["error"] for words in cause.split("|"))


def test_a_client_that_never_reads_delays_no_other(server, record):
    signal = record("119").astype("<f4")
    with connect(server.stream_url + "?fs=360&with_input=true", close_timeout=0.1) as deaf:
        for _ in range(3):
            deaf.send(signal.tobytes())
        replies = conversation(server, {"fs": 360}, signal[:20_000], done=True)
    assert sum(len(reply["beats"]) for reply in replies) == len(
        protoserve.ecg.score(signal[:20_000], 360)
    )


@pytest.mark.parametrize("stage", ["step", "rows", "episodes", "reply"])
def test_a_stream_that_fails_spoils_no_other(ecg, record, stage):
    streams = [LiveStream("ecg", ecg, StreamOptions(fs=360)) for _ in range(3)]
    broken = streams[1]
    if stage == "step":
        broken.feed.packed = broken.feed.packed._replace(arrays=bytes(9))
    else:
        setattr(broken, {"rows": "shown", "episodes": "explained", "reply": "replies"}[stage], None)
    metrics, signal = Mock(), record("119", 55)[:, None]
    answers = rounds.answer_round([rounds.Turn(one, signal, None) for one in streams], metrics)
    assert [isinstance(one, Refusal) for one in answers] == [False, True, False]
    beats, same = (sum(len(json.loads(one)["beats"]) for one in own) for own in answers[::2])
    counted = sum(len(call.args[2].classes) for call in metrics.record.call_args_list)
    assert beats == same > 50
    assert counted == beats * (3 if stage == "reply" else 2)

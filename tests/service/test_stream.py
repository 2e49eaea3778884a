import json

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

import protoserve


@pytest.mark.parametrize("binary", [True, False])
def test_a_stream_gives_the_files_beats(server, record, binary):
    signal = record("208", 60).astype(np.float32)
    signal[9000:10_000] = np.nan
    with connect(server.stream_url + "?fs=360" * binary, max_queue=None) as socket:
        if not binary:
            socket.send('{"fs": 360}')
        for chunk in np.array_split(signal, 77):
            socket.send(
                chunk.tobytes()
                if binary
                else json.dumps({"samples": chunk.tolist()}).replace("NaN", "null")
            )
        assert "protoserve_open_streams 1.0" in server.http.get("/metrics").text
        socket.send('{"done": true}')
        messages = [json.loads(message) for message in socket]
    whole = protoserve.ecg.score(signal, 360)
    beats = [(beat["sample"], beat["label"]) for message in messages for beat in message["beats"]]
    assert beats == list(zip(whole.samples.tolist(), whole.labels.tolist(), strict=True))
    assert [span for message in messages for span in message["unreadable"]] == whole.summary[
        "unreadable"
    ]
    assert messages[-1]["done"]


@pytest.mark.parametrize(
    ("query", "message", "field"),
    [
        ("?fs=360", b"abc", "samples"),
        ("?fs=360", "{", "body"),
        ("?fs=360", '["x"]', "samples[0]"),
        ("", "[1, 2]", "fs"),
        ("?fs=360", "[[1, 2]]", "samples"),
        ("?fs=360&leads=2", "[1, 2]", "samples"),
        ("?fs=360&leads=2", b"abcd", "samples"),
    ],
)
def test_a_bad_message_is_named_and_ends_the_stream(server, query, message, field):
    with connect(server.stream_url + query) as socket:
        socket.send(message)
        assert json.loads(socket.recv(10))["field"] == field
        with pytest.raises(ConnectionClosedError):
            socket.recv(10)


def test_another_sites_page_cannot_open_a_stream(server):
    with pytest.raises(InvalidStatus):
        connect(server.stream_url, origin="http://127.0.0.1:1")


def test_two_leads_and_their_episodes_reach_the_socket_and_the_route(server, eventful):
    both = np.column_stack([eventful, np.roll(eventful, 3) * -0.5]).astype("<f4")
    expected = protoserve.ecg.score(both, 360).summary["episodes"]
    with connect(server.stream_url + "?fs=360&leads=2", max_queue=None) as socket:
        for chunk in np.array_split(both, 100):
            socket.send(chunk.tobytes())
        socket.send('{"done": true}')
        told = [episode for message in socket for episode in json.loads(message)["episodes"]]
    reply = server.http.post("/ecg/score", json={"signal": both.tolist(), "fs": 360}).json()
    assert {"VT", "VF"} <= {episode["label"] for episode in expected}
    assert reply["summary"]["episodes"] == expected
    for episodes in (told, reply["episodes"]):
        figures = [{key: one[key] for key in expected[0]} for one in episodes]
        assert all(episode in figures for episode in expected)
        assert all(one["explanation"]["evidence"][0]["lead"] in "12" for one in episodes)


def test_a_stream_with_nothing_to_tell_has_a_heartbeat(server):
    with connect(server.stream_url + "?fs=250") as socket:
        for count in range(1, 9):
            socket.send(np.full(500, np.nan, "<f4").tobytes())
            assert json.loads(socket.recv(timeout=30))["received"] == 500 * count

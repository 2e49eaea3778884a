"""The rules over beats, on labels that are given."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from protoserve._core.streams import Ragged
from protoserve.ecg.rhythm.episodes import Log, changes
from protoserve.ecg.rhythm.tracker import EpisodeTracker, Labelled

FS = 1000


def found(ecg, labels, intervals_s, cuts=()):
    """`_` is a beat after an unreadable stretch."""
    one = ecg.explain([ecg.manifest.example])[np.zeros(len(labels), int)]
    classes = [ecg.labels.index(label.replace("_", "N")) for label in labels]
    intervals_s = np.resize(intervals_s, len(labels)).astype(float)
    samples = (np.cumsum(intervals_s) * FS).round().astype(int)
    rr_previous_s = np.where(
        [i == 0 or label == "_" for i, label in enumerate(labels)], np.nan, intervals_s
    )
    outputs = one.outputs._replace(logits=np.eye(len(ecg.labels))[classes])
    beats = replace(one, outputs=outputs, leading={"sample": samples})
    tracker, log = EpisodeTracker(ecg.manifest.ecg.rules, FS), Log()
    state = tracker.start()
    for rows in np.split(np.arange(len(labels)), sorted(cuts)):
        new, layout = (
            Labelled.of(beats[rows], rr_previous_s[rows]),
            Ragged.of(np.array([len(rows)])),
        )
        state, grown = tracker.step_over(state, new, layout, [], samples[-1:] / FS)
        log.add(grown.get(0, []))
    return log.in_order()


@pytest.mark.parametrize(
    ("labels", "intervals_s", "expected"),
    [
        ("NNVVVN", [1, 1, 0.5, 0.5, 0.5, 1], [("VT", 2.5, 1, 3, 120)]),
        ("NNVVN", [0.5], []),
        ("NVVVVVN", [0.75], []),
        ("NVV_VN", [0.5], []),
        ("NSSSSN", [1, 0.4, 0.4, 0.4, 0.4, 1], [("SVT", 1.4, 1.2, 4, 150)]),
        ("NNVNVNVNN", [1], [("bigeminy", 2, 5, 6, 60)]),
        ("NVNVNN", [1], []),
        ("NNVNNVNNVNN", [1], [("trigeminy", 1, 8, 9, 60)]),
        ("N" * 9, [1.5], [("bradycardia", 1.5, 12, 9, 40)]),
        ("N" * 24, [1] * 4 + [0.5] * 16 + [1] * 4, [("tachycardia", 4, 8, 17, 120)]),
        ("NNQQQQQQQQNN", [1], [("paced", 3, 7, 8, 60)]),
        ("NNNN", [1, 3, 2.5, 1], [("pause", 1, 3, 0, 20), ("pause", 4, 2.5, 0, 24)]),
        ("N_N", [1, 3, 1], []),
    ],
)
def test_each_rule_gives_its_episode(ecg, labels, intervals_s, expected):
    episodes = found(ecg, labels, intervals_s)
    assert [tuple(episode.figures().values()) for episode in episodes] == expected
    assert all(episode.rule for episode in episodes)


PHRASES = st.tuples(
    st.sampled_from(["N", "V", "S", "Q", "NV", "NNV", "_"]),
    st.integers(1, 30),
    st.sampled_from([0.3, 0.55, 0.63, 0.9, 1.4, 2.2]),
)


@given(st.lists(PHRASES, min_size=1, max_size=12), st.lists(st.integers(0, 300), max_size=60))
def test_episodes_do_not_depend_on_how_the_beats_arrive(ecg, phrases, cuts):
    labels = "".join(pattern * count for pattern, count, _ in phrases)
    intervals_s = [one for pattern, count, one in phrases for _ in pattern * count]
    assert found(ecg, labels, intervals_s, cuts) == found(ecg, labels, intervals_s)


def test_the_most_serious_episode_names_the_rhythm(ecg):
    episodes = found(ecg, "N" * 14 + "SSS" + "N" * 14, [0.5])
    assert changes(episodes, FS) == [
        (500, "tachycardia"),
        (7500, "SVT"),
        (8501, "tachycardia"),
        (15501, None),
    ]

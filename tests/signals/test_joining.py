import numpy as np
import pytest

from protoserve.signals.joining import extend, joined


def episodes(windows):
    """A capital is a sure window, a small letter a doubtful one, and a space a gap."""
    runs = []
    for number, letter in enumerate(windows):
        if letter != " ":
            logits = np.eye(3)["abc".index(letter.lower())] * (9 if letter.isupper() else 0.5)
            extend(runs, number, logits, logits.max(), np.zeros(1))
    return " ".join("ABC"[run.label] * (run.last - run.first + 1) for run in joined(runs))


@pytest.mark.parametrize(
    ("windows", "expected"),
    [
        ("AAAABAAAA", "AAAAAAAAA"),
        ("AAAABCAAAA", "AAAAAAAAAA"),
        ("AAAAbbbbbAAAA", "AAAAAAAAAAAAA"),
        ("AAAABBBAAAA", "AAAA BBB AAAA"),
        ("bAAAA", "AAAAA"),
        ("AAAA AAAA", "AAAA AAAA"),
        ("bbbb", "BBBB"),
    ],
)
def test_doubtful_windows_do_not_split_an_episode_and_three_sure_ones_are_one(windows, expected):
    assert episodes(windows) == expected

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from protoserve.errors import InputError
from protoserve.kinds import Cutter, find_spans
from protoserve.kinds.series import SeriesSpec
from protoserve.kinds.symbols import SymbolsSpec

SERIES = Cutter(SeriesSpec(max_length=50, element_length=4, mean=[0], std=[1]))


def test_offsets_are_right_for_accents_emoji_and_cjk(sesm):
    pieces = ["Café", "cafe\u0301", "👍🏽", "東", "京", "İyi", "👨‍👩‍👧", "great", "!"]
    text = " {}  {}{} {}{}\n{} {} {}{}".format(*pieces)
    layout = sesm.network.cut([text]).layout()
    assert [
        text[start:end] for start, end in zip(layout.starts[0], layout.ends[0], strict=True)
    ] == pieces


@given(st.lists(st.booleans(), min_size=5, max_size=5))
def test_spans_cover_just_the_selected_samples_and_never_touch(mask):
    spans = find_spans(np.array([mask]), np.array([0]), SERIES([[0.0] * 18]).layout())
    covered = [
        i for start, end in zip(spans.starts, spans.ends, strict=True) for i in range(start, end)
    ]
    assert covered == [i for i in range(18) if mask[i // 4]]
    assert (spans.starts[1:] > spans.ends[:-1]).all()


def test_symbols_skip_white_space_but_keep_their_places():
    elements = Cutter(SymbolsSpec(max_length=3, alphabet="AC"))(["a\nxCA"])
    assert elements.feed()["elements"].tolist() == [[2, 1, 3]]
    assert elements.layout().starts.tolist() == [[0, 2, 3]]
    assert elements.truncated.tolist() == [True]


@pytest.mark.parametrize(
    "bad", [[], [1, float("nan")], [[1], [2]], [[1], [2, 3]], "12", [None], {}]
)
def test_a_series_of_the_wrong_shape_is_refused(bad):
    with pytest.raises(InputError):
        SERIES([bad])

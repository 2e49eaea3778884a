import pytest
from hypothesis import given
from hypothesis import strategies as st

from protoserve.kinds._clauses import phrases

PIECES = ["a", "Word", " ", "\n", ".", "!", ",", "。", "房", "é", "\u0301", "😀", "1", "x" * 50]


def cut(text, longest=160):
    return [text[start:end] for start, end in phrases(text, longest)]


@given(st.lists(st.sampled_from(PIECES), max_size=300).map("".join), st.integers(8, 200))
def test_phrases_are_short_and_lose_nothing_but_white_space(text, longest):
    found = cut(text, longest)
    assert "".join("".join(found).split()) == "".join(text.split())
    assert all(0 < len(one) <= longest and one == one.strip() for one in found)


@pytest.mark.parametrize(
    "parts",
    [
        ["Mr. Smith of St. Paul was rude!!", " It cost 3.50 in the U.S. and more.", "Never again"],
        ["1. Good. :)", "\nA second line"],
        ["房间很干净，服务员也很热情。", "但是早餐太差了！"],
    ],
)
def test_sentences_end_where_a_reader_ends_them(parts):
    assert cut("".join(parts)) == [part.strip() for part in parts]


def test_a_text_without_marks_or_spaces_is_cut_all_the_same():
    assert max(map(len, cut("房间很干净" * 100))) <= 54
    assert {word for one in cut("no marks at all " * 50) for word in one.split()} == {
        *["no", "marks", "at", "all"]
    }

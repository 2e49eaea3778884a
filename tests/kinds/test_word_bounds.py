import pytest
from transformers import AutoTokenizer

from protoserve.kinds._word_bounds import word_bounds


@pytest.mark.parametrize(
    "name", ["sentence-transformers/all-MiniLM-L6-v2", "openai-community/gpt2"]
)
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("I couldn't unsubscribe, sadly!", ["I", "couldn't", "unsubscribe", ",", "sadly", "!"]),
        ("'cafe\u0301' 😀 ok", ["'", "cafe\u0301", "'", "😀", "ok"]),
        ("部屋が汚い", ["部", "屋", "が", "汚", "い"]),
        ("कमरा गंदा", ["कमरा", "गंदा"]),
    ],
)
def test_tokens_make_the_words_that_a_reader_sees(name, text, words):
    tokens = AutoTokenizer.from_pretrained(name).backend_tokenizer.encode(
        text, add_special_tokens=False
    )
    assert [text[start:end] for start, end in word_bounds(text, tokens.offsets)[1]] == words

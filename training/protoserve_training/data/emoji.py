"""The names by which a model reads the emoji that its tokenizer lacks.

They are stored in the bundle, so that every runtime reads the same, whatever its Unicode version.
"""

import re
import unicodedata

from tokenizers import Tokenizer

_BLOCKS = (
    (0x231A, 0x231B),
    (0x23E9, 0x23FA),
    (0x2600, 0x2764),
    (0x2B50, 0x2B55),
    (0x1F191, 0x1F19A),
    (0x1F300, 0x1F64F),
    (0x1F680, 0x1F6FC),
    (0x1F7E0, 0x1F7F0),
    (0x1F90C, 0x1F9FF),
    (0x1FA70, 0x1FAFF),
)
_FIRST_IN_COLOUR = "\U0001f000"
# Among the older symbols these say how a glyph was printed, not what it means.
_OF_THE_GLYPH = re.compile(r"\b(heavy|black|white|medium) ")
_SKIN_TONES = "🏻🏼🏽🏾🏿"
_FLAG_LETTERS = [chr(code) for code in range(0x1F1E6, 0x1F200)]
# Unicode never changes a name, even where people use the emoji for something else.
_AS_USED = {"😡": "enraged face", "😤": "fuming face", "🙏": "praying hands", "❤": "love heart"}


def _name(emoji: str) -> str:
    name = unicodedata.name(emoji, "").lower()
    return _OF_THE_GLYPH.sub("", name) if emoji < _FIRST_IN_COLOUR else name


def emoji_names(tokenizer: Tokenizer, unknown_id: int | None) -> dict[str, str]:
    """A skin tone has an empty name, so that no answer depends on it."""
    every = (chr(code) for first, last in _BLOCKS for code in range(first, last + 1))
    names = {emoji: name for emoji in every if (name := _name(emoji))}
    names |= _AS_USED | dict.fromkeys(_SKIN_TONES, "") | dict.fromkeys(_FLAG_LETTERS, "flag")
    return {
        emoji: name for emoji, name in names.items() if unknown_id in tokenizer.encode(emoji).ids
    }

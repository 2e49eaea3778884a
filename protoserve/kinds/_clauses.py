"""Where a text's phrases begin and end. Only marks and lengths decide, so any language will do."""

import re
import unicodedata
from collections.abc import Iterator

_CLOSING = r"[\"'”’»)\]」』）]*"
_SENTENCE_END = re.compile(
    # A stop before a space, or run into the next sentence; not the dot of an initial or a title.
    r"(?<![.!?…])(?<!\b[^\W\d])(?<!\b(?:Mr|Ms|Dr|St|vs))(?<!\bMrs)"
    rf"[.!?…]++{_CLOSING}(?=\s|[A-Z][a-z ])"
    rf"|(?<![!?])[!?]++{_CLOSING}(?=\s)"
    rf"|[。！？।॥؟۔።။។]++{_CLOSING}"
    r"|[\n\u2028\u2029]"
)
# Within a sentence that is too long: after a mark, else between words.
_PAUSES = (re.compile(r"[,;:،؛]\s|[，、；：—]|\s[-–]\s"), re.compile(r"\s"))
_WORD = re.compile(r"[^\W\d_]")
_WIDE = 3  # a Han character says as much as this many letters


def _size(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(_WIDE if unicodedata.east_asian_width(letter) == "W" else 1 for letter in text)


def _sentences(text: str) -> Iterator[tuple[int, int]]:
    """What has no letter, such as a list's number or a smiley, stays with a neighbour."""
    start, end, worded = 0, 0, False
    for stop in (*(match.end() for match in _SENTENCE_END.finditer(text)), len(text)):
        if _WORD.search(text, end, stop):
            if worded:
                yield start, end
                start = end
            worded = True
        end = stop
    yield start, end


def _pause(piece: str) -> int:
    """Where to end the first clause of `piece`: late, and never on a combining mark."""
    for pattern in _PAUSES:
        if ends := [match.end() for match in pattern.finditer(piece, len(piece) // 3)]:
            return ends[-1]
    end = len(piece) - 1
    while end > len(piece) // 2 and unicodedata.category(piece[end]) in ("Mn", "Mc", "Cf"):
        end -= 1
    return max(end, 1)


def _clauses(text: str, start: int, end: int, longest: int) -> Iterator[tuple[int, int]]:
    while start < end:
        ahead = text[start : min(end, start + 2 * longest)]
        piece = ahead.lstrip()
        if len(piece) < len(ahead):
            start += len(ahead) - len(piece)
            continue
        size, stop = _size(piece.rstrip()), len(piece)
        if size > longest or start + stop < end:
            # Near the end, share what is left, so that the last clause is no stub.
            wanted = min(longest, max(2 * size // 3, longest // 2))
            stop = _pause(piece[: max(len(piece.rstrip()) * wanted // max(size, wanted), 2)])
        yield start, start + len(piece[:stop].rstrip())
        start += stop


def phrases(text: str, longest: int) -> Iterator[tuple[int, int]]:
    """Half-open bounds that cover all but white space. `longest` is in Latin letters."""
    for start, end in _sentences(text):
        yield from _clauses(text, start, end, longest)

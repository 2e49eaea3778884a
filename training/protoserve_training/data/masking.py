"""Masking contact details and account numbers, before a model or a vocabulary sees them.

Any long number that is not plainly a date, a span of years, an amount or a code is masked. A
library of phone numbers would pass those that are mistyped, or local to a country that it was not
told. What no pattern catches is left to `disclosure.py`.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from protoserve.kinds import Spec

_FEWEST_DIGITS, _FEWEST_IN_A_WORD = 7, 9
_GAP = r"(?:\s?[-_./·*]\s?|\s{1,2}|,(?=\d))"
_YEAR = r"(?:19|20)\d\d"
_DAY = r"[0-3]?\d"
_DATE = rf"{_YEAR}[-/.]{_DAY}[-/.]{_DAY}|{_DAY}[-/.]{_DAY}[-/.](?:{_YEAR}|\d\d)"
_AMOUNT = r"(?:\d{1,3}(?:[,. ']\d{3}){1,3}|\d{1,12})(?:[.,]\d\d?)?"
_CURRENCY = r"(?:\$|USD|EUR|GBP|CHF|JPY|INR)"  # every currency's sign is normalised to $
_AT = r"(?:@|%40|\s@\s|\s?[(\[{<]\s?(?i:at|@)\s?[)\]}>]\s?)"
_DOT = r"(?:\.|\s?[(\[{<]\s?(?i:dot|\.)\s?[)\]}>]\s?|\s(?i:dot)\s)"
_FOUND = re.compile(
    rf"(?P<email>(?<![\w.%+-])[\w.%+'-]{{1,100}}+(?:{_AT}|\s(?i:at)\s(?=[\w-]++\s(?i:dot)\s))"
    rf"[\w-]++(?:{_DOT}[\w-]++)*{_DOT}[^\W\d]\w++)"
    r"|(?P<iban>\b(?:[A-Z]{2}\d\d(?:\s?[A-Z\d]{4}){2,7}(?: ?[A-Z\d]{1,3})?"
    r"|[a-z]{2}\d\d[a-z\d]{11,30})\b)"
    rf"|(?P<harmless>\b0[xX][\da-fA-F]+\b|(?<!\d){_AMOUNT} ?{_CURRENCY}"
    rf"|(?:{_CURRENCY} ?{_AMOUNT}|(?<!\d)(?:{_DATE}|{_YEAR}{_GAP}{_YEAR}|0\.\d+"
    rf"|\d{{1,6}}\.\d{{1,2}}|\d{{1,3}}(?:,\d{{3}}){{2,3}}(?:\.\d\d?)?))(?!{_GAP}?\d{{3}}|[-./]?\d))"
    rf"|(?P<number>\+?(?:\(\+?\d{{1,5}}\){_GAP}?)?\d++"
    rf"(?:(?:{_GAP}?\(\d{{1,5}}\){_GAP}?|{_GAP})\d++)*+)"
)
_PLACEHOLDERS = {
    "e-mail addresses": "[email]",
    "phone or account numbers": "[number]",
}
_BY_CATEGORY = {"Cf": "", "Mn": "", "Pd": "-", "Sc": "$"}


class Detail(NamedTuple):
    start: int
    end: int
    kind: str


def masks_contact_details(data_settings: Mapping[str, Any], spec: Spec | type[Spec]) -> bool:
    """`data_settings` is a recipe's `data` section. Strings of symbols are not prose."""
    prose = bool(spec.cells and spec.cells.texts and not spec.cells.fasta)
    return prose and not data_settings.get("keep_contact_details")


def described(counts: Mapping[str, int]) -> str:
    return " and ".join(f"{counts.get(kind, 0):,} {kind}" for kind in _PLACEHOLDERS)


def _plain(character: str) -> str:
    """In its usual width, with one dash for all, and with nothing that cannot be seen."""
    if character in "−。\r":
        return {"−": "-", "。": ".", "\r": ""}[character]
    usual = unicodedata.normalize("NFKC", character)
    return _BY_CATEGORY.get(unicodedata.category(character), usual)


def contact_details(text: str) -> Iterator[Detail]:
    """They are sought in the normalised text, and placed in the text as it is."""
    pieces = list(text) if text.isascii() and "\r" not in text else list(map(_plain, text))
    places = [place for place, piece in enumerate(pieces) for _ in piece]
    plain = "".join(pieces)
    for found in _FOUND.finditer(plain):
        is_in_a_word = found["number"] and plain[found.start() - 1 : found.start()].isalpha()
        is_a_code = is_in_a_word and found[0].isdigit() and plain[found.start() - 1].isascii()
        fewest = _FEWEST_IN_A_WORD if is_a_code else _FEWEST_DIGITS
        if found["email"] or (not found["harmless"] and sum(map(str.isdigit, found[0])) >= fewest):
            kind = "e-mail addresses" if found["email"] else "phone or account numbers"
            yield Detail(places[found.start()], places[found.end() - 1] + 1, kind)


class Masker:
    """Counts what it masks."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    def mask(self, value: Any) -> Any:
        """A text, or nested lists or columns of them. The rest is left for its reader to refuse."""
        if isinstance(value, str):
            return self._masked(value)
        if isinstance(value, dict):
            return {name: self.mask(text) for name, text in value.items()}
        if hasattr(value, "tolist"):
            value = value.tolist()
        return list(map(self.mask, value)) if isinstance(value, list | tuple) else value

    def _masked(self, text: str) -> str:
        pieces, done = [], 0
        for start, end, kind in contact_details(text):
            pieces += [text[done:start], _PLACEHOLDERS[kind]]
            done = end
            self.counts[kind] += 1
        return "".join([*pieces, text[done:]])

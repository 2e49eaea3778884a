"""Masking contact details and account numbers, before a model or a vocabulary sees them.

Any long number that is not plainly a date, a span of years or an amount is masked. A library of
phone numbers would pass those that are mistyped, or local to a country that it was not told.
"""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from protoserve.kinds import Spec

_FEWEST_DIGITS = 7
_GAP = r"(?:[^\S\r\n]?[-‐-―./][^\S\r\n]?|[^\S\r\n]{1,2})"
_YEAR = r"(?:19|20)\d\d"
_DAY = r"[0-3]?\d"
_DATE = rf"{_YEAR}[-/.]{_DAY}[-/.]{_DAY}|{_DAY}[-/.]{_DAY}[-/.](?:{_YEAR}|\d\d)"
_FOUND = re.compile(
    r"(?P<email>(?<![\w.%+-])[\w.%+'-]{1,100}+(?:[@＠]|%40|\s?[(\[]at[)\]]\s?)"
    r"[\w-]++(?:(?:\.|\s?[(\[]dot[)\]]\s?)[\w-]++)+)"
    r"|(?P<iban>\b(?:[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){2,7}(?: ?[A-Z\d]{1,3})?"
    r"|[a-z]{2}\d\d[a-z\d]{11,30})\b)"
    rf"|(?P<harmless>(?<!\d)(?:{_DATE}|{_YEAR}{_GAP}{_YEAR}|\d{{1,6}}\.\d{{1,2}}|0\.\d+)"
    rf"(?!{_GAP}?\d{{3}}|[-./]?\d))"
    rf"|(?P<number>\+?(?:\(\+?\d{{1,5}}\){_GAP}?)?\d++(?:(?:{_GAP}?\(\d{{1,5}}\){_GAP}?|{_GAP})\d++)*+)"
)
_PLACEHOLDERS = {
    "e-mail addresses": "[email]",
    "phone or account numbers": "[number]",
}


def masks_contact_details(data_settings: Mapping[str, Any], spec: Spec | type[Spec]) -> bool:
    """`data_settings` is a recipe's `data` section. Strings of symbols are not prose."""
    prose = bool(spec.cells and spec.cells.texts and not spec.cells.fasta)
    return prose and not data_settings.get("keep_contact_details")


def described(counts: Mapping[str, int]) -> str:
    return " and ".join(f"{counts.get(kind, 0):,} {kind}" for kind in _PLACEHOLDERS)


class Masker:
    """Counts what it masks. With `same_length`, a dot stands for each character."""

    def __init__(self, same_length: bool = False) -> None:
        self.counts: Counter[str] = Counter()
        self._same_length = same_length

    def mask(self, value: Any) -> Any:
        """A text, or nested lists of them. Anything else is left for its reader to refuse."""
        if isinstance(value, str):
            return _FOUND.sub(self._replacement, value)
        if hasattr(value, "tolist"):
            value = value.tolist()
        return list(map(self.mask, value)) if isinstance(value, list | tuple) else value

    def _replacement(self, found: re.Match[str]) -> str:
        is_long = sum(map(str.isdigit, found[0])) >= _FEWEST_DIGITS
        if found["harmless"] or not (found["email"] or is_long):
            return found[0]
        kind = "e-mail addresses" if found["email"] else "phone or account numbers"
        self.counts[kind] += 1
        return "•" * len(found[0]) if self._same_length else _PLACEHOLDERS[kind]

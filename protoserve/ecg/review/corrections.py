"""What a person corrects, and the file that keeps it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from protoserve.ecg.annotations import ARTEFACT, LABELS
from protoserve.ecg.review.fingerprint import share_a_lead
from protoserve.ecg.rhythm.episodes import LABELS as EPISODES
from protoserve.errors import InputError, first_line
from protoserve.tables.table import read_table

_BEAT_LABELS = (*LABELS, ARTEFACT)
_ALLOWED = {
    "relabel": _BEAT_LABELS,
    "group": _BEAT_LABELS,
    "add": _BEAT_LABELS,
    "reject": EPISODES,
    "episode": EPISODES,
    "unreadable": ("",),
    "checked": ("",),
}
_SPELLINGS = {label.lower(): label for label in (*_BEAT_LABELS, *EPISODES)} | {"artifact": ARTEFACT}
_COLUMNS = ("action", "sample", "end", "label", "recording")
Sample = Annotated[int, Field(ge=0, lt=2**53)]


class Correction(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    action: Literal["relabel", "group", "add", "unreadable", "reject", "episode", "checked"] = (
        "relabel"
    )
    sample: Sample
    end: Sample | None = None  # of a stretch, or of an episode
    label: str = ""

    @model_validator(mode="after")
    def _fits_its_action(self) -> Self:
        if self.label not in (allowed := _ALLOWED[self.action]):
            wanted = f"one of {', '.join(allowed)}" if any(allowed) else "empty"
            raise ValueError(f"the label is {self.label[:30]!r}, and must be {wanted}")
        if self.action in ("unreadable", "reject", "episode") and (self.end or 0) <= self.sample:
            raise ValueError(f"{self.action} needs an end, after its sample")
        return self


class Corrections(NamedTuple):
    each: Sequence[Correction]
    recordings: Sequence[str] = ()  # the fingerprints that their file gives

    def check(self, fingerprint: str) -> None:
        if not all(share_a_lead(one, fingerprint) for one in self.recordings):
            raise InputError(
                "the corrections were made for another recording, or on another lead of it. Give "
                "those that this recording's report saved."
            )


def correction_of(values: dict[str, Any], place: str) -> Correction:
    """Its words may be in any case of letters."""
    for name in values.keys() & {"action", "label"}:
        word = str(values[name]).strip().lower()
        values[name] = _SPELLINGS.get(word, word if name == "action" else str(values[name]))
    try:
        return Correction(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = ": ".join([*map(str, problem["loc"]), problem["msg"].removeprefix("Value error, ")])
        raise InputError(f"{place}: {cause}. Correct it, or take it out.") from None


def _whole(cell: str) -> str:
    """A sample's number as a spreadsheet may show it: 3,600 or 3.600 or 3600,00."""
    grouped = re.fullmatch(r"([1-9]\d{0,2}([,.'’\s])\d{3}(?:\2\d{3})*|\d+)(?:[.,]0+)?", cell)
    return re.sub(r"\D", "", grouped[1]) if grouped else cell


def _read(path: Path) -> Corrections:
    table = read_table(path, _COLUMNS)
    header, rows, lines = table.headed()
    names = [name.strip().lower() for name in header]
    if "sample" not in names or not {"label", "action"} & set(names):
        raise InputError(
            "it has no columns named sample and label. Give the file that the report saves."
        )
    each: list[Correction] = []
    recordings: list[str] = []
    for row, line in zip(rows, lines, strict=True):
        cells = (str("" if cell is None else cell).strip() for cell in row)
        values = {n: cell for n, cell in zip(names, cells, strict=False) if cell and n in _COLUMNS}
        recordings += filter(None, [values.pop("recording", "")])
        values |= {name: _whole(values[name]) for name in values.keys() & {"sample", "end"}}
        if values:
            each.append(correction_of(values, f"{table.unit} {line}"))
    return Corrections(each, recordings)


def read_corrections(path: Path) -> Corrections:
    try:
        return _read(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        cause = error.strerror or first_line(error)
        raise InputError(f"{path}: cannot read it ({cause}). Check the path.") from None

"""What every kind of input provides."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel

from protoserve._core.arrays import Array
from protoserve.errors import InputError
from protoserve.kinds._elements import Elements, Measure
from protoserve.kinds._spans import Spans
from protoserve.kinds.calipers import Calipers, Readings
from protoserve.tables.columns import Cells

_LARGEST = 1e30
_NUMBERS_OR_NONE = {int, float, np.float32, np.float64, type(None)}
WORTH_TELLING = 0.25  # of the strongest support
NUMBER = {"type": "number"}


class Spec(BaseModel, frozen=True):
    """The part of a manifest that fixes preprocessing, with the code that goes with it."""

    kind: str

    noun: ClassVar[str]
    cells: ClassVar[Cells | None] = None  # None if no table holds such inputs
    text_names: ClassVar[tuple[str, ...]] = ()  # of the texts that an input is made of
    positions: ClassVar[int | None] = None  # how many elements, if each has a fixed meaning
    portions: ClassVar[dict[str, slice]] = {}  # of those elements, whose coverage is reported
    truncates: ClassVar[bool] = True
    id_prefix: ClassVar[str] = ""  # keeps its prototypes apart from others in one bundle
    medical: ClassVar[bool] = False
    likens: ClassVar[bool] = False  # whether a sentence quotes what each piece resembles
    tells_absence: ClassVar[bool] = False  # whether `bias_words` say that the rival is missing
    takes_gaps: ClassVar[bool] = False
    region_field: ClassVar[str] = "name"  # of a span, for its region

    def cutting(self, tokenizer: str | None) -> Callable[[Sequence[Any]], Elements]:
        """What checks raw inputs and cuts them into elements."""
        raise NotImplementedError

    def example(self) -> Any:
        """A made-up input."""
        raise NotImplementedError

    def json_form(self, longest_text: int) -> dict[str, Any]:
        """The JSON Schema of one input."""
        raise NotImplementedError

    def subject(self, evidence: dict[str, Any], source: Any) -> str:
        """What a piece of evidence with spans is about. `source` is given for texts only."""
        raise NotImplementedError

    def is_alike(self, similarity: float) -> bool:
        """Whether a sentence may name a prototype that is so similar."""
        return True

    def likeness(self, example: Any) -> str:
        """What follows a subject that resembles this prototype, if the spec `likens`."""
        return f", which is like {quoted(example.input, 100)}"

    def bias_words(self, rival: str) -> str:
        """What a sentence calls the bias, where it is for the label and against `rival`."""
        return "the model's bias"

    def cautions(self, elements: Elements) -> list[str]:
        """Warnings about inputs that can be scored all the same."""
        return []

    def disturbed(
        self, elements: Elements, cut: "Cutter", rng: np.random.Generator
    ) -> dict[str, Elements]:
        """By name, small changes to inputs that should change no explanation."""
        raise NotImplementedError

    def plainness(self, elements: Elements) -> Array:
        """From 0 to 1, what each input's familiarity is multiplied by."""
        return np.ones(len(elements), np.float32)

    def readings(self, elements: Elements, calipers: Calipers | None) -> Readings | None:
        """What the bundle's calipers measure of inputs that have one view each."""
        return None

    def gathered(
        self, elements: Elements, masks: Array, supports: Array, readings: Readings | None
    ) -> dict[str, Measure]:
        """Further fields of each row, where a kind gathers its evidence into `reasons`."""
        return {}

    def traits(self, traits: Array, channels: Array, measures: Array) -> dict[str, Measure]:
        """Further fields for pieces of evidence, where some are about a whole channel."""
        return {}

    def reasons_words(self, row: dict[str, Any], label: str, rival: str) -> str:
        """What follows the classes in the sentence of a row that has `reasons`."""
        raise NotImplementedError

    def class_names(self, label: str, rival: str) -> tuple[str, str]:
        return label, rival

    @property
    def shown_texts(self) -> Sequence[str]:
        """The names of the texts that an input is shown as."""
        return self.text_names

    def shown_input(self, source: Any) -> Any:
        """An input as a caller is given it back."""
        return source

    def shown_spans(
        self, spans: Spans, regions: Sequence[str | None], elements: Elements, rows: Array
    ) -> tuple[Spans, Sequence[str | None]]:
        """In the coordinates of `shown_input`. `rows` has the input of each span's owner."""
        return spans, regions

    def texts(self, source: Any) -> dict[str, str]:
        """An input's texts, by the name that spans in them have; `text` for spans with none."""
        if self.text_names and isinstance(source, dict):
            return source
        texts = [source] if len(self.text_names) == 1 else source
        return dict(zip(self.text_names, texts or [], strict=False))

    def excerpts(self, source: Any, spans: Sequence[dict[str, Any]]) -> list[str]:
        texts = self.texts(source)
        return [texts[span.get("name", "text")][span["start"] : span["end"]] for span in spans]

    def flat(self, source: Any) -> Array:
        """An input that is no text, as a fixed count of numbers for a linear baseline."""
        raise NotImplementedError

    @property
    def regions(self) -> Sequence[str | None]:
        """The names of an input's channels, for a graph that places its own evidence."""
        return (None,)

    @property
    def samples_a_second(self) -> float | None:
        """If spans can be given in seconds too."""
        return None

    @property
    def row_length(self) -> int:
        """The numbers in a row of its training file, if that was a table of numbers."""
        return 0


class Cutter:
    """A spec, ready to cut. `tokenizer` is a JSON definition."""

    def __init__(self, spec: Spec, tokenizer: str | None = None) -> None:
        self.spec, self.tokenizer = spec, tokenizer
        self._cut = spec.cutting(tokenizer)

    def __call__(self, inputs: Sequence[Any]) -> Elements:
        return self._cut(inputs)


def json_list(items: dict[str, Any], fewest: int = 0, most: int | None = None) -> dict[str, Any]:
    return {"type": "array", "items": items, "minItems": fewest} | (
        {"maxItems": most} if most else {}
    )


def quoted(text: str, most: int) -> str:
    text = " ".join(text[: 2 * most].split())
    return f"“{text}”" if len(text) <= most else f"“{text[: most - 1]}…”"


def listed(items: list[str], most: int = 3) -> str:
    if len(items) > most:
        items = [*items[:most], f"{len(items) - most} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _holds_text(value: Any) -> bool:
    """NumPy would make every item as wide as the longest string, before it could be refused."""
    level = [value]
    while (kinds := set(map(type, level))) & {list, tuple} and not kinds & {str, bytes}:
        level = [item for one in level if isinstance(one, list | tuple) for item in one]
    return bool(kinds & {str, bytes})


def numbers(value: Any, what: str, row: int | None = None, gaps: bool = False) -> Array:
    """`value` as a non-empty array of finite floats. With `gaps`, some may be None or NaN."""
    if _holds_text(value):
        raise InputError(f"{what} must be a non-empty list of numbers.", row)
    try:
        array = np.asarray(value)
        if gaps and array.dtype.kind == "O" and set(map(type, array.flat)) <= _NUMBERS_OR_NONE:
            array = array.astype(np.float64)
    except OverflowError:
        raise InputError(f"{what} holds a number that is too large.", row) from None
    except ValueError:
        raise InputError(f"{what} has lists of different lengths.", row) from None
    if array.dtype.kind not in "fiu" or array.ndim == 0 or array.size == 0:
        raise InputError(f"{what} must be a non-empty list of numbers.", row)
    array = array.astype(np.float64, copy=False)
    largest = np.fmax.reduce(np.abs(array), axis=None) if gaps else np.abs(array).max()
    if not largest < _LARGEST:
        raise InputError(f"{what} holds a missing or infinite value. Fill it in first.", row)
    return array

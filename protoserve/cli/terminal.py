"""What the commands print. Users' text is never read as markup or as control codes."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.text import Text

_HEAD_STYLES = ("blue", "dark_orange", "green", "magenta", "cyan", "red", "yellow", "bright_blue")


def printable(text: str) -> str:
    """The same length, so that spans still fit."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def percent(share: float | None, decimals: int = 1) -> str:
    return "–" if share is None else f"{share:.{decimals}%}"


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[Any]], title: str | None = None
) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def cell(value: Any) -> Text:
        if isinstance(value, Text):
            return value
        return Text(
            "–"
            if value is None
            else f"{value:.3f}"
            if isinstance(value, float)
            else printable(str(value))
        )

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in header:
        table.add_column(cell(name), overflow="fold")
    for row in rows:
        table.add_row(*map(cell, row))
    console = Console(highlight=False, width=None if sys.stdout.isatty() else 160)
    if title:
        console.print(Text(printable(title), "bold"))
    console.print(table, "")


def marked(sides: dict[str, str], evidence: list[dict[str, Any]]) -> "Text":
    """The texts, with the words of the strongest evidence underlined and coloured by head."""
    from rich.text import Text

    texts = {name: Text(printable(text)) for name, text in sides.items()}
    for piece in reversed([piece for piece in evidence[:3] if piece["support"] > 0]):
        style = f"bold underline {_HEAD_STYLES[piece['head'] % len(_HEAD_STYLES)]}"
        for span in piece.get("key_spans") or piece["spans"]:
            texts[span.get("name", "text")].stylize(style, span["start"], span["end"])
    for text in texts.values():
        text.truncate(400, overflow="ellipsis")
    return Text(" → ").join(texts.values())


def duration(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"

"""Options that several commands share."""

from typing import Annotated

from typer import Option

Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.", envvar="PROTOSERVE_DEVICE")]
Lead = Annotated[
    list[str] | None,
    Option(help="An ECG channel, by name or by number from 1. Give it twice for two leads."),
]
TextColumn = Annotated[
    list[str] | None,
    Option(
        help="The input's column. Give it twice for pairs, or once for each channel of a series."
    ),
]
Ignore = Annotated[
    list[str] | None, Option(help="A phrase that is cut from every text before the model reads it.")
]
LabelColumn = Annotated[str | None, Option(help="The label's column.")]
Encoding = Annotated[
    str | None, Option(help="Of text files that are not UTF-8, UTF-16 or Windows-1252: cp1251.")
]
OverwriteBundle = Annotated[
    bool, Option("--overwrite", help="Replace a bundle at --out, even one that was edited.")
]
